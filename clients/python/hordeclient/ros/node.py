"""The node's loop. It has no timers, which never fire on a clock that is absent or paused."""

import threading
from collections.abc import Iterator, Sequence
from time import monotonic
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.executors import SingleThreadedExecutor, TimeoutObject

from hordeclient.resampling.messages import Message
from hordeclient.resampling.resampler import SECOND
from hordeclient.ros import health
from hordeclient.ros.frames import LiveFrames
from hordeclient.ros.publishers import MAX_TOPICS, Publishers
from hordeclient.ros.subscriptions import Listener
from hordeclient.ros.uplink import Uplink

REFRESH_SECONDS = 0.2
REPORT_SECONDS = 1.0
STILL_SECONDS = 2.0  # A clock that has not moved for so long is paused.
LEAP = 60 * SECOND  # A longer step forward is a jump, and is not filled with frames.


class HordeNode:
    def __init__(self, url: str | None, watch: Sequence[str], robot: str | None = None) -> None:
        self._node = rclpy.create_node("horde")
        self._clock = self._node.get_clock()
        self._diagnostics = self._node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._publishers = Publishers(self._node)
        self._spec: dict[str, Any] | None = None
        self._frames: LiveFrames | None = None
        self._listeners: dict[str, Listener] = {}
        self._now, self._moved_at = 0, monotonic()
        self._said: dict[str, str] = {}
        self._uplink = Uplink(url, watch, self._publishers.publish, robot)

    def run(self, stop: threading.Event) -> None:
        executor = SingleThreadedExecutor()
        executor.add_node(self._node)
        # Given another timeout than before, rclpy forgets which topics were ready, so that the
        # first of them could starve the rest. This one stays the same object as it changes.
        wait = TimeoutObject(REFRESH_SECONDS)
        refresh_at, report_at = 0.0, monotonic() + REPORT_SECONDS
        try:
            while not stop.is_set():
                if monotonic() >= refresh_at:
                    self._refresh()
                    refresh_at = monotonic() + REFRESH_SECONDS
                if monotonic() >= report_at:
                    self._report()
                    report_at = monotonic() + REPORT_SECONDS
                wait.timeout = self._time_to_tick()
                executor.spin_once(timeout_sec=wait)
                self._advance()
        finally:
            self._uplink.close()
            executor.shutdown()
            self._node.destroy_node()

    def _time_to_tick(self) -> float:
        """On simulated time, it is a message on /clock that ends the wait."""
        tick = self._frames.resampler.next_tick if self._frames else None
        if tick is None or self._clock.ros_time_is_active:
            return REFRESH_SECONDS
        return float(min(max((tick - self._clock.now().nanoseconds) / SECOND, 0), REFRESH_SECONDS))

    def _advance(self) -> None:
        """Send every frame that is due, however coarse the clock."""
        before, self._now = self._now, self._clock.now().nanoseconds
        if self._now != before:
            self._moved_at = monotonic()
        if self._frames is None or self._spec is None or self._now == before:
            return
        if not (before and before < self._now <= before + LEAP):
            self._frames.restart()
        for stamp, frame in self._frames.frames(self._now):
            self._uplink.send(self._spec, frame, stamp)

    def _hear(self, topic: str, message: Message, latched: bool) -> None:
        """A message counts from when it arrives, as it does in a bag."""
        self._advance()
        if self._frames is not None:
            self._frames.resampler.put(topic, self._now, message, latched)

    def _refresh(self) -> None:
        if self._uplink.failure is not None:
            raise self._uplink.failure
        if (spec := self._uplink.spec) is not None and spec is not self._spec:
            for listener in self._listeners.values():
                listener.close()
            self._spec, self._frames = spec, LiveFrames(spec)
            topics = {topic for places in self._frames.columns.values() for topic, _ in places}
            self._listeners = {topic: Listener(self._node, topic, self._hear) for topic in topics}
        for listener in self._listeners.values():
            listener.refresh()

    def _statuses(self) -> Iterator[health.Status]:
        yield health.server_status(self._uplink)
        is_still = not self._now or monotonic() - self._moved_at > STILL_SECONDS
        yield health.clock_status(self._clock.ros_time_is_active, self._now, is_still)
        if self._frames is not None:
            standing, is_fresh = self._frames.resampler.standing(self._now)
            yield from health.topic_statuses(self._frames, self._listeners, standing)
            if not is_still:
                yield health.frames_status(self._frames, is_fresh)
            if is_fresh:
                self._frames.problems.clear()
            yield health.predictions_status(self._publishers.watched, MAX_TOPICS)

    def _report(self) -> None:
        report = DiagnosticArray()
        report.header.stamp = self._clock.now().to_msg()
        for name, level, text, values in self._statuses():
            status = DiagnosticStatus(
                level=bytes([level]),
                name=f"{self._node.get_name()}: {name}",
                message=text,
                hardware_id=self._uplink.url,
                values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
            )
            report.status.append(status)
            if self._said.get(name) != text:
                self._said[name] = text
                # rclpy wants one severity for each line that logs.
                if level == health.OK:
                    self._node.get_logger().info(f"{name}: {text}")
                else:
                    self._node.get_logger().warning(f"{name}: {text}")
        self._diagnostics.publish(report)
