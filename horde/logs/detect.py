"""Hold recordings against what is normal, and list the episodes of alarm."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.alarms.channels import ChannelReader, Doubles
from horde.alarms.clip import Clip, expectations
from horde.alarms.detector import RATES_APART, Verdicts
from horde.alarms.episodes import COMMANDS, AlarmEpisode, Culprit, Watch, culprits_of
from horde.alarms.learning import learn_normal, rate_of, with_exemptions
from horde.alarms.limits import Indices
from horde.alarms.normal import Normal
from horde.alarms.sample import StreamSample, gap_before, time_after
from horde.alarms.scoring import NEWS
from horde.errors import InvalidInput
from horde.logs.bags.bag import Bag
from horde.logs.draft.robots import survey_by_robot
from horde.logs.fields import OTHER
from horde.logs.formats import open_recordings
from horde.logs.frames import Frames
from horde.logs.recording import Names, Recording, some
from horde.logs.section import parse_section
from horde.spec import Spec
from horde.stream.frames import Frame, FrameChecker, Robot
from horde.stream.streams import Streams

_BATCH = 512
_POINTS = 2000
_READING = ("missing", "decimal", "date_format")
_LEAST_NEWS = 0.02  # Of the frames, for a note.
_NEWS_IN_WORDS = ("drifted slowly from normal", "showed a new task, and still went as predicted")

OnRows = Callable[[int, list[Robot], Doubles, list[str]], object]


class FoundAlarm(NamedTuple):
    """Steps count from 1 through all recordings and robots. A silence has no culprits."""

    recording: str
    first: int
    last: int
    start: float  # By the recording's clock, or else in seconds from its first frame.
    end: float
    origin: float  # The time of the recording's first frame.
    peak: float
    is_open: bool  # The recording ended before it did.
    culprits: list[Culprit]
    robot: Robot
    frames: int  # Its robot's, in alarm. Of a silence, that is the one that ends it.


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


def with_robots_of(paths: Sequence[Path], spec: Spec) -> Spec:
    """Return the spec with these recordings' own column of robots, or with none.

    Normal running may be one machine's and they a fleet's, or the other way round.
    """
    log = {key: entry for key, entry in spec.log.items() if key != "robot"}
    section = parse_section({key: log[key] for key in _READING if key in log}, ())
    tables = open_recordings(paths, section, spec.rate_hz)
    usual = spec.log.get("robot")
    if isinstance(tables[0], Bag) or (usual and Names(tables[0].names).find(usual)):
        return spec
    column = survey_by_robot(tables, section)[1].fields["robot"]
    return replace(
        spec, log=log | ({"robot": column} if column not in (None, *spec.sensors) else {})
    )


def normal_of(frames: Frames) -> Normal:
    """Learn what is normal from recordings of a sound machine."""
    frames.check()
    spec, sample = frames.spec, StreamSample(frames.spec)
    for batch in _batches(frames, spec, Streams(spec)):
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
    reader, batches = ChannelReader(normal.channels, spec), _batches(frames, spec, Streams(spec))
    readings = (
        (robot, reader.read(own), np.array([frame.first for frame in own]))
        for batch in batches
        for robot, _, own in _by_robot(batch)
    )
    return with_exemptions(normal, spec, readings)  # Of what the sample left out, too.


def detect(frames: Frames, normal: Normal, count: int, on_rows: OnRows) -> Detection:
    """Judge the first `count` frames, which is all of them as `Frames.check` counted.

    Each robot of each recording begins afresh. `on_rows` gets each batch's first step, and its
    robots, anomalies and blame.
    """
    spec, streams, judge = frames.spec, Streams(frames.spec), _Judge(normal, on_rows)
    for recording in frames.recordings:
        own = islice(frames.of(recording), count - judge.done)
        judge.run(recording, spec, _batches(own, spec, streams))
    notes = judge.notes_on_robots() + judge.notes_on_news() + frames.notes
    notes += islice(dict.fromkeys(n for each in streams.robots.values() for n in each.notes()), 8)
    watched = {channel.sensor for channel in normal.channels}
    if unwatched := [name for name in spec.sensors if name not in watched]:
        notes.append(f"not watched (indices, too large, or seldom read): {some(unwatched)}")
    return Detection(normal, judge.done, judge.episodes, judge.timeline, notes)


def _batches(
    frames: Iterable[dict[str, object]], spec: Spec, streams: Streams
) -> Iterator[list[Frame]]:
    """Yield the frames as a horde would take them in, with their cuts marked."""
    checked = map(FrameChecker(spec).check, frames)
    while batch := streams.screen(list(islice(checked, _BATCH))):
        for *_, own in _by_robot(batch):
            streams.accept(own)
        yield batch


def _by_robot(batch: Sequence[Frame]) -> Iterator[tuple[Robot, list[int], list[Frame]]]:
    """Yield each robot with its rows, and its frames."""
    rows = defaultdict(list)
    for row, frame in enumerate(batch):
        rows[frame.robot].append(row)
    return ((robot, own, [batch[row] for row in own]) for robot, own in rows.items())


class _Machine:
    """One robot, in one recording."""

    def __init__(self, normal: Normal, spec: Spec, robot: Robot) -> None:
        self.watch = Watch(normal, spec, robot)
        self.steps, self.gaps = array("q"), array("d")  # Of each of its frames.
        self._period = 1 / spec.rate_hz
        self._time, self._since = -self._period, math.nan

    def take(self, frames: list[Frame], steps: Iterable[int]) -> tuple[list[float], Verdicts]:
        times = []
        for frame in frames:
            self.gaps.append(gap_before(frame, self._since))
            self._time = self._time + self._period if frame.time is None else frame.time
            self._since = time_after(frame)
            times.append(self._time)
        self.steps.extend(steps)
        return times, self.watch.take(frames, self.watch.done, times)

    def found(self, episode: AlarmEpisode, recording: str, origin: float) -> FoundAlarm:
        first, last = self.steps[episode.first - 1], self.steps[episode.last - 1]
        span = first, last, episode.start, episode.end, origin
        culprits, robot = culprits_of(episode, self.watch.normal), self.watch.robot
        frames = episode.last - episode.first + bool(culprits)
        return FoundAlarm(recording, *span, episode.peak, episode.is_open, culprits, robot, frames)


class _Judge:
    """Gathers what is found, over all the recordings."""

    def __init__(self, normal: Normal, on_rows: OnRows) -> None:
        self.done = 0
        self.episodes: list[FoundAlarm] = []
        self.timeline = Clip(_POINTS)
        self._normal, self._on_rows = normal, on_rows
        self._names = [*(channel.name for channel in normal.channels), ""]  # For a silence's −1.
        self._news = Counter[tuple[int, int]]()  # Frames, by channel and kind.
        self._robots: set[Robot] = set()

    def run(self, recording: Recording, spec: Spec, batches: Iterable[list[Frame]]) -> None:
        machines: dict[Robot, _Machine] = {}
        ended: list[FoundAlarm] = []
        name, origin = recording.path.name, math.nan
        for batch in batches:
            parts = []
            for robot, rows, own in _by_robot(batch):
                if robot not in machines:
                    machines[robot] = _Machine(self._normal, spec, robot)
                machine, changes = machines[robot], machines[robot].watch.changes
                times, verdicts = machine.take(own, (self.done + 1 + row for row in rows))
                origin = times[0] if math.isnan(origin) else origin
                ended += [machine.found(e, name, origin) for event, e in changes if event == "end"]
                changes.clear()
                parts.append((rows, times, *verdicts[:-1]))
            self._add_rows(batch, *map(np.concatenate, zip(*parts, strict=True)))
        for robot, machine in machines.items():
            ended += [machine.found(each, name, origin) for each in machine.watch.lasting()]
            self._check_rate(machine, f"{recording.path}" + (f", robot {robot!r}" if robot else ""))
        self.episodes += sorted(ended, key=lambda each: each.first)
        self._robots |= machines.keys()

    def _check_rate(self, machine: _Machine, source: str) -> None:
        rate, usual = rate_of(np.array(machine.gaps)), self._normal.measured_hz
        if rate and not 1 / RATES_APART < rate / usual < RATES_APART:
            raise InvalidInput(
                f"{source}: its rows come at {rate:.3g} Hz, and those of normal running at "
                f"{usual:.3g} Hz, so they move differently from row to row; record or resample "
                "both at one rate"
            )

    def _add_rows(self, batch: list[Frame], rows: Indices, *columns: NDArray[Any]) -> None:
        """The timeline has the oddest robot's readings at each of its points."""
        times, anomalies, findings, x, traces = (each[np.argsort(rows)] for each in columns)
        values, robots = expectations(self._normal.limits, x, traces), [f.robot for f in batch]
        own = anomalies[:, None, None] * np.array([[1], [0], [0]])
        steps = self.done + 1 + np.arange(len(times))
        if not self.done:
            self.timeline.stride = len(set(robots))
        self.timeline.add(np.column_stack([steps, times]), np.concatenate([values, own], axis=2))
        news = findings[(findings[:, 3] >= 0) & (anomalies <= 1), 2:]
        self._news.update(map(tuple, news.tolist()))
        self._on_rows(self.done + 1, robots, anomalies, [self._names[c] for c in findings[:, 0]])
        self.done += len(times)

    def notes_on_robots(self) -> list[str]:
        if len(self._robots) < 2:
            return []
        counts = Counter(each.robot for each in self.episodes).most_common()
        named = some([f"{robot or 'the unnamed one'} ({count:,})" for robot, count in counts])
        note = f"each of {len(self._robots):,} robots was judged on its own"
        return [f"{note}; these had alarms: {named}" if counts else note]

    def notes_on_news(self) -> list[str]:
        notes = []
        for kind, (name, words) in enumerate(zip(NEWS, _NEWS_IN_WORDS, strict=True)):
            frames = {c: count for (c, k), count in self._news.most_common() if k == kind}
            if (total := sum(frames.values())) >= _LEAST_NEWS * self.done:
                sensors = some(list(dict.fromkeys(self._names[c] or COMMANDS for c in frames)))
                notes.append(f"news, but no alarm ({name}): in {total:,} frames, {sensors} {words}")
        return notes
