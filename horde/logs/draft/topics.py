"""What a plan for a bag has beyond one for a table: topics, staleness and driving commands."""

from typing import TYPE_CHECKING

from horde.logs.draft.plan import Plan, column_reference

if TYPE_CHECKING:
    from horde.logs.formats.bag import Bag

_TWISTS = {"geometry_msgs/msg/Twist": "", "geometry_msgs/msg/TwistStamped": "twist."}


def adapt_to_bag(plan: Plan, bag: "Bag") -> None:
    plan.rate_hz, plan.max_gap = bag.rate_hz, None
    plan.rate_remark = "topics are resampled to this: the median of their own rates"
    plan.log.pop("time", None)
    used = {}
    for sensor in plan.sensors:
        source = sensor.source or sensor.name
        binning = dict(source) if isinstance(source, dict) else {"column": source}
        topic, field = bag.fields[binning.pop("column")]
        sensor.source = {"topic": topic.name, "field": field, **binning}
        used[topic.name] = float(f"{bag.stale_after(topic):.2g}")
    _driving_commands(plan, bag)
    plan.log["stale"] = (used, "seconds for which a message stands, if no newer one comes")


def _driving_commands(plan: Plan, bag: "Bag") -> None:
    """Make five actions of a velocity command, with thresholds at a fifth of its usual reach."""
    reach = {
        (sensor.source["topic"], sensor.source["field"]): max(map(abs, sensor.entry))
        for sensor in plan.sensors
        if isinstance(sensor.entry, list)
    }
    columns = {(topic.name, field): name for name, (topic, field) in bag.fields.items()}
    commands = [topic for topic in bag.topics if topic.msgtype in _TWISTS and "cmd" in topic.name]
    for topic in sorted(commands, key=lambda topic: len(topic.name))[:1]:
        branches: dict[str, str] = {}
        for field, plus, minus in (("angular.z", "left", "right"), ("linear.x", "forward", "back")):
            key = (topic.name, _TWISTS[topic.msgtype] + field)
            if key in reach:
                speed, limit = column_reference(columns[key]), float(f"{reach[key] / 5:.1g}")
                branches |= {plus: f"{speed} > {limit:g}", minus: f"{speed} < -{limit:g}"}
        if branches:
            plan.actions = [*branches, "stop"]
            choice = "".join(f'"{name}" if {test} else\n' for name, test in branches.items())
            plan.log["action"] = (choice + '"stop"', f"from {topic.name}; adjust the thresholds")
