"""Judge one stream's frames against what is normal, as they come."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from horde.alarms.channels import ChannelReader, Doubles, convert_in_place
from horde.alarms.exemptions import NONE
from horde.alarms.limits import TRACES, Flags, Indices, Traces, blank_limits
from horde.alarms.normal import Normal
from horde.alarms.predicting import MEMORY, predict
from horde.alarms.responses import KEPT, no_responses, slopes_of
from horde.alarms.scoring import SLOW_CAP, Evidence, new_scoring, no_evidence, score, smooth
from horde.alarms.siblings import Allowance
from horde.alarms.tasks import no_tasks, strangeness_of
from horde.errors import InvalidInput
from horde.spec import Spec
from horde.stream.frames import Frame

RATES_APART = 1.5


class Verdicts(NamedTuple):
    """By frame, but for the last. An anomaly over 1 is an alarm."""

    anomalies: Doubles
    findings: Indices  # As `score` gives them.
    readings: Doubles  # [frame, channel]
    traces: Traces
    ended: list[Evidence]  # Of each alarm that ended among these frames.


class Detector:
    """It holds only the stream's state. It learns nothing, so a fault that lasts stays an alarm.

    `evidence` is that of the alarm that is on, and blank between alarms. An alarm outlasts a cut.
    A normal that was learned from several robots takes every one as a sibling.
    """

    def __init__(self, normal: Normal, spec: Spec, is_sibling: bool = False) -> None:
        if not 1 / RATES_APART < spec.rate_hz / normal.rate_hz < RATES_APART:
            raise InvalidInput(
                f"it was learned at {normal.rate_hz:g} Hz, and rate_hz is {spec.rate_hz:g}"
            )
        self.normal = normal
        alike = Allowance(normal.limits, normal.limits, np.zeros_like(normal.limits.drift), 0.0)
        self._allowance = normal.for_siblings if is_sibling or normal.robots > 1 else alike
        self.reader = ChannelReader(normal.channels, spec)
        self.exemptions = normal.exemptions
        self.evidence = no_evidence(len(normal.channels))
        self._memory = np.zeros((len(normal.channels), MEMORY))
        self._slopes = np.zeros((len(normal.channels), 2, KEPT))
        self._commands = np.zeros_like(normal.tasks.reach)
        self._scoring = new_scoring(len(normal.channels))

    def judge(self, frames: Sequence[Frame]) -> Verdicts:
        """Take in one or more frames. Many at once are faster, and no different."""
        firsts = np.array([frame.first for frame in frames])
        return self.judge_readings(self.reader.read(frames), firsts)

    def judge_readings(self, x: Doubles, firsts: Flags) -> Verdicts:
        (to_predict, limits, leeway, gain), state = self._allowance, self._scoring
        traces = np.empty((*x.shape, TRACES), np.float32)
        predict(to_predict, gain, x, firsts, self._memory, traces)
        strange = strangeness_of(self.normal.tasks, traces, self._commands)
        slopes = slopes_of(self.normal.responses, traces, strange, SLOW_CAP, self._slopes)
        anomalies, findings = np.empty(len(x)), np.empty((len(x), 4), np.int64)
        done, ended = 0, []
        while done < len(x):
            was_on, rest = state.recent[-1] > 1, (anomalies[done:], findings[done:])
            allowed = limits, leeway, self.normal.tasks.is_moved, self.exemptions
            count = score(
                *allowed, traces[done:], slopes[done:], strange[done:], state, self.evidence, *rest
            )
            done += count
            if state.recent[-1] <= 1 and (anomalies[done - 2] > 1 if count > 1 else was_on):
                ended.append(self.evidence)
                self.evidence = no_evidence(x.shape[1])
        return Verdicts(anomalies, findings, x, traces, ended)

    def state(self) -> Mapping[str, Doubles]:
        """Return the very arrays. Filled with another's, it goes on as that one would."""
        own = {"memory": self._memory, "slopes": self._slopes, "commands": self._commands}
        return {**own, **self._scoring._asdict(), **self.evidence._asdict()}


@cache
def warm_up() -> None:
    """Compile the kernels, or load them from the cache."""
    limits, traces = blank_limits(1), np.empty((0, 1, TRACES), np.float32)
    nothing, findings = np.empty(0), np.empty((0, 4), np.int64)
    predict(limits, 0.0, np.empty((0, 1)), np.empty(0, np.bool_), np.empty((1, MEMORY)), traces)
    strange = strangeness_of(no_tasks(1, 0), traces, np.empty((0, 2)))
    slopes = slopes_of(no_responses(1, 0), traces, strange, SLOW_CAP, np.empty((1, 2, KEPT)))
    allowed = limits, limits.drift, limits.is_command, NONE
    score(*allowed, traces, slopes, strange, new_scoring(1), no_evidence(1), nothing, findings)
    smooth(nothing, 1.0)
    convert_in_place(np.empty((0, 1)), np.zeros((1, 3)))
