"""What is learned as normal, and what is then an alarm."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from horde import InvalidInput
from horde.alarms.channels import MAX_CHANNELS, channels_of
from horde.alarms.detector import Detector
from horde.alarms.episodes import describe
from horde.alarms.learning import MIN_FRAMES, learn_normal
from horde.alarms.sample import StreamSample
from horde.spec import load_spec
from horde.stream.frames import FrameChecker
from tests.alarms import machine
from tests.alarms.machine import FAULTS, readings, with_fault

SPEC = load_spec(machine.SPEC)


def checked(columns, spec=SPEC, cut_every=None):
    frames = list(map(FrameChecker(spec).check, machine.frames(columns)))
    for frame in frames[:: cut_every or len(frames)]:
        frame.first = True
    return frames


def normal_of(frames, spec=SPEC):
    sample = StreamSample(spec)
    sample.add(frames)
    return learn_normal(sample.stretches(), spec)


@pytest.fixture(scope="module")
def normal():
    return normal_of(checked(readings(2000, seed=0)))


def test_a_sound_machine_raises_no_alarm_in_five_times_as_long(normal):
    anomalies = Detector(normal, SPEC).judge(checked(readings(10_000, 1), cut_every=700)).anomalies
    assert 0.5 < anomalies.max() < 1


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_and_blamed_for_as_long_as_it_lasts(normal, fault):
    sensor, _, symptom, delay = FAULTS[fault]
    detector = Detector(normal, SPEC)
    found = detector.judge(checked(with_fault(readings(3500, 2), fault, 300, 3300)))
    alarm, during = found.anomalies > 1, slice(300 + delay, 3300)
    assert not alarm[:300].any() and alarm[during].all() and not alarm[3400:].any()
    channels, symptoms = found.findings[during, :2].T
    assert np.mean([normal.channels[c].name == sensor for c in channels]) > 0.95
    channel = normal.channels[np.bincount(channels).argmax()]
    assert (channel.name, describe(channel, np.bincount(symptoms).argmax())) == (sensor, symptom)
    assert len(found.ended) == np.sum(np.diff(alarm, prepend=0) > 0)


def test_a_fault_that_is_there_from_the_start_is_found_at_once(normal):
    frames = checked(with_fault(readings(10, 2), "drops", 0))
    assert Detector(normal, SPEC).judge(frames).anomalies[-1] > 1


def test_single_frames_equal_a_batch(normal):
    frames = checked(with_fault(readings(400, 2), "parts", 100, 250), cut_every=150)
    detector = Detector(normal, SPEC)
    singly = zip(*(detector.judge([frame])[:-1] for frame in frames), strict=True)
    for ours, theirs in zip(singly, Detector(normal, SPEC).judge(frames)[:-1], strict=True):
        assert_array_equal(np.concatenate(ours), theirs)


def test_units_and_offsets_make_no_difference(normal):
    def converted(columns):
        return checked(
            columns | {"flow": 1e6 - columns["flow"] / 1e3, "speed": columns["speed"] * 1e20}
        )

    later = with_fault(readings(600, 2), "is offset within its range", 300)
    ours = Detector(normal_of(converted(readings(2000, 0))), SPEC).judge(converted(later))
    theirs = Detector(normal, SPEC).judge(checked(later))
    np.testing.assert_allclose(ours.anomalies, theirs.anomalies, atol=1e-3)


@pytest.mark.parametrize("wild", [1e9, -1e29, 1e300, np.inf])
def test_a_glitch_blinds_nothing_and_is_a_short_alarm_only_if_it_is_new(normal, wild):
    usual, later = readings(2000, 0), with_fault(readings(900, 2), "drops", 600)
    usual["flow"][700] = later["flow"][200] = wild
    later["flow"][800:] = wild
    for learned, calm in ((normal_of(checked(usual)), 0), (normal, 260)):
        alarm = Detector(learned, SPEC).judge(checked(later)).anomalies > 1
        assert not alarm[calm:600].any() and alarm[610:].all()
        assert alarm[:600].any() == (calm > 0 and wild < 1e30)


def test_a_signal_that_wanders_is_given_room_and_still_has_limits():
    spec, walks = load_spec({"rate_hz": 1, "sensors": {"x": {}}}), []
    for seed in range(20):
        x = np.cumsum(np.random.default_rng(seed).normal(size=3000))
        x[2500:] += 200 * np.ptp(x[:500])
        frames = checked({"x": x}, spec)
        walks.append(
            Detector(normal_of(frames[:500], spec), spec).judge(frames[500:]).anomalies > 1
        )
    assert np.mean(walks, axis=0)[:2000].max() <= 0.1
    assert np.all(walks, axis=0)[2020:].all()


def test_relations_are_found_in_short_episodes_too():
    normal = normal_of(checked(readings(2000, 0), cut_every=15))
    later = checked(with_fault(readings(900, 2), "is offset within its range", 600), cut_every=15)
    alarm = Detector(normal, SPEC).judge(later).anomalies > 1
    assert not alarm[:600].any() and alarm[630:].all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(8))
def test_odd_readings_give_limits_under_which_they_raise_no_alarm(seed):
    random, t = np.random.default_rng(seed), np.arange(300.0)
    noise = random.normal(size=300)
    kinds = [
        *(noise, noise.copy(), -3 * noise, noise * 1e-200, noise * 1e28, 1e15 + t, t % 2, 0 * t),
        *(1.0 * (t == 150), 1.0 * (t > 290), np.exp(t / 5), np.round(noise / 3), t // 100),
        np.where(t % 7, noise, 1e20),
        random.standard_cauchy(300),
    ]
    holes = [t < 0, t < 0, t < 200, t > 60, t % 4 > 0, random.random(300) < 0.3]
    x = np.column_stack([np.where(holes[random.integers(6)], np.nan, each) for each in kinds])
    spec = load_spec({"rate_hz": 1, "sensors": {"x": {"size": len(kinds)}}})
    frames = checked({"x": x}, spec, cut_every=[None, 1, 2, 40][seed % 4])
    normal = normal_of(frames, spec)
    assert not any(np.isnan(array).any() for array in normal.limits)
    assert Detector(normal, spec).judge(frames).anomalies.max() <= 1


def test_too_little_data_is_refused_with_what_it_takes():
    frames = checked(readings(MIN_FRAMES, 0))
    with pytest.raises(InvalidInput, match=r"199 frames are too few.*takes 200 \(20 s at 10 Hz\)"):
        normal_of(frames[1:])
    assert "slow" not in {channel.sensor for channel in normal_of(frames).channels}
    with pytest.raises(InvalidInput, match="50 readings"):
        normal_of(checked({"flow": np.full(300, np.nan)}))


def test_the_largest_sensors_are_left_out_of_a_frame_that_is_too_wide():
    sensors = {"image": {"size": 5000}, "scan": {"size": MAX_CHANNELS - 1}, "x": {}, "y": {}}
    spec = load_spec({"rate_hz": 1, "sensors": sensors})
    assert [channel.name for channel in channels_of(spec)] == ["x", "y"]
