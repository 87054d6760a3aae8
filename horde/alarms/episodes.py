"""Turn one stream's verdicts into episodes of alarm, each with the sensors to blame."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from horde.alarms.channels import SensorChannel
from horde.alarms.clip import Clip, expectations
from horde.alarms.detector import Detector, Verdicts
from horde.alarms.exemptions import COUNT_EXTRA, COUNT_MARGIN
from horde.alarms.limits import ABSENT, AT_ODDS, HIGH, LOW, SYMPTOMS
from horde.alarms.normal import Normal
from horde.alarms.sample import gap_before
from horde.alarms.scoring import NEWS, RELEASE, Evidence
from horde.spec import Spec
from horde.stream.frames import Frame

SILENT = "silent"  # The symptom of a stream that has no frames, for which no sensor is to blame.
LEAST_SILENCE = 2.0  # Seconds.
CLIP_POINTS = 300
_LEAD = 100  # The frames before an episode that its clip shows.
_LEAST_SHARE = 0.2  # Of an episode's frames, for a sensor to be named beside the one most to blame.


class Culprit(NamedTuple):
    sensor: str
    symptom: str
    detail: str | None  # The sensors that it parted from, or the value that it took.
    channel: int


@dataclass(eq=False)
class AlarmEpisode:
    """Successive frames of alarm, or a silence between two frames. Steps count from 1."""

    first: int
    last: int
    start: float
    end: float  # So far, while it is open.
    peak: float = 0.0
    is_open: bool = True
    evidence: Evidence | None = None  # A silence has neither,
    clip: Clip | None = None  # nor this.
    id: int = field(default=0, init=False)  # For its keeper to give.


def describe(channel: SensorChannel, symptom: int) -> str:
    """Return the symptom in words. A category or an angle is not high or low."""
    is_level = symptom in (HIGH, LOW)
    if (channel.part == "is" and symptom != ABSENT) or (channel.part != "number" and is_level):
        return "in an unusual state"
    return SYMPTOMS[symptom]


def culprits_of(episode: AlarmEpisode, normal: Normal) -> list[Culprit]:
    """Return the sensors that had a symptom for long enough, the one most to blame first."""
    if (evidence := episode.evidence) is None:
        return []
    shares = evidence.suspected.sum(axis=1) / evidence.blamed.sum()
    named: dict[str, Culprit] = {}
    for c in np.lexsort((-shares, -evidence.blamed)).tolist():
        channel = normal.channels[c]
        if (named and shares[c] < _LEAST_SHARE) or channel.name in named:
            continue
        symptom, detail = int(evidence.suspected[c].argmax()), None
        if symptom == AT_ODDS:
            others = (normal.channels[i].name for i in normal.limits.inputs[c] if i >= 0)
            detail = f"no longer follows {', '.join(dict.fromkeys(others))}"
        elif channel.part == "is" and symptom != ABSENT:
            own = [i for i, each in enumerate(normal.channels) if each[:3] == channel[:3]]
            c = max(own, key=lambda i: evidence.heights[i, HIGH])
            if evidence.heights[c, HIGH] > RELEASE:
                detail = f"takes the value {normal.channels[c].value!r}"
        named[channel.name] = Culprit(channel.name, describe(channel, symptom), detail, c)
    return list(named.values())


class Watch:
    """All that alarms keep of one stream. Its owner empties `changes`, the starts and the ends."""

    def __init__(self, normal: Normal, spec: Spec) -> None:
        self.normal = normal
        self.detector = Detector(normal, spec)
        self.usual_patience = max(
            COUNT_MARGIN * normal.longest_gap + COUNT_EXTRA / spec.rate_hz, LEAST_SILENCE
        )
        self.patience = self.usual_patience  # The seconds without a frame that are an alarm.
        self.fault: AlarmEpisode | None = None  # Those that are open.
        self.silence: AlarmEpisode | None = None
        self.changes: list[tuple[str, AlarmEpisode]] = []
        self.last: Frame | None = None
        self._recent: deque[tuple[int, Sequence[float], Verdicts]] = deque()

    def take(self, frames: Sequence[Frame], done: int, times: Sequence[float]) -> Verdicts:
        """Judge the frames that follow the first `done`. One that follows a gap is an alarm too."""
        verdicts = self.detector.judge(frames)
        while len(self._recent) > 1 and self._recent[1][0] <= done - _LEAD:
            self._recent.popleft()
        self._recent.append((done, times, verdicts))
        if self.silence:
            self.silence.last, self.silence.end = done + 1, max(times[0], self.silence.end)
            self.end(self.silence)
            self.last = None  # The gap has had its alarm.
        earlier = len(self.changes)
        if self.fault or verdicts.anomalies.max() > 1:
            self._follow(verdicts, done, times)
        for t, frame in enumerate(frames):
            if (gap := gap_before(frame, self.last)) > self.patience:
                steps = done + t, done + t + 1
                self.silence = AlarmEpisode(*steps, times[t] - gap, times[t], gap / self.patience)
                self.changes.append(("start", self.silence))
                if verdicts.anomalies[t] <= 1:
                    verdicts.anomalies[t], verdicts.findings[t, 0] = self.silence.peak, -1
                self.end(self.silence)
                self.changes[earlier:] = sorted(self.changes[earlier:], key=_step_of)
            self.last = frame
        return verdicts

    def _follow(self, verdicts: Verdicts, done: int, times: Sequence[float]) -> None:
        is_on, ended = verdicts.anomalies > 1, deque(verdicts.ended)
        edges = np.flatnonzero(np.diff(is_on)) + 1
        for start, stop in pairwise([0, *edges.tolist(), len(is_on)]):
            if not is_on[start]:
                if self.fault:
                    self.end(self.fault)
                    ended.popleft()
                continue
            if self.fault is None:
                self.fault = AlarmEpisode(done + start + 1, 0, times[start], 0.0)
                self.fault.clip = Clip(CLIP_POINTS)
                self._record(self.fault.clip, done + start - _LEAD, done + start)
                self.changes.append(("start", self.fault))
            fault = self.fault
            assert fault.clip is not None
            fault.last, fault.end = done + stop, times[stop - 1]
            fault.peak = max(fault.peak, float(verdicts.anomalies[start:stop].max()))
            fault.evidence = ended[0] if ended else self.detector.evidence
            self._record(fault.clip, done + start, done + stop)

    def _record(self, clip: Clip, start: int, stop: int) -> None:
        """Add the recent frames that follow the first `start`, up to step `stop`."""
        for done, times, verdicts in self._recent:
            rows = slice(max(start - done, 0), min(stop - done, len(times)))
            if rows.start < rows.stop:
                steps = done + 1 + np.arange(rows.start, rows.stop)
                values = expectations(self.normal.limits, verdicts, rows)
                clip.add(np.column_stack([steps, times[rows]]), values)

    def end(self, episode: AlarmEpisode) -> None:
        episode.is_open = False
        self.changes.append(("end", episode))
        if episode is self.fault:
            self.fault = None
        else:
            self.silence = None

    def hear_nothing(self, step: int, since: float, seconds: float, patience: float) -> None:
        """Note that no frame has come for so many seconds, since the one of this step and time."""
        if self.silence is None:
            self.silence = AlarmEpisode(step, step, since, since)
            self.changes.append(("start", self.silence))
        self.silence.end, self.silence.peak = self.silence.start + seconds, seconds / patience

    def verdict(self) -> tuple[float, str | None, str | None, str | None]:
        """Return the anomaly now, the sensor most to blame, its symptom, and any news."""
        if self.silence and not self.fault:
            return self.silence.peak, None, SILENT, None
        if not self._recent:
            return 0.0, None, None, None
        verdicts, channels = self._recent[-1][2], self.normal.channels
        anomaly, (c, symptom, novel, kind) = (
            verdicts.anomalies.item(-1),
            verdicts.findings[-1].tolist(),
        )
        if c < 0:
            return anomaly, None, SILENT, None
        news = f"{NEWS[kind]}: {channels[novel].name}" if kind >= 0 and anomaly <= 1 else None
        return anomaly, channels[c].name, describe(channels[c], symptom), news


def _step_of(change: tuple[str, AlarmEpisode]) -> int:
    return change[1].first if change[0] == "start" else change[1].last
