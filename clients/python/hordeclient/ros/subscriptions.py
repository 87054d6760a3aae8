"""Hear a topic whoever publishes it, with whatever type and quality of service."""

import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from importlib import import_module
from time import monotonic, time_ns
from typing import Any

from rclpy.node import Node, SubscriptionEventCallbacks  # Its home differs between distributions.
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from hordeclient.resampling.messages import Message, read_message
from hordeclient.resampling.resampler import MAX_SOURCES

DEPTH = 50
TYPE_PATIENCE = 1.5  # Seconds of silence after which another publisher's type is tried.
_TELLS_STAMPS = hasattr(Subscription, "CallbackType")  # Humble does not say when one was sent.


class Listener:
    """One topic, by its name before remapping. Call `refresh` now and then.

    A reliable subscription hears nothing from a best-effort publisher, and only a transient-local
    one gets a latched message, so the subscriptions follow the publishers. A new one is handed
    the latched messages again, and two may both hear one, so not all that comes is news.
    """

    def __init__(
        self, node: Node, topic: str, on_message: Callable[[str, Message, bool], None]
    ) -> None:
        self.topic, self.remapped = topic, node.resolve_topic_name(topic)
        self.publishers = self.heard = 0
        self.paths: set[str] = set()  # Of the fields that have come, in all their spellings.
        self.problem: str | None = None
        self._node, self._on_message = node, on_message
        self._msgtype, self._last_news = "", monotonic()
        self._sources: set[Hashable] = set()  # Whose fields are in `paths`.
        # When each source's newest message was sent, and whether it was heard as latched.
        self._newest: dict[Hashable, tuple[int, bool]] = {}
        self._subscriptions: dict[tuple[str, bool, bool], Any] = {}

    def refresh(self) -> None:
        found = self._node.get_publishers_info_by_topic(self.topic)  # This remaps it too.
        self.publishers = len(found)
        if not found:
            return
        self._choose_type(sorted({each.topic_type for each in found}))
        offers = [each.qos_profile for each in found if each.topic_type == self._msgtype]
        latched = [qos for qos in offers if qos.durability == DurabilityPolicy.TRANSIENT_LOCAL]
        wanted = [(self._msgtype, _all_reliable(latched), True)] if latched else []
        if len(latched) < len(offers):
            wanted.append((self._msgtype, _all_reliable(offers), False))
        for key in self._subscriptions.keys() - wanted:
            self._node.destroy_subscription(self._subscriptions.pop(key))
        try:
            for key in wanted:
                if key not in self._subscriptions:
                    self._subscriptions[key] = self._subscribe(*key)
            self.problem = None
        except (ImportError, AttributeError, ValueError):
            self.problem = f"cannot import {self._msgtype}; source the workspace that defines it"
        except RuntimeError as error:  # As while the subscription of another type is ending.
            self.problem = f"cannot subscribe: {error}"

    def close(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.popitem()[1])

    def _choose_type(self, types: Sequence[str]) -> None:
        """A node can have only one type on a topic, such as Twist or TwistStamped."""
        if self._msgtype not in types:
            self._msgtype = types[0]
        elif len(types) > 1 and monotonic() - self._last_news > TYPE_PATIENCE:
            self._msgtype = types[types.index(self._msgtype) - 1]
        else:
            return
        self._last_news, self.paths, self._sources = monotonic(), set(), set()

    def _subscribe(self, msgtype: str, reliable: bool, latched: bool) -> Any:
        package, _, name = msgtype.rpartition("/")
        kind = getattr(import_module(package.replace("/", ".")), name)
        qos = QoSProfile(
            depth=DEPTH,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        since = time_ns()

        def hear(content: Any, info: Mapping[str, int]) -> None:
            message = read_message(content, msgtype, _members)
            sent = info["source_timestamp"] or time_ns()
            if self._is_news(message.source, sent, latched, since):
                self._take(message, sent, latched)

        def hear_unstamped(content: Any) -> None:
            hear(content, {"source_timestamp": 0})

        callback = hear if _TELLS_STAMPS else hear_unstamped
        # By default rclpy would warn of a mismatch that the next `refresh` mends.
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
        return self._node.create_subscription(
            kind, self.topic, callback, qos, event_callbacks=quiet
        )

    def _is_news(self, source: Hashable, sent: int, latched: bool, since: int) -> bool:
        """Publishers' clocks may differ, so only what can be a repeat is judged by its stamp."""
        newest = self._newest.get(source, (0, False))
        if latched and (sent < since or len(self._subscriptions) > 1):
            return (sent, latched) > newest  # A copy counts once more, to say that it is latched.
        return latched or (sent, True) != newest

    def _take(self, message: Message, sent: int, latched: bool) -> None:
        source = message.source
        if source in self._newest or len(self._newest) < MAX_SOURCES:
            self._newest[source] = sent, latched
        if source not in self._sources and len(self._sources) < MAX_SOURCES:
            self._sources.add(source)
            self.paths |= {*message.fields, *(message.prefix + x for x in message.fields)}
        self.heard, self._last_news = self.heard + 1, monotonic()
        self._on_message(self.topic, message, latched)


def _all_reliable(offers: Sequence[QoSProfile]) -> bool:
    return all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)


def _members(value: Any) -> Iterable[tuple[str, Any]] | None:
    if not hasattr(value, "get_fields_and_field_types"):
        return None
    return [(name, _plain(getattr(value, name))) for name in value.get_fields_and_field_types()]


def _plain(value: Any) -> Any:
    """rclpy gives a `byte` as bytes of length one, where a bag's reader gives a number."""
    if isinstance(value, bytes):
        return value[0] if len(value) == 1 else array.array("B", value)
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return array.array("B", b"".join(value))
    return value
