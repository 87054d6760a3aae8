"""Whether alarms tell a new task from changed physics, on Gymnasium's MuJoCo machines.

    pip install 'gymnasium[mujoco]'
    python benchmarks/alarms_motion.py [MACHINE ...]

Normal running is 6,000 frames of one task: smooth random commands, jerky ones, or a gait. Each
later run has 300 such frames, and then 1,200 with another task, a fault, or both. The figures are
the shares of its last 1,000 frames that are in alarm. Readings have noise, of 1% of their standard
deviation.
"""

import sys

import gymnasium
import numpy as np

from horde.alarms.detector import Detector
from horde.alarms.learning import learn_normal
from horde.alarms.sample import StreamSample
from horde.spec import load_spec
from horde.stream.frames import FrameChecker

TUNED = ("HalfCheetah", "Reacher", "Hopper", "InvertedPendulum")
LEFT_OUT = ("Walker2d", "Swimmer", "Pusher", "Ant", "InvertedDoublePendulum")
USUAL = ("smooth", "jerky", "gait")
TASKS = ("same", "harder", "gentler", "leaning", "slow", "another gait")
FAULTS = ("none", "heavier", "weaker", "stiffer")
NORMAL, BEFORE, AFTER, JUDGED = 6000, 300, 1200, 1000


def wandering(random, shape, memory):
    x = random.normal(0, np.sqrt(1 - memory**2), shape)
    for t in range(1, len(x)):
        x[t] += memory * x[t - 1]
    return x


def commands(usual, task, random, shape):
    """Return them as shares of what the motors can do."""
    t, parts = np.ogrid[: shape[0], : shape[1]]
    if task == "another gait":
        return 0.4 * np.sin(t / 2 + random.uniform(0, 6, shape[1]))
    if task == "slow":
        return 0.3 * wandering(random, shape, 0.95)
    told = 0.3 * wandering(random, shape, 0.7 * (usual == "smooth"))
    if usual == "gait":
        told = 0.4 * np.sin(t / 3 + 2 * parts) + told / 10
    if task == "leaning":
        return told + 0.2 * random.choice([-1, 1], shape[1])
    return {"harder": 1.7, "gentler": 0.5}.get(task, 1) * told


def put_in(fault, model):
    """It is in the last motor, the joint that it turns, or the link beyond."""
    joint = model.actuator_trnid[-1, 0]
    if fault == "heavier":
        model.body_mass[model.jnt_bodyid[joint]] *= 2
        model.body_inertia[model.jnt_bodyid[joint]] *= 2
        model.dof_armature[model.jnt_dofadr[joint]] *= 1.3
    elif fault == "weaker":
        model.actuator_gear[-1] *= 0.7
    elif fault == "stiffer":
        model.dof_damping[model.jnt_dofadr[joint]] *= 3


def run(machine, usual, task, fault, seed, count=BEFORE + AFTER):
    """Return the readings, the commands that led to them, and the resets."""
    env, random = gymnasium.make(f"{machine}-v5").unwrapped, np.random.default_rng(seed)
    shape = count, env.model.nu
    before, after = (commands(usual, each, random, shape) for each in ("same", task))
    told = np.r_[before[:BEFORE], after[BEFORE:]]
    told, rows, resets, has_ended = told.clip(-1, 1) * env.action_space.high, [], [], True
    for t in range(count):
        if t == BEFORE:
            put_in(fault, env.model)
        resets.append(has_ended or t % 1000 == 0)
        if resets[-1]:
            obs, has_ended = env.reset(seed=int(random.integers(1 << 30)))[0], False
        else:
            obs, _, has_ended, *_ = env.step(told[t])
        rows.append(obs[:27])  # Without the ant's contact forces.
    return np.array(rows), told, np.array(resets)


def shares(machine, usual, run=run):
    """Return [task, fault]."""
    sound = run(machine, usual, "same", "none", 0, NORMAL)
    parts = {f"a{i}": [-3, 3] for i in range(sound[1].shape[1])}
    sensors, noise = {"x": {"size": sound[0].shape[1]}}, 0.01 * sound[0].std(axis=0)
    spec = load_spec({"rate_hz": 20, "sensors": sensors, "actions": parts})
    checker, sample, random = FrameChecker(spec), StreamSample(spec), np.random.default_rng(0)

    def frames(rows, told, resets):
        for x, a, reset in zip(random.normal(rows, noise), told, resets, strict=True):
            action = None if reset else dict(zip(parts, a, strict=True))
            yield checker.check({"obs": {"x": x}, "action": action, "reset": reset})

    sample.add(frames(*sound))
    normal, table = learn_normal(sample.stretches(), spec), np.empty((len(TASKS), len(FAULTS)))
    for seed, (i, j) in enumerate(np.ndindex(table.shape), 1):
        later = list(frames(*run(machine, usual, TASKS[i], FAULTS[j], seed)))
        table[i, j] = np.mean(Detector(normal, spec).judge(later).anomalies[-JUDGED:] > 1)
    return table


def line(name, table):
    four = table[0, 0], table[1:, 0].mean(), table[0, 1:].mean(), table[1:, 1:].mean()
    return f"{name:23}" + "".join(f"{each:10.1%}" for each in four)


if __name__ == "__main__":
    print(f"{'':23}     sound  new task     fault      both")
    for machines in [sys.argv[1:]] if sys.argv[1:] else [TUNED, LEFT_OUT]:
        tables = [np.mean([shares(each, usual) for usual in USUAL], axis=0) for each in machines]
        print(*map(line, [*machines, "mean"], [*tables, np.mean(tables, axis=0)]), sep="\n")
