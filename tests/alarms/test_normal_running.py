"""What a sound machine may do without an alarm, and what that must not hide."""

from dataclasses import replace

import numpy as np
import pytest

from examples.pump import readings as pump_readings
from horde.alarms import sample as sampling
from horde.alarms.detector import Detector
from horde.alarms.episodes import Watch, culprits_of
from horde.alarms.limits import FEATURES, UNEXPECTED
from horde.alarms.motion import fit_motion
from horde.alarms.responses import SLOPE
from horde.alarms.sample import BLOCK, StreamSample
from horde.spec import load_spec
from horde.stream.frames import FrameChecker
from tests.alarms.test_detector import checked, normal_of


def spec_of(columns):
    return load_spec({"rate_hz": 10, "sensors": {name: {} for name in columns}})


def alarms(usual, later):
    spec = spec_of(usual)
    normal = normal_of(checked(usual, spec), spec)
    return Detector(normal, spec).judge(checked(later, spec)).anomalies > 1


def watched(normal, spec, frames):
    watch = Watch(normal, spec)
    return watch, watch.take(frames, 0, range(len(frames))).anomalies > 1


def tank(count, seed):
    noise = np.random.default_rng(seed).normal(size=(2, count))
    return {"pressure": 5 + 0.05 * noise[0], "flow": 12 + 0.2 * noise[1]}


def pump(seed, gains=1, **options):
    rows = list(pump_readings(400, seed, **options))
    table = np.array([list(row.values()) for row in rows]) * gains
    return dict(zip(rows[0], table.T, strict=True))


def cart(count, seed, *, mass=1.0, size=1.0, bias=0.0):
    """A cart with drag, which is pushed about and drawn gently towards a place."""
    spec = {"rate_hz": 10, "sensors": {"x": {}, "v": {}}, "actions": {"push": [-9, 9]}}
    spec, random, x, v, frames = load_spec(spec), np.random.default_rng(seed), 0.0, 0.0, []
    for t in range(count):
        push = size * random.normal() - 0.3 * (x - bias * min(t / 300, 1))
        v += 0.1 * (push - 0.5 * v) / mass
        x += 0.1 * v
        obs = {"x": x + random.normal(0, 0.002), "v": v + random.normal(0, 0.005)}
        frames.append(FrameChecker(spec).check({"obs": obs, "action": {"push": push}}))
    frames[0].first = True
    return spec, frames


@pytest.fixture(scope="module")
def carts():
    spec, frames = cart(4000, 0)
    return normal_of(frames, spec), spec


def test_motion_is_fitted_to_the_equations_that_made_it():
    """Channel 0's step is −0.2 of where it was plus 0.5 of channel 1's, a command's, step."""
    features = np.random.default_rng(0).normal(size=(5000, 2, FEATURES))
    noise = np.random.default_rng(1).normal(0, 0.1, 5000)
    features[:, 0, 0] = -0.2 * features[:, 0, 1] + 0.5 * features[:, 1, 0] + 3 + noise
    motion = fit_motion(features, np.array([True, False]))
    np.testing.assert_allclose(motion.weights[:, 0], [0, -0.2, 0, 0, 0.5, 0, 0, 0, 3], atol=0.01)
    assert np.std(motion.errors[:, 0] - noise) < 0.01
    assert motion.own_errors[0] == pytest.approx(0.5**2 + 0.1**2, rel=0.05)


def test_a_heavier_cart_is_found_by_its_motion_within_its_usual_levels(carts):
    frames = cart(1500, 1, mass=1.3)[1]
    watch, alarm = watched(*carts, frames)
    speeds = np.array([frame.values[1] for frame in frames])
    assert abs(speeds).max() < carts[0].limits.scale[1] * carts[0].limits.span[1, 1]
    assert alarm[100:].mean() > 0.95
    assert culprits_of(watch.fault, carts[0])[0].sensor == "v"
    assert watch.fault.evidence.heights[1, UNEXPECTED] > 1


