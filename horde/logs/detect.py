"""Hold recordings against what is normal, and list the episodes of alarm."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from horde.alarms.channels import ChannelReader, Doubles
from horde.alarms.clip import Clip, expectations
from horde.alarms.detector import RATES_APART, Verdicts
from horde.alarms.episodes import Culprit, Watch, culprits_of
from horde.alarms.learning import learn_normal, rate_of, with_exemptions
from horde.alarms.normal import Normal
from horde.alarms.sample import StreamSample, gap_before
from horde.alarms.scoring import NEWS
from horde.errors import InvalidInput
from horde.logs.fields import OTHER
from horde.logs.frames import Frames
from horde.logs.recording import Recording, some
from horde.spec import Spec
from horde.stream.frames import Frame, FrameChecker
from horde.stream.sequence import Sequencer

_BATCH = 512
_POINTS = 2000
_LEAST_NEWS = 0.02  # Of the frames, for a note.
_NEWS_IN_WORDS = ("drifted slowly from normal", "showed a new task, and still went as predicted")

OnRows = Callable[[int, Doubles, list[str]], object]


class FoundAlarm(NamedTuple):
    """Steps count from 1 through all the recordings. A silence has no culprits."""

    recording: str
    first: int
    last: int
    start: float  # By the recording's clock, or else in seconds from its first frame.
    end: float
    origin: float  # The time of the recording's first frame.
    peak: float
    is_open: bool  # The recording ended before it did.
    culprits: list[Culprit]


@dataclass(frozen=True)
class Detection:
    normal: Normal
    frames: int
    episodes: list[FoundAlarm]
    timeline: Clip  # Of every channel, and then of the anomaly as if it were one.
    notes: list[str]


def for_detection(spec: Spec, actions: bool = True) -> Spec:
    """Return a spec under which no new action, or new value of a category, refuses a recording."""
    sensors = {
        name: replace(sensor, values=(*sensor.values, OTHER)) if sensor.values else sensor
        for name, sensor in spec.sensors.items()
    }
    log = spec.log | {"prob": None} | ({} if actions else {"action": None})
    known = (*spec.actions, OTHER) if spec.actions else ()
    return replace(spec, sensors=sensors, actions=known, log=log, questions=[])


def normal_of(frames: Frames) -> Normal:
    """Learn what is normal from recordings of a sound machine."""
    frames.check()
    spec, sample = frames.spec, StreamSample(frames.spec)
    for batch in _batches(frames, spec, Sequencer(spec)):
        sample.add(batch)
    stretches = sample.stretches()
    try:
        normal = learn_normal(stretches, spec)
    except InvalidInput as error:
        raise InvalidInput(
            f"{some([str(each.path) for each in frames.recordings])}: {error}"
        ) from None
    if len(stretches.x) == stretches.seen:
        return normal
    reader, batches = ChannelReader(normal.channels, spec), _batches(frames, spec, Sequencer(spec))
    readings = ((reader.read(each), np.array([f.first for f in each])) for each in batches)
    return with_exemptions(normal, spec, readings)  # Of what the sample left out, too.


def detect(frames: Frames, normal: Normal, count: int, on_rows: OnRows) -> Detection:
    """Judge the first `count` frames, which is all of them as `Frames.check` counted.

    Each recording begins afresh. `on_rows` gets the first step, anomalies and blame of each batch.
    """
    spec, sequencer, judge = frames.spec, Sequencer(frames.spec), _Judge(normal, on_rows)
    for recording in frames.recordings:
        own = islice(frames.of(recording), count - judge.done)
        judge.run(recording, spec, _batches(own, spec, sequencer))
    notes = judge.notes_on_news() + frames.notes + sequencer.notes()
    watched = {channel.sensor for channel in normal.channels}
    if unwatched := [name for name in spec.sensors if name not in watched]:
        notes.append(f"not watched (indices, too large, or seldom read): {some(unwatched)}")
    return Detection(normal, judge.done, judge.episodes, judge.timeline, notes)


def _batches(
    frames: Iterable[dict[str, object]], spec: Spec, sequencer: Sequencer
) -> Iterator[list[Frame]]:
    """Yield the frames as a horde would take them in, with their cuts marked."""
    checked = map(FrameChecker(spec).check, frames)
    while batch := sequencer.screen(list(islice(checked, _BATCH))):
        sequencer.accept(batch)
        yield batch


class _Judge:
    """Gathers what is found, over all the recordings."""

    def __init__(self, normal: Normal, on_rows: OnRows) -> None:
        self.done = 0
        self.episodes: list[FoundAlarm] = []
        self.timeline = Clip(_POINTS)
        self._normal, self._on_rows = normal, on_rows
        self._names = [*(channel.name for channel in normal.channels), ""]  # For a silence's −1.
        self._news = Counter[tuple[int, int]]()  # Frames, by channel and kind.

    def run(self, recording: Recording, spec: Spec, batches: Iterable[list[Frame]]) -> None:
        watch, gaps, origin, time = Watch(self._normal, spec), [], None, -1 / spec.rate_hz
        for batch in batches:
            times = [time := time + 1 / spec.rate_hz if f.time is None else f.time for f in batch]
            origin = times[0] if origin is None else origin
            gaps.append(np.array(list(map(gap_before, batch, [watch.last, *batch]))))
            self._add_rows(watch.take(batch, self.done, times), times)
            self._add_episodes(watch, recording, origin)
        if watch.fault and origin is not None:
            watch.changes.append(("end", watch.fault))
            self._add_episodes(watch, recording, origin)
        rate, usual = rate_of(np.concatenate([[], *gaps])), self._normal.measured_hz
        if rate and not 1 / RATES_APART < rate / usual < RATES_APART:
            raise InvalidInput(
                f"{recording.path}: its rows come at {rate:.3g} Hz, and those of normal running at "
                f"{usual:.3g} Hz, so they move differently from row to row; record or resample "
                "both at one rate"
            )

    def _add_rows(self, verdicts: Verdicts, times: list[float]) -> None:
        anomalies, findings = verdicts.anomalies, verdicts.findings
        values = expectations(self._normal.limits, verdicts, slice(None))
        own = anomalies[:, None, None] * np.array([[1], [0], [0]])
        steps = self.done + 1 + np.arange(len(times))
        self.timeline.add(np.column_stack([steps, times]), np.concatenate([values, own], axis=2))
        news = findings[(findings[:, 3] >= 0) & (anomalies <= 1), 2:]
        self._news.update(map(tuple, news.tolist()))
        self._on_rows(self.done + 1, anomalies, [self._names[c] for c in findings[:, 0]])
        self.done += len(times)

    def _add_episodes(self, watch: Watch, recording: Recording, origin: float) -> None:
        for each in (episode for event, episode in watch.changes if event == "end"):
            span = each.first, each.last, each.start, each.end, origin
            culprits = culprits_of(each, self._normal)
            found = FoundAlarm(recording.path.name, *span, each.peak, each.is_open, culprits)
            self.episodes.append(found)
        watch.changes.clear()

    def notes_on_news(self) -> list[str]:
        notes = []
        for kind, (name, words) in enumerate(zip(NEWS, _NEWS_IN_WORDS, strict=True)):
            frames = {c: count for (c, k), count in self._news.most_common() if k == kind}
            if (total := sum(frames.values())) >= _LEAST_NEWS * self.done:
                sensors = some(list(dict.fromkeys(self._names[c] for c in frames)))
                notes.append(f"news, but no alarm ({name}): in {total:,} frames, {sensors} {words}")
        return notes
