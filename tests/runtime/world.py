"""A small seeded stream, questions that use every kind of state, and ways to compare hordes."""

import shutil
from contextlib import contextmanager
from itertools import islice
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np

SPEC = {
    "rate_hz": 10,
    "sensors": {
        "light": [0, 1],
        "ir": {"range": [0, 1], "size": 2},
        "bump": [0, 1],
        "mode": {"values": ["idle", "drive"]},
        "spots": {"indices": 20},
    },
    "actions": ["left", "right", "stay"],
    "features": {
        "memory": [
            "bias",
            {"tiles": {"each": ["light", "prev(light, 2)"], "tilings": 2, "bins": 4}},
            {"raw": ["ema(light, 0.05)", "spots"]},
        ]
    },
    "questions": [
        {
            "name": "light@{h}",
            "for_each": {"h": [0.2, 1]},
            "reward": "light",
            "horizon": "{h}",
            "interval": 0.9,
        },
        {"name": "change", "reward": "light - prev(light)", "discount": 0.5, "features": "memory"},
        {"name": "smooth", "reward": "ema(ir[0], 0.02)", "discount": 0.8},
        {
            "name": "to_bump_{a}",
            "for_each": {"a": ["gq", "pq", "gtd", "ptd"]},
            "algorithm": "{a}",
            "policy": {"right": 3, "stay": 1},
            "termination": "bump > 0",
            "reward": "dt",
            "discount": 0.95,
        },
        {"name": "echo", "reward": 'pred("light@1")', "discount": 0.5, "interval": 0.8},
    ],
}

STEERED = {
    "rate_hz": 10,
    "sensors": {name: SPEC["sensors"][name] for name in ("light", "ir", "bump", "mode")},
    "actions": {"push": [-1, 1], "turn": [-1, 1]},
    "questions": [
        {
            "name": "{a}",
            "for_each": {"a": ["auto", "lstd", "gq"]},
            "algorithm": "{a}",
            "policy": {"push": "1 - ema(ir[0], 0.5)", "turn": 0},
            "reward": "light - action.turn ** 2",
            "termination": "bump > 0",
            "discount": 0.9,
            "features": ["bias", {"tiles": {"each": ["light"], "tilings": 2, "bins": 2}}],
        },
        {"name": "effort", "reward": "abs(action.push)", "horizon": 1},
        {"name": "echo", "reward": 'pred("auto")', "discount": 0.5},
    ],
}

MEASURES = ("support", "terminations", "skipped", "error", "baseline_error", "surprise", "mspbe")


def stream(count, seed=0):
    """A walk along a line with a lamp at one end, with a few cuts and missing readings."""
    rng = np.random.default_rng(seed)
    frames, x, time = [], 0.5, 0.0
    for seq in range(count):
        action = int(rng.integers(3))
        x = float(np.clip(x + (-0.15, 0.15, 0)[action], 0, 1))
        time += 3.0 if seq % 131 == 130 else float(rng.uniform(0.09, 0.11))
        obs = {
            "light": None if rng.random() < 0.02 else x,
            "ir": [1 - x, float(rng.random())],
            "bump": float(x == 1),
            "mode": "idle" if action == 2 else "drive",
            "spots": [int(x * 9), int(rng.integers(10, 20))],
        }
        frame = {"obs": obs, "seq": seq, "run": "walk", "time": time, "terminal": seq % 97 == 96}
        frames.append(frame | ({"action": action, "prob": 1 / 3} if seq else {}))
    return frames


def steered_stream(count):
    """The same walk, for STEERED."""
    frames = stream(count)
    for frame in frames:
        del frame["obs"]["spots"]
        if "action" in frame:
            turn = frame["obs"]["ir"][1] - 0.5
            frame["action"] = {"push": (-0.8, 0.8, 0)[frame["action"]] + turn / 3, "turn": turn}
    return frames