@pytest.mark.parametrize("task", [{"size": 3}, {"bias": 10}])
def test_a_new_task_under_the_same_physics_is_news(carts, task):
    watch, news = Watch(*carts), set()
    for step, frame in enumerate(cart(1500, 1, **task)[1]):
        assert watch.take([frame], step, [step]).anomalies[0] <= 1
        news.add(str(watch.verdict()[3]).partition(":")[0])
    assert "new task" in news


def test_without_its_commands_a_cart_is_still_watched(carts):
    frames = cart(900, 1)[1]
    for t, frame in enumerate(frames):
        frame.action, frame.command = -1, ()
        frame.values[0] += 20 * (t >= 600)
    alarm = watched(*carts, frames)[1]
    assert not alarm[:600].any() and alarm[610:].all()


def test_a_slow_drift_is_news_until_it_has_gone_far_and_the_same_step_is_an_alarm():
    usual, spec = tank(3000, 0), spec_of(tank(1, 0))
    normal, later = normal_of(checked(usual, spec), spec), tank(40_000, 1)
    later["pressure"] += np.arange(40_000) * 0.2 / 8000  # Four deviations in 8,000 frames.
    frames = checked(later, spec)
    watch, alarm = watched(normal, spec, frames[:8000])
    assert not alarm.any() and watch.verdict()[3] == "drift: pressure"
    assert watch.take(frames[8000:], 8000, range(32_000)).anomalies[-5000:].min() > 1
    later = tank(9000, 1)
    later["pressure"][500:] += 0.2
    assert alarms(usual, later)[520:].all()


@pytest.mark.parametrize("rise", [1, 100])
def test_a_spike_and_a_dropout_in_normal_running_hide_no_rise(rise):
    usual, later = tank(6000, 0), tank(1000, 1)
    usual["pressure"][1000], usual["pressure"][3000:3600] = 999, np.nan
    later["pressure"][500:800] += rise
    alarm = alarms(usual, later)
    assert not alarm[:500].any() and alarm[510:800].all()


def test_a_dropout_of_a_usual_length_spoils_no_prediction():
    usual, later = pump(0), pump(1)
    usual["rpm"][1000:1300] = later["rpm"][2000:2300] = np.nan
    assert not alarms(usual, later).any()


@pytest.mark.parametrize("start", [0, 9000])
def test_a_rare_purge_is_normal_but_not_a_greater_or_a_lasting_one(monkeypatch, start):
    monkeypatch.setattr(sampling, "_MOST_FRAMES", 32 * BLOCK)
    usual, spec = tank(30_000, 0), spec_of(tank(1, 0))
    usual["flow"][start : start + 20] += 3
    normal = normal_of(checked(usual, spec), spec)

    def alarm(size, frames, at=500):
        later = tank(1500, 1)
        later["flow"][at : at + frames] += size
        return watched(normal, spec, checked(later, spec))[1]

    assert not alarm(3, 20, min(start, 500)).any()
    assert alarm(30, 20)[505:520].all() and alarm(3, 900)[800:1400].all()
    assert alarm(-3, 20)[510:520].all()


