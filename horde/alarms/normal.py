"""What is normal for a machine, and how a model holds it."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from horde.alarms.channels import Doubles, SensorChannel
from horde.alarms.exemptions import NONE
from horde.alarms.limits import CHANNEL, KEY, MISSING, SYMPTOM, SYMPTOMS, Limits, blank_limits
from horde.alarms.responses import Responses, no_responses
from horde.alarms.siblings import Allowance, for_siblings
from horde.alarms.tasks import Tasks, no_tasks

VERSION = 3  # The first had no number, and the second neither responses nor tasks.


@dataclass(frozen=True)
class Normal:
    """It is learned once and never changes, so any number of detectors may share it."""

    channels: list[SensorChannel]
    limits: Limits
    responses: Responses
    tasks: Tasks
    exemptions: Doubles  # For what was rare in normal running.
    rate_hz: float  # The spec's,
    measured_hz: float  # and that of the frames' own times.
    longest_gap: float  # Between two frames, in seconds.
    frames: int
    robots: int = 1

    @cached_property
    def id(self) -> int:
        """It tells this normal from others."""
        return zlib.crc32(b"".join(array.tobytes() for array in self.limits))

    @cached_property
    def for_siblings(self) -> Allowance:
        return for_siblings(self.limits, self.channels)

    def saved(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """Return plain values, and arrays. Both are part of the model format."""
        facts = {name: getattr(self, name) for name in ("channels", *_NUMBERS, "frames", "robots")}
        arrays = _named(self.limits, self.responses, self.tasks)
        return facts | {"version": VERSION}, arrays | {"exemptions": self.exemptions}

    @classmethod
    def restored(cls, facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Kernels check no bounds, so this raises ValueError if anything does not fit."""
        channels = [SensorChannel(*each) for each in facts["channels"]]
        if "version" not in facts:
            facts, arrays = _from_first_version(facts, arrays)
        limits = blank_limits(len(channels), *arrays["neighbours"].shape)
        is_command = [each.is_command for each in channels]
        sizes = len(channels), sum(is_command)
        responses, tasks = no_responses(*sizes), no_tasks(*sizes)
        if facts.get("version", 1) < VERSION:
            arrays = _named(limits, responses, tasks) | dict(arrays)
        for name, array in _named(limits, responses, tasks).items():
            if array.shape != arrays[name].shape:
                raise ValueError(f"what is normal has the wrong shape of {name}")
            array[...] = arrays[name]
        exemptions = np.concatenate([NONE, arrays["exemptions"]])
        named = (limits.inputs, limits.neighbours, exemptions[:, [KEY, CHANNEL]])
        if (
            not all(np.isin(each, range(-1, len(channels))).all() for each in named)
            or not np.isin(exemptions[:, SYMPTOM], range(len(SYMPTOMS))).all()
            or min(range(each.element or 0).stop for each in channels) < 0
            or is_command != sorted(is_command)
        ):
            raise ValueError("what is normal names a channel that it lacks")
        rate_hz, measured_hz, longest_gap = (float(facts[name]) for name in _NUMBERS)
        counts = int(facts["frames"]), int(facts.get("robots", 1))
        timing = rate_hz, measured_hz, longest_gap
        return cls(channels, limits, responses, tasks, exemptions, *timing, *counts)


_NUMBERS = ("rate_hz", "measured_hz", "longest_gap")


def _named(limits: Limits, responses: Responses, tasks: Tasks) -> dict[str, NDArray[Any]]:
    others = {f"response_{name}": each for name, each in responses._asdict().items()}
    others |= {f"task_{name}": each for name, each in tasks._asdict().items()}
    return limits._asdict() | others


def _from_first_version(
    facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """It had the first few signals, rates and counts. With the rest blank, it judges the same."""
    whole = blank_limits(len(facts["channels"]))._asdict()
    for name, array in arrays.items():
        whole[name][(slice(None), *map(slice, array.shape[1:]))] = array
    whole["stale"] = whole["longest"][:, MISSING]
    timing = {"measured_hz": facts["rate_hz"], "longest_gap": 1 / facts["rate_hz"]}
    return {**facts, **timing}, whole | {"exemptions": NONE}
