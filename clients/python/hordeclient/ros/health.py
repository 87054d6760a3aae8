"""Put into words what the node is waiting for."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from hordeclient.resampling.resampler import Row
from hordeclient.ros.frames import LiveFrames
from hordeclient.ros.uplink import Uplink

if TYPE_CHECKING:
    from hordeclient.ros.subscriptions import Listener

OK, WARN, ERROR = range(3)  # As in diagnostic_msgs.


class Status(NamedTuple):
    """The text holds nothing that keeps changing, since each new one is logged."""

    name: str
    level: int
    text: str
    values: Mapping[str, object] = {}


def server_status(uplink: Uplink) -> Status:
    counts = {"sent": uplink.sent, "queued": uplink.queued, "dropped": uplink.dropped}
    if uplink.obstacle:
        return Status("server", ERROR, f"waiting for {uplink.url}: {uplink.obstacle}", counts)
    if uplink.refusal:
        return Status("server", ERROR, f"frames are refused: {uplink.refusal}", counts)
    who = "" if uplink.robot is None else f" as {uplink.robot}"
    return Status("server", OK, f"connected to {uplink.url}{who}", counts)


def clock_status(is_simulated: bool, now: int, is_still: bool) -> Status:
    if not is_simulated:
        return Status("clock", OK, "system time")
    if not is_still:
        return Status("clock", OK, "simulated time")
    if now:
        return Status("clock", WARN, "waiting for /clock, which is paused or has stopped")
    return Status("clock", WARN, "waiting for /clock: use_sim_time is set, and no time has come")


def frames_status(frames: LiveFrames, is_flowing: bool) -> Status:
    if frames.problems:
        text = "; ".join(f"{field}: {problem}" for field, problem in frames.problems.items())
        return Status("frames", WARN, f"sent as missing: {text}")
    if not is_flowing:
        return Status("frames", WARN, "waiting for a fresh message on any topic")
    return Status("frames", OK, "flowing")


def predictions_status(watched: int | None, limit: int) -> Status:
    if watched is None:
        return Status("predictions", WARN, "waiting for the first reply")
    if not watched:
        return Status("predictions", WARN, "waiting for a question that matches --watch")
    more = f"; the first {limit} have topics of their own, so narrow --watch" * (watched > limit)
    return Status("predictions", OK, f"publishing {watched:,}{more}")


def topic_statuses(
    frames: LiveFrames, listeners: Mapping[str, "Listener"], standing: Row
) -> Iterator[Status]:
    """Report each field under the topic that it is most likely meant to be on."""

    def likelihood(place: tuple[str, str]) -> tuple[bool, ...]:
        each = listeners[place[0]]
        return place[1] in each.paths, each.topic in frames.named_topics, each.publishers > 0

    fields: dict[str, dict[str, str]] = defaultdict(dict)
    for name, places in frames.columns.items():
        topic, path = max(places, key=likelihood)
        if len(places) == 1 or any(likelihood((topic, path))):
            fields[topic][name] = path
        else:
            yield Status(name, WARN, "waiting for a publisher of a topic that has this field")
    for topic, paths in fields.items():
        listener = listeners[topic]
        level, text = _topic_state(listener, paths, standing)
        remark = f" (remapped to {listener.remapped})" * (listener.remapped != topic)
        counts = {"publishers": listener.publishers, "messages": listener.heard}
        yield Status(topic, level, text + remark, counts)


def _topic_state(listener: "Listener", paths: Mapping[str, str], standing: Row) -> tuple[int, str]:
    absent = [path for name, path in paths.items() if name not in standing]
    if not absent:
        return OK, "receiving" if listener.publishers else "no publisher; its last message stands"
    if not listener.publishers:
        return WARN, "waiting for a publisher"
    if listener.problem:
        return ERROR, listener.problem
    if not listener.heard:
        return WARN, "waiting for its publisher's first message"
    for path in absent:
        if listener.paths and path not in listener.paths:
            nearest = difflib.get_close_matches(path, sorted(listener.paths), n=1, cutoff=0)
            return WARN, f"waiting for the field {path}" + "".join(f"; it has {x}" for x in nearest)
    which = f" with {', '.join(absent)}" * (len(absent) < len(paths))
    return WARN, f"stale: waiting for a new message{which}"