def test_a_long_stream_keeps_its_rare_blocks_and_an_even_spread(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_FRAMES", 32 * BLOCK)
    columns, spec = tank(200 * BLOCK + 7, 0), spec_of(tank(1, 0))
    columns["flow"][17 * BLOCK + 5] += 2
    columns["pressure"][101 * BLOCK : 101 * BLOCK + 30] = np.nan
    frames, sample = checked(columns, spec), StreamSample(spec)
    sample.add(frames[:1000])
    early = sample.snapshot()
    sample.add(frames[1000:])
    kept = sample.stretches()
    blocks = np.unique(kept.steps // BLOCK)
    assert len(blocks) <= 33 and {16, 17, 18, 100, 101, 102} <= set(blocks)
    assert np.diff(blocks).max() <= 200 / 4
    np.testing.assert_array_equal(kept.x[:, 1], columns["flow"][kept.steps])
    np.testing.assert_array_equal(kept.firsts, np.diff(kept.steps, prepend=-2) > 1)
    assert early.stretches().steps.tolist() == list(range(1000))


@pytest.mark.parametrize("decimals", [1, 2])
def test_a_copy_with_fewer_decimals_is_normal_and_its_faults_are_found(decimals):
    noise, t = np.random.default_rng(0).normal(size=(3, 3000)), np.arange(3000)
    level = 3 + np.sin(t / 150)
    usual = {"level": level + 1e-4 * noise[0], "head": 0.37 * level + 1e-4 * noise[1]}
    usual["leak"] = 0.002 + 2e-4 * noise[2]
    later = {name: column.round(decimals) for name, column in usual.items()}
    later["head"][2500:] += 0.3
    alarm = alarms(usual, later)
    assert not alarm[:2500].any() and alarm[2520:].all()


def test_a_sensor_that_is_dead_from_the_start_is_not_taken_for_a_rounded_one():
    usual, later = tank(1000, 0), tank(500, 1)
    usual["pressure"] -= 4.7
    assert alarms(usual, later | {"pressure": np.zeros(500)})[30:].all()


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_sibling_whose_gains_differ_is_healthy_until_it_clogs(seed):
    gains = 1 + 0.02 * np.random.default_rng(seed).choice([-1, 1], 5)
    alarm = alarms(pump(0), pump(seed, gains, clog_at=300))
    assert alarm[:3000].mean() < 0.01 and alarm[3020:].all()


def arm(count, seed, told, *, gear=1.0, since=0):
    """A pendulum that is jostled at random. Its gravity is far from linear beyond small swings."""
    spec = {"rate_hz": 10, "sensors": {"x": {}, "v": {}, "heat": {}}, "actions": {"push": [-9, 9]}}
    spec, random, x, v, frames = load_spec(spec), np.random.default_rng(seed), 0.0, 0.0, []
    for t in range(count):
        push = told(t, random)
        v += 0.1 * ((gear if t >= since else 1) * push - v - 4 * np.sin(2 * x) - 2 * x)
        v += random.normal(0, 0.01)
        x += 0.1 * v
        obs = {"x": x + random.normal(0, 0.001), "v": v, "heat": random.normal(40, 0.1)}
        frames.append(FrameChecker(spec).check({"obs": obs, "action": {"push": push}}))
    frames[0].first = True
    return spec, frames


def test_a_motor_whose_loss_is_less_than_the_noise_at_any_frame_is_found():
    def told(_, random):
        return random.normal(0, 0.2)

    spec, frames = arm(5000, 0, told)
    normal = normal_of(frames, spec)
    detector = Detector(normal, spec)
    alarm = detector.judge(arm(2000, 1, told, gear=0.6, since=1000)[1]).anomalies > 1
    assert not alarm[:1000].any() and alarm[1300:].mean() > 0.9
    assert detector.evidence.blamed.argmax() == 1
    # The push's share of a step is the gear's, so its errors' slope is 0.6 − 1, or the cap.
    assert detector.state()["slopes"][1, 1, SLOPE] < -1


def test_another_routine_is_news_and_hides_no_other_sensors_fault_nor_an_earlier_one():
    def told(t, random):
        return 6 * np.sin(t / (2 if t < 3000 else 6)) + random.normal(0, 0.01)

    spec, frames = arm(3000, 0, told)
    normal, later = normal_of(frames, spec), arm(4000, 1, told)[1]
    watch, alarm = watched(normal, spec, later)
    assert not alarm.any() and watch.verdict()[3].startswith("new task")
    untried = replace(normal, tasks=normal.tasks._replace(is_moved=np.zeros(4, bool)))
    assert watched(untried, spec, later)[1][3100:].all()
    for frame in later[3000:]:
        frame.values[2] += 1
    assert watched(normal, spec, later)[1][3020:].all()
    assert watched(normal, spec, arm(4000, 1, told, gear=0.5, since=2800)[1])[1][2900:].all()


def test_commands_that_answer_the_sensors_are_no_routine():
    spec, frames = cart(4000, 0, size=0.001)
    assert not normal_of(frames, spec).tasks.is_moved.any()