def latecomers(tag):
    """Questions with histories of their own and links among themselves, but none beyond."""
    own = ["bias", {"tiles": {"each": ["ema(light, 0.1)"], "range": [0, 1], "tilings": 2}}]
    return [
        {"name": f"{tag}.trend", "reward": "prev(light, 3)", "horizon": 1, "features": own},
        {"name": f"{tag}.go", "policy": "right", "reward": "ir[0]", "discount": 0.7},
        {"name": f"{tag}.echo", "reward": f'pred("{tag}.trend")', "discount": 0.3},
        {
            "name": f"{tag}.kept",
            "reward": "bump",
            "discount": 0.9,
            "features": "memory",
            "interval": 0.9,
        },
    ]


def happenings(frames, seed):
    """Return a seeded life for a horde: functions that each do one thing to it."""
    rng = np.random.default_rng(seed)
    names = ["light@1", "smooth", "to_bump_gq", "to_bump_ptd", "change"]
    changes = [{"frozen": True}, {"frozen": False}, {"restart": True}, {"step_size": 0.03}]
    changes += [{"interval": 0.7}, {"interval": None}]
    events, batches, start = [], [], 0
    while start < len(frames):
        some = frames[start : start + int(rng.choice([1, 1, 3, 20, 70]))]
        start += len(some)
        events.append(lambda horde, some=some: horde.feed(some))
        roll = rng.random()
        if roll < 0.2:
            batches.append(latecomers(f"at{start}"))
            events.append(lambda horde, batch=batches[-1]: horde.add(batch))
        elif roll < 0.3 and batches:
            for question in reversed(batches.pop(0)):
                events.append(lambda horde, name=question["name"]: horde.remove(name))
        elif roll < 0.6:
            name, change = str(rng.choice(names)), changes[rng.integers(len(changes))]
            events.append(lambda horde, name=name, change=change: horde.update(name, **change))
    return events


def assert_same(horde, twin, tolerance=1e-5, names=None):
    """Both hold the same questions, with the same weights, answers, measures and settings."""
    if names is None:
        names = twin.current().names
        assert tuple(horde.predictions()["predictions"]) == names
        for key in ("step", "next_seq", "run", "resets"):
            assert horde.status()[key] == twin.status()[key]
    for name in names:
        ours, theirs = horde.question(name), twin.question(name)
        for field in ("status", "step_size", "algorithm", "interval"):
            assert ours[field] == theirs[field], (name, field)
        for fields, allowed in (
            (["prediction", "low", "high"], tolerance),
            (MEASURES, 10 * tolerance),
        ):
            numbers = [[each[field] for field in fields] for each in (ours, theirs)]
            assert_close(*np.array(numbers, float), allowed, name)
        assert_close(horde.weights(name), twin.weights(name), tolerance, name)


def assert_much_the_same(horde, twin, names=None):
    """For hordes whose studies differ: `auto` saw the same frames, and the rest are the same."""
    names = twin.current().names if names is None else names
    auto = [name for name in names if twin.question(name)["algorithm"] == "auto"]
    assert_same(horde, twin, 1e-4, names=[name for name in names if name not in auto])
    for name in auto:
        ours, theirs = horde.question(name), twin.question(name)
        assert (ours["status"], ours["support"]) == (theirs["status"], theirs["support"]), name
        assert_close(ours["prediction"], theirs["prediction"], 0.2, name)


def assert_close(ours, theirs, tolerance=1e-5, what=""):
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=what)


@contextmanager
def slow_checkpoint(horde):
    """Begin a checkpoint, and yield a function that saves so many more parts. The rest follow."""
    snapshot, taken = horde._learner.snapshot(), SimpleQueue()
    parts = snapshot.parts()
    slow = SimpleNamespace(
        context=snapshot.context, parts=lambda: iter(taken.get, None), close=snapshot.close
    )
    horde._store.checkpoint_due = lambda: False
    outcome = horde._store.begin_checkpoint(lambda: slow, horde._streams)

    def save(count):
        for part in islice(parts, count):
            taken.put(part)

    try:
        yield save
        save(None)
    finally:
        taken.put(None)
    outcome.result()


def as_if_killed(folder, copy):
    """Copy a folder that an idle horde holds, which is what a kill would leave of it."""
    return shutil.copytree(folder, copy)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
