"""Turn one stream's verdicts into episodes of alarm, each with the sensors to blame."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from horde.alarms.channels import Doubles, SensorChannel
from horde.alarms.clip import Clip, Recent
from horde.alarms.detector import Detector, Verdicts
from horde.alarms.exemptions import COUNT_EXTRA, COUNT_MARGIN
from horde.alarms.limits import ABSENT, AT_ODDS, HIGH, LOW, RELEASE, SYMPTOMS
from horde.alarms.normal import Normal
from horde.alarms.sample import gap_before, time_after
from horde.alarms.scoring import NEWS, Evidence
from horde.spec import Spec
from horde.stream.frames import Frame

SILENT = "silent"  # The symptom of a stream that has no frames, for which no sensor is to blame.
COMMANDS = "the commands"  # What shows a new task, if no one channel does.
LEAST_SILENCE = 2.0  # Seconds.
CLIP_POINTS = 300
_LEAD = 100  # The frames before an episode that its clip shows.
_MOST_WAITING = 32  # Of the recent frames, before they are put in their compact form.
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
    clipped: int = 0  # The frames that the clip has got past.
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
    """All that alarms keep of one robot. Its owner empties `changes`, the starts and the ends."""

    def __init__(self, normal: Normal, spec: Spec, robot: str | None = None) -> None:
        self.normal, self.robot = normal, robot
        self.detector = Detector(normal, spec, is_sibling=robot is not None)
        self.usual_patience = max(
            COUNT_MARGIN * normal.longest_gap + COUNT_EXTRA / spec.rate_hz, LEAST_SILENCE
        )
        self.patience = self.usual_patience  # The seconds without a frame that are an alarm.
        self.fault: AlarmEpisode | None = None  # Those that are open.
        self.silence: AlarmEpisode | None = None
        self.changes: list[tuple[str, AlarmEpisode]] = []
        self.done = 0
        self.time = math.nan  # Of the last frame, unless no other is awaited.
        self._since = math.nan  # What the next frame's gap counts from.
        self._last = [0.0, -1, 0, -1, -1]  # The anomaly and the findings.
        self._recent = Recent(normal.limits)

    def take(self, frames: Sequence[Frame], done: int, times: Sequence[float]) -> Verdicts:
        """Judge the frames that follow the first `done`. One that follows a gap is an alarm too."""
        verdicts = self.detector.judge(frames)
        self._recent.add(done, times, verdicts)
        if self.silence or done != self.done:  # The gap has had its alarm, or frames were lost.
            self._since = math.nan
        if self.silence:
            self.silence.last, self.silence.end = done + 1, max(times[0], self.silence.end)
            self.end(self.silence)
        earlier, anomalies = len(self.changes), verdicts.anomalies.tolist()
        if self.fault or max(anomalies) > 1:
            self._follow(anomalies, verdicts.ended, done, times)
        for t, frame in enumerate(frames):
            if (gap := gap_before(frame, self._since)) > self.patience:
                steps = done + t, done + t + 1
                self.silence = AlarmEpisode(*steps, times[t] - gap, times[t], gap / self.patience)
                self.changes.append(("start", self.silence))
                if verdicts.anomalies[t] <= 1:
                    verdicts.anomalies[t], verdicts.findings[t, 0] = self.silence.peak, -1
                self.end(self.silence)
                self.changes[earlier:] = sorted(self.changes[earlier:], key=_step_of)
            self._since = time_after(frame)
        self.done, self.time = done + len(frames), math.nan if frames[-1].terminal else times[-1]
        self._last = [verdicts.anomalies.item(-1), *verdicts.findings[-1].tolist()]
        if self._recent.waiting >= _MOST_WAITING:
            self.fill_clip()
            self._recent.keep(_LEAD)
        return verdicts

    def _follow(
        self, anomalies: list[float], evidence: list[Evidence], done: int, times: Sequence[float]
    ) -> None:
        ended, stop = deque(evidence), 0
        for is_on, run in groupby(anomalies, lambda anomaly: anomaly > 1):
            own = list(run)
            start, stop = stop, stop + len(own)
            if not is_on:
                if self.fault:
                    self.end(self.fault)
                    ended.popleft()
                continue
            if self.fault is None:
                self.fault = AlarmEpisode(done + start + 1, 0, times[start], 0.0)
                self.fault.clip, self.fault.clipped = Clip(CLIP_POINTS), done + start - _LEAD
                self.changes.append(("start", self.fault))
            fault = self.fault
            fault.last, fault.end, fault.peak = done + stop, times[stop - 1], max(fault.peak, *own)
            fault.evidence = ended[0] if ended else self.detector.evidence

    def lasting(self) -> list[AlarmEpisode]:
        return [each for each in (self.fault, self.silence) if each]

    def fill_clip(self) -> None:
        """Bring that of the fault that lasts up to date."""
        if (fault := self.fault) and fault.clip and fault.clipped < fault.last:
            fault.clip.add(*self._recent.between(fault.clipped, fault.last))
            fault.clipped = fault.last

    def end(self, episode: AlarmEpisode) -> None:
        episode.is_open = False
        self.changes.append(("end", episode))
        if episode is self.fault:
            self.fill_clip()
            self.fault = None
        else:
            self.silence = None

    def hear_nothing(self, seconds: float, patience: float) -> None:
        """Note that no frame has come for so many seconds."""
        if self.silence is None:
            self.silence = AlarmEpisode(self.done, self.done, self.time, self.time)
            self.changes.append(("start", self.silence))
        self.silence.end, self.silence.peak = self.silence.start + seconds, seconds / patience

    def await_nothing(self) -> None:
        """Let it be silent until it has sent again."""
        self.time = self._since = math.nan
        if self.silence:
            self.end(self.silence)

    def verdict(self) -> tuple[float, str | None, str | None, str | None]:
        """Return the anomaly now, the sensor most to blame, its symptom, and any news."""
        if self.silence and not self.fault:
            return self.silence.peak, None, SILENT, None
        anomaly, channels = self._last[0], self.normal.channels
        c, symptom, novel, kind = map(int, self._last[1:])
        if c < 0:
            return anomaly, None, SILENT if anomaly else None, None
        source = channels[novel].name if novel >= 0 else COMMANDS
        news = f"{NEWS[kind]}: {source}" if kind >= 0 and anomaly <= 1 else None
        return anomaly, channels[c].name, describe(channels[c], symptom), news

    def state(self) -> Mapping[str, Doubles]:
        last = np.array([self.done, self.time, self._since, *self._last])
        return {**self.detector.state(), "last": last}

    def resume(self, state: Mapping[str, Doubles], lasting: list[AlarmEpisode], step: int) -> None:
        """Go on as the watch would that had this state, in flat arrays, and these episodes."""
        for name, array in self.detector.state().items():
            if name in state:
                array[...] = state[name].reshape(array.shape)
        if "last" in state:
            done, self.time, self._since, *self._last = state["last"].tolist()
            self.done = int(done)
        else:  # Format 3 had one robot, whose step was the log's.
            self.done, c = step, int(state["blamed"].argmax())
            self._last[:3] = (
                state["recent"].item(-1),
                c,
                self.detector.evidence.suspected[c].argmax(),
            )
        for episode in lasting:
            if episode.clip is None:
                self.silence = episode
            else:
                self.fault, episode.evidence = episode, self.detector.evidence


def _step_of(change: tuple[str, AlarmEpisode]) -> int:
    return change[1].first if change[0] == "start" else change[1].last
