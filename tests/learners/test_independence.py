"""What must not change an answer: batches, threads, readers, neighbours and snapshots."""

from itertools import islice, product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pytest import approx

from horde import Horde
from horde.learners.engine.layout import TAPE
from horde.learners.fleet import Fleet
from horde.spec import load_spec, parse_questions
from horde.stream.frames import FrameChecker
from tests.learners.world import ALGORITHMS, SPEC, Judged, relative_error, stream

FRAMES = list(stream(0, 400))


def assorted(count=4):
    """Questions of every algorithm, with their default safeguards."""
    kinds = [(algorithm, "mixed") for algorithm in ALGORITHMS] + [
        ("gq", "general"),
        ("pq", "general"),
    ]
    return [
        Judged(f"{algorithm}.{kind}.{i}", algorithm, kind, i % 4, i // 40).definition
        | {"alpha": None, "aux_decay": 0.1, "trace_limit": 1}
        for algorithm, kind in kinds
        for i in range(count)
    ]


def horde_of(questions, **options):
    horde = Horde(SPEC, **options)
    horde.add(questions)
    return horde


def test_batches_threads_and_readers_change_no_bit():
    questions = assorted(150)
    stepped, threaded = horde_of(questions), horde_of(questions, threads=2)
    rows = []
    for t, frame in enumerate(FRAMES):
        rows.append(stepped.step(**frame).array)
        if t % 20 == 0:
            stepped.suppose(FRAMES[-t]["obs"], actions=True)
            stepped.predictions(actions=True)
            stepped.weights(questions[t]["name"])
    assert_array_equal(horde_of(questions).replay(FRAMES), rows)
    assert_array_equal(threaded.replay(FRAMES), rows)
    threaded.close()


@pytest.mark.parametrize(
    ("algorithm", "kind"), [*product(ALGORITHMS, ["mixed"]), ("gq", "general")]
)
def test_a_fold_over_many_steps_gives_the_bits_of_one_done_at_once(algorithm, kind):
    """The traces are short and a reward goes missing, so they split and join. w decays fast."""
    fields = {"lambda": 0.3} | ({"aux_decay": 30} if algorithm in ("gq", "gtd") else {})
    questions = [Judged(f"q{i}", algorithm, kind, i % 4).definition | fields for i in range(20)]
    frames, stepped = list(stream(3, 1200)), horde_of(questions)
    engine = stepped._learner.robots[None].learners["engine"]
    (block,), rows, unfinished, shared = engine.directory.index.blocks, [], 0, []
    for frame in frames:
        rows.append(stepped.step(**frame).array)
        unfinished += engine._workers.is_folding
        shared.append(block["shared"])
    assert unfinished > len(frames) // TAPE
    if not block["rho_in_trace"]:  # Those are cut too often to differ at a fold.
        assert {-1, 1} <= set(np.diff(shared))
    assert_array_equal(horde_of(questions).replay(frames), rows)


@pytest.mark.parametrize("count", [1, 3, 30])
def test_neighbours_come_run_away_and_go_unnoticed(count):
    questions = assorted(count)
    wild = [q | {"name": f"wild.{q['name']}", "alpha": 1e4} for q in assorted(1)]
    alone, crowded = horde_of(questions).replay(FRAMES), horde_of(questions)
    rows = [crowded.replay(FRAMES[:30])]
    crowded.add(wild)
    rows.append(crowded.replay(FRAMES[30:250]))
    assert {q["status"] for q in crowded.questions("wild.*")["questions"]} == {"diverged"}
    assert np.isnan(rows[-1][-1, len(questions) :]).all()
    crowded.remove([q["name"] for q in wild])
    rows.append(crowded.replay(FRAMES[250:]))
    assert_array_equal(np.vstack([some[:, : len(questions)] for some in rows]), alone)


@pytest.mark.parametrize("at", [1, 63, 100])
def test_a_snapshot_that_is_read_slowly_continues_elsewhere(at):
    spec = load_spec(SPEC)
    questions, frames = (
        parse_questions(assorted(30), spec),
        list(map(FrameChecker(spec).check, FRAMES)),
    )
    original = Fleet(spec)
    original.add(questions, 0)
    original.learn(frames[:at])
    snapshot = original.snapshot()
    reader, parts = snapshot.parts(), []
    for start in range(at, at + 200, 25):
        parts += islice(reader, start > at + 100)
        original.learn(frames[start : start + 25])
    original.remove([question.name for question in questions[::2]])
    parts += reader
    assert len({part.after for part in parts}) > 2
    expected, measures = original.learn(frames[at + 200 :])[:, ::-3], original.measures()

    resumed, done = Fleet(spec), at
    resumed.add(questions[1::2][::-3], 0)  # Other neighbours, in another order.
    resumed.load_context(snapshot.context)
    for part in sorted(parts, key=lambda part: part.after):
        resumed.learn(frames[done : at + part.after])
        resumed.load(part)
        done = at + part.after
    resumed.learn(frames[done : at + 200])
    assert relative_error(resumed.learn(frames[at + 200 :]), expected).max() < 1e-5
    for name, values in resumed.measures().items():
        assert values == approx(measures[name][::-3], rel=1e-3, abs=1e-5, nan_ok=True), name


@pytest.mark.parametrize("algorithm", ["td", "auto"])
def test_counts_stay_exact_beyond_what_a_float32_holds(algorithm):
    question = {"name": "q", "reward": 1, "discount": 0, "algorithm": algorithm}
    spec = load_spec({"rate_hz": 1, "questions": [question]})
    learner, frame = Fleet(spec), FrameChecker(spec).check({"obs": {}})
    learner.add(spec.questions, 0)
    learner.learn([frame])
    part = next(each for each in learner.snapshot().parts() if "counts" in each.arrays)
    part.arrays["counts"][0] = 2**33 - 5
    learner.load(part)
    learner.learn([frame] * 200)
    assert learner.describe(["q"])[0]["support"] == 2**33 + 195
