"""What a plan for a bag has beyond one for a table: topics, staleness and driving commands."""

import math
import re
from collections import defaultdict
from typing import Any

from horde.logs.bags.bag import Bag
from horde.logs.bags.topics import Topic
from horde.logs.draft.commands import take_commands, take_named_commands
from horde.logs.draft.plan import Plan, PlannedSensor
from hordeclient.resampling.conventions import PX4
from hordeclient.resampling.framing import field_column
from hordeclient.resampling.resampler import NEVER

_COMMANDING = re.compile("cmd|command|teleop|setpoint|joy")  # Other Twists may be measured.
# PX4 works each of these out from those after it, so they are one command in several forms.
_PX4_COMMANDS = (
    "Actuator(Motors|Servos)",
    r"ActuatorControls\d?",
    "Vehicle(Thrust|Torque)Setpoint",
    "ActuatorOutputs",
    "VehicleRatesSetpoint",
    "VehicleAttitudeSetpoint",
    "ManualControlSetpoint",
)
_PX4_AMOUNTS = re.compile(r"control|output|xyz|(roll|pitch|yaw|thrust)(_body)?|throttle|[xyzr]")
_RESET = re.compile(r"delta_\w+|\w*reset_counter")


def adapt_to_bag(plan: Plan, bag: Bag) -> None:
    plan.rate_remark = "topics are resampled to this: the median of their own rates"
    _leave_out_resets(plan, bag)
    commanded = (bag.fields[column.name][0] for column in plan.commands)
    used = {topic.name: topic for topic in commanded}
    for sensor in plan.sensors:
        source = sensor.source or sensor.name
        binning: Any = dict(source) if isinstance(source, dict) else {"column": source}
        if isinstance(column := binning.pop("column"), str) and column in bag.fields:
            topic, field = bag.fields[column]
            sensor.source = {"topic": topic.name, "field": field, **binning}
            used[topic.name] = topic
    lives = {name: life for name, topic in used.items() if (life := bag.usual_life(topic))}
    stale = {name: NEVER if x == math.inf else float(f"{x:.2g}") for name, x in lives.items()}
    if stale:
        plan.log["stale"] = (stale, "seconds for which a message stands, if no newer one comes")
    if bag.minor_topics:
        plan.left_out["not among PX4's main topics"] = bag.minor_topics


def take_bag_commands(plan: Plan, bag: Bag) -> None:
    """Take PX4's command or one that gives a velocity, and leave out its like. Or go by names."""
    by_topic: dict[str, list[tuple[PlannedSensor, str]]] = defaultdict(list)
    for sensor in plan.sensors:
        if (place := _place(sensor, bag)) and not any(p.has_infinity for p in sensor.profiles):
            by_topic[place[0].name].append((sensor, place[1]))
    ranks = {name: _px4_rank(bag.topics[name]) for name in by_topic}
    if names := [name for name, rank in ranks.items() if rank is not None]:
        offers = [(ranks[n], s) for n in names for s, field in by_topic[n] if _steers(s, field)]
        nearest = min((rank or 0 for rank, _ in offers), default=0)
        taken = {sensor.name: sensor for rank, sensor in offers if rank == nearest}
    else:
        names = [name for name in by_topic if _is_driving_command(bag.topics[name])]
        first = min(names, key=lambda name: ("cmd" not in name, len(name)), default="")
        taken = {field: sensor for sensor, field in by_topic[first]}
    like = [sensor for name in names for sensor, _ in by_topic[name]]
    if len(like) < len(plan.sensors) and take_commands(plan, [*taken.values()], [*taken]):
        plan.sensors = [sensor for sensor in plan.sensors if sensor not in like]
        sources = {bag.fields[column.name][0].name: None for column in plan.commands}
        if others := [name for name in names if name not in sources]:
            plan.left_out[f"further commands beside {', '.join(sources)}"] = others
    else:
        take_named_commands(plan, bag.path, is_resampled=True)


def _place(sensor: PlannedSensor, bag: Bag) -> tuple[Topic, str] | None:
    """Return the topic and the field that a sensor is read from."""
    column = sensor.profiles[0].name if sensor.profiles else sensor.source or sensor.name
    return bag.fields.get(column) if isinstance(column, str) else None


def _px4_rank(topic: Topic) -> int | None:
    kind = topic.msgtype.rpartition("/")[2] if topic.msgtype.startswith(PX4) else ""
    return next((n for n, each in enumerate(_PX4_COMMANDS) if re.fullmatch(each, kind)), None)


def _steers(sensor: PlannedSensor, field: str) -> bool:
    return bool(sensor.profiles and _PX4_AMOUNTS.fullmatch(field))


def _leave_out_resets(plan: Plan, bag: Bag) -> None:
    """PX4's estimator says how often it has jumped, and by how much it last did."""
    for sensor in list(plan.sensors):
        topic, field = _place(sensor, bag) or (None, "")
        if topic and _RESET.fullmatch(field) and any("reset_counter" in x for x in topic.paths):
            plan.sensors.remove(sensor)
            plan.left_out["about the estimator's resets"].append(field_column(topic.name, field))


def _is_driving_command(topic: Topic) -> bool:
    kind = topic.msgtype.rpartition("/")[2].removesuffix("Stamped")
    return kind == "AckermannDrive" or (kind == "Twist" and bool(_COMMANDING.search(topic.name)))
