"""Prometheus metrics. A label names a question only if asked: there may be a hundred thousand."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from horde.errors import UnknownRobot
from horde.learners.protocol import STATUSES
from horde.questions.selection import Selection
from horde_api.server import limits
from horde_api.server.alarms import alarm_metrics
from horde_api.server.answers import slices

if TYPE_CHECKING:
    from horde import Horde

_BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 5.0)
_RECENT_STEPS = 1000
_GAPS = ("seq", "time_backwards", "time_gap")


@dataclass
class Scrape:
    """The status, and by robot its own with the chosen predictions. "" is the unnamed robot."""

    status: Mapping[str, Any]
    robots: dict[str, dict[str, Any]] = field(default_factory=dict)
    left_out: int = 0  # Predictions over the limit.

    @classmethod
    def take(
        cls, horde: "Horde", selection: Selection, status: Mapping[str, Any]
    ) -> Generator[None, None, "Scrape"]:
        """A job for `Service.read`."""
        scrape, robots = cls(status), horde.robots()
        if not robots:
            scrape.robots[""] = {**status, "score": None, "predictions": {}}
            return scrape
        # The same questions for every robot, so that a plot of one shows the whole fleet.
        most = limits.METRIC_PREDICTIONS // len(robots)
        scrape.left_out = max(len(selection.names) - most, 0) * len(robots)
        serials, roster = horde.roster.serials[selection.positions[:most]], None
        for robot in robots:
            name = robot["name"] or ""
            if roster is not horde.roster:
                roster, [(_, chosen)] = horde.roster, slices(horde, serials, most)
            with suppress(UnknownRobot):
                values = horde.current(robot=name).array[chosen.positions].tolist()
                predictions = dict(zip(chosen.names, values, strict=True))
                own = {"score": robot["score"], "predictions": predictions}
                scrape.robots[name] = horde.status(robot=name) | own
            yield
        return scrape


@dataclass
class _Families(Collector):
    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._latency = Histogram(
            "horde_step_latency_seconds",
            "From a single frame's arrival until its reply is ready.",
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self.refused = Counter(
            "horde_refused_messages", "Messages of frames refused.", registry=self._registry
        )
        self._recent: deque[float] = deque(maxlen=_RECENT_STEPS)
        ProcessCollector(registry=self._registry)

    def record_step(self, seconds: float) -> None:
        self._latency.observe(seconds)
        self._recent.append(seconds)

    def latency_ms(self) -> dict[str, float | None]:
        if not self._recent:
            return {"p50": None, "p99": None}
        p50, p99 = 1000 * np.percentile(self._recent, [50, 99])
        return {"p50": round(float(p50), 3), "p99": round(float(p99), 3)}

    def render(self, scrape: Scrape | None, ready: bool) -> bytes:
        """The text to scrape, on any thread. There is no `scrape` until the horde is open."""
        families = [*self._registry.collect()]
        families.append(GaugeMetricFamily("horde_ready", "1 while /readyz answers 200.", ready))
        if scrape is not None:
            families += [*_by_robot(scrape.robots), *_questions(scrape.status), *_resources(scrape)]
        return generate_latest(_Families(families))


def _by_robot(robots: Mapping[str, Mapping[str, Any]]) -> Iterable[Metric]:
    """Join the robots' families, with each sample labelled. The unnamed robot's have no label."""
    joined: dict[str, Metric] = {}
    for robot, status in robots.items():
        label = {"robot": robot} if robot else {}
        for family in (*_stream(status), *_answers(status), *alarm_metrics(status)):
            samples = [each._replace(labels=label | each.labels) for each in family.samples]
            family.samples = []
            joined.setdefault(family.name, family).samples += samples
    return joined.values()


def _stream(status: Mapping[str, Any]) -> Iterator[Metric]:
    yield CounterMetricFamily("horde_frames", "Frames accepted.", status["step"])
    yield CounterMetricFamily("horde_resent_frames", "Frames that came again.", status["resent"])
    gaps = sum(status["resets"].get(cause, 0) for cause in _GAPS)
    yield CounterMetricFamily("horde_gaps", "Jumps in the frames' numbers or times.", gaps)
    resets = CounterMetricFamily("horde_resets", "Cuts in the stream.", labels=["cause"])
    for cause, count in status["resets"].items():
        resets.add_metric([cause], count)
    yield resets
    yield GaugeMetricFamily("horde_robot_connected", "1 or 0.", status["robot_connected"])
    yield from _gauges(
        ("horde_frame_age_seconds", "Time since a frame arrived.", status["frame_age"])
    )


def _answers(status: Mapping[str, Any]) -> Iterator[Metric]:
    yield from _gauges(
        ("horde_novelty", "Over 1, the robot has not been where it is.", status["novelty"]),
        ("horde_score", "The median score of the questions. Lower is better.", status["score"]),
    )
    if status["predictions"]:
        family = GaugeMetricFamily("horde_prediction", "The newest answer.", labels=["question"])
        for name, value in status["predictions"].items():
            family.add_metric([name], value)
        yield family


def _questions(status: Mapping[str, Any]) -> Iterator[Metric]:
    summary = status["summary"]
    questions = GaugeMetricFamily("horde_questions", "Questions, by status.", labels=["status"])
    for name in (*STATUSES, "backfilling"):
        questions.add_metric([name], summary[name])
    yield questions
    yield GaugeMetricFamily(
        "horde_diverged_questions", "Questions that answer null.", summary["diverged"]
    )
    yield GaugeMetricFamily(
        "horde_skipped_transitions",
        "Transitions skipped, summed over the present questions.",
        summary["skipped_transitions"],
    )


def _resources(scrape: Scrape) -> Iterator[Metric]:
    status = scrape.status
    return _gauges(
        ("horde_robots", "Robots that have sent.", status["robots"]),
        ("horde_readers", "Open /v1/watch sockets.", status["readers"]),
        ("horde_predictions_left_out", "Those watched that are over the limit.", scrape.left_out),
        ("horde_memory_bytes", "Memory held by questions.", status["memory"]["used"]),
        ("horde_memory_budget_bytes", "Memory that they may hold.", status["memory"]["budget"]),
        ("horde_checkpoint_age_seconds", "Age of what is unsaved.", status["checkpoint_age"]),
        ("horde_remembered_frames", "Frames in the memory.", status["study"]["remembered"]),
        ("horde_studied_frames", "The step of the last study.", status["study"]["step"]),
        ("horde_study_progress", "From 0 to 1, during a study.", status["study_progress"]),
        ("horde_log_bytes", "Size of the log of frames.", (status["log"] or {}).get("bytes")),
    )


def _gauges(*gauges: tuple[str, str, float | None]) -> Iterator[Metric]:
    for name, meaning, value in gauges:
        if value is not None:
            yield GaugeMetricFamily(name, meaning, value)
