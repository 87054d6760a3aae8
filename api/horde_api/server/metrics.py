"""Prometheus metrics. No label names a question: there may be a hundred thousand."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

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

from horde.learners.protocol import STATUSES
from horde_api.server.alarms import alarm_metrics

_BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 5.0)
_RECENT_STEPS = 1000
_GAPS = ("seq", "time_backwards", "time_gap")


class Metrics(Collector):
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
        self._status: Mapping[str, Any] | None = None
        self._ready = False
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def record_step(self, seconds: float) -> None:
        self._latency.observe(seconds)
        self._recent.append(seconds)

    def latency_ms(self) -> dict[str, float | None]:
        if not self._recent:
            return {"p50": None, "p99": None}
        p50, p99 = 1000 * np.percentile(self._recent, [50, 99])
        return {"p50": round(float(p50), 3), "p99": round(float(p99), 3)}

    def render(self, status: Mapping[str, Any] | None, ready: bool) -> bytes:
        """The text to scrape, from what GET /v1/status gives: None until the horde is open."""
        self._status, self._ready = status, ready
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield GaugeMetricFamily("horde_ready", "1 while /readyz answers 200.", self._ready)
        if status:
            yield from _stream(status)
            yield from _questions(status)
            yield from _resources(status)
            yield from alarm_metrics(status)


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
    yield GaugeMetricFamily("horde_readers", "Open /v1/watch sockets.", status["readers"])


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


def _resources(status: Mapping[str, Any]) -> Iterator[Metric]:
    gauges = [
        ("horde_memory_bytes", "Memory held by questions.", status["memory"]["used"]),
        ("horde_memory_budget_bytes", "Memory that they may hold.", status["memory"]["budget"]),
        ("horde_checkpoint_age_seconds", "Age of what is unsaved.", status["checkpoint_age"]),
        ("horde_frame_age_seconds", "Time since a frame arrived.", status["frame_age"]),
        ("horde_novelty", "Over 1, the robot has not been where it is.", status["novelty"]),
        ("horde_remembered_frames", "Frames in the memory.", status["study"]["remembered"]),
        ("horde_studied_frames", "The step of the last study.", status["study"]["step"]),
        ("horde_log_bytes", "Size of the log of frames.", (status["log"] or {}).get("bytes")),
    ]
    for name, meaning, value in gauges:
        if value is not None:
            yield GaugeMetricFamily(name, meaning, value)
