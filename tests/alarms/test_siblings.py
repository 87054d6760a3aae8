"""One normal for several machines, whose sensors' gains differ."""

from itertools import chain

import numpy as np
import pytest

from horde.alarms import sample as sampling
from horde.alarms.detector import Detector
from horde.alarms.sample import BLOCK, StreamSample
from tests.alarms.test_detector import checked, normal_of
from tests.alarms.test_normal_running import spec_of


def station(count, seed, gain=0.0):
    """Steady readings, of which 2% is up to 40 deviations. `outlet` follows `inlet`."""
    random, t = np.random.default_rng(seed), np.arange(count)
    noise, inlet = random.normal(size=(4, count)), 300 + 2 * np.sin(t / 17 + seed)
    columns = {"pressure": 101_325 + 50 * noise[0], "volts": 230 + noise[1]}
    columns |= {"inlet": inlet + 0.05 * noise[2], "outlet": inlet + 15 + 0.05 * noise[3]}
    return {name: each * (1 + gain * random.choice([-1, 1])) for name, each in columns.items()}


SPEC = spec_of(station(1, 0))


def named(columns, robot):
    frames = checked(columns, SPEC)
    for frame in frames:
        frame.robot = robot
    return frames


def in_turn(*streams):
    return list(chain(*zip(*streams, strict=True)))


@pytest.fixture(scope="module", params=["one", "fleet"])
def normal(request):
    if request.param == "one":
        return normal_of(checked(station(3000, 0), SPEC), SPEC)
    return normal_of(in_turn(*(named(station(700, i, 0.02), f"{i}") for i in range(20, 25))), SPEC)


@pytest.mark.parametrize(("sensor", "fault"), [("pressure", 300), ("volts", 8), ("outlet", 1)])
def test_a_sibling_is_healthy_until_it_has_a_small_fault(normal, sensor, fault):
    for seed in range(1, 9):
        columns = station(1500, seed, 0.02)
        columns[sensor][1000:] += fault * (-1) ** seed
        found = Detector(normal, SPEC, is_sibling=True).judge(checked(columns, SPEC))
        assert found.anomalies[:1000].max() <= 1 < found.anomalies[1030:].min()
        blamed = normal.channels[np.bincount(found.findings[1030:, 0]).argmax()].name
        assert blamed == sensor or {blamed, sensor} == {"inlet", "outlet"}


def test_more_than_a_gain_is_an_alarm_from_the_start_and_so_is_less_in_the_same_machine():
    normal, columns = normal_of(checked(station(3000, 0), SPEC), SPEC), station(300, 1)
    for factor, is_sibling in ((1.07, True), (1.01, False)):
        frames = checked(columns | {"pressure": factor * columns["pressure"]}, SPEC)
        assert Detector(normal, SPEC, is_sibling).judge(frames).anomalies[10:].min() > 1


def test_a_siblings_start_up_is_as_normal_as_the_first_machines_was():
    usual, later = station(30_000, 0), station(1500, 1, 0.02)
    usual["pressure"][:20] += 30_000
    later["pressure"][:20] += 30_000
    normal = normal_of(checked(usual, SPEC), SPEC)
    assert Detector(normal, SPEC, True).judge(checked(later, SPEC)).anomalies.max() <= 1


@pytest.mark.parametrize("robots", [3, 40])
def test_a_sample_joins_no_frames_of_different_robots_and_stays_bounded(monkeypatch, robots):
    monkeypatch.setattr(sampling, "_MOST_FRAMES", 16 * BLOCK)
    streams = [{"pressure": np.full(900, i), "volts": np.arange(900)} for i in range(robots)]
    sample = StreamSample(SPEC)
    sample.add(in_turn(*(named(columns, f"r{i}") for i, columns in enumerate(streams))))
    kept = sample.stretches()
    np.testing.assert_array_equal(kept.x[:, :2].T, [kept.robots, kept.steps])
    follows = (np.diff(kept.x[:, :2], axis=0) == [0, 1]).all(axis=1)
    np.testing.assert_array_equal(kept.firsts[1:], ~follows)
    assert 2000 < len(kept.x) <= 16 * BLOCK and kept.firsts.sum() <= 16
    assert len(set(kept.robots)) >= min(robots, 8)
