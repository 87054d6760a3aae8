"""What may serve as a sensor in a bag where nothing else does, such as a short trial."""

from collections.abc import Iterator

from horde.logs.bags.bag import Bag
from horde.logs.draft.ranges import usual_range
from horde.logs.draft.survey import Profile, Survey


def take_last_resorts(
    survey: Survey, left_out: dict[str, list[str]]
) -> Iterator[tuple[str, list[float]]]:
    """Take columns back from those left out. Yield each with its range."""
    if not isinstance(survey.recordings[0], Bag):
        return
    columns = survey.profiles.keys() - survey.partial
    for reason, names in list(left_out.items()):
        for name in [name for name in names if name in columns]:
            if span := _span(survey.profiles[name], survey):
                names.remove(name)
                yield name, [float(f"{x:.6g}") for x in span]
        if not names:
            del left_out[reason]


def _span(profile: Profile, survey: Survey) -> tuple[float, float] | None:
    """A ranger that stood still gives its own limits. A topic's only field is what it is for."""
    if profile.kind != "number":
        return None
    stem = profile.name.removesuffix("range")
    low, high = (survey.profiles.get(f"{stem}{end}_range") for end in ("min", "max"))
    if low and high and low.values.low < high.values.high:
        return low.values.low, high.values.high
    topic = profile.name.rpartition(".")[0]
    is_alone = sum(name.startswith(f"{topic}.") for name in survey.profiles) == 1
    return usual_range([profile.values], []) if is_alone else None
