"""Tell by name and content which columns are not readings, and which of those steer frames."""

import re
from collections.abc import Iterable

import numpy as np

from horde.logs.draft.survey import MAX_LABELS, Profile
from horde.logs.draft.timing import is_clock, is_counter, rises
from hordeclient.resampling.framing import folded

_ENDS = ("terminal", "terminals", "terminated", "termination", "terminations", "is_terminal")
_CUTS = ("truncated", "truncation", "truncations", "timeout", "timeouts", "timelimit.truncated")
_NAMES = {
    "action": ("action", "act", "actions"),
    "prob": ("prob", "probability", "action_prob"),
    "reset": ("reset", "is_first", "episode_start", "episode_starts"),
    "terminal": _ENDS,
    "truncated": _CUTS,
    "done": ("done", "dones"),  # An end or a cut.
    "last": ("is_last",),  # Likewise, but an end only if another column says so.
    "episode": ("episode", "episode_index", "episode_idx", "episode_id", "ep", "run", "traj_id"),
    "step": ("step", "timestep", "time_step", "frame_index"),
}
_GROUP = re.compile(r"^(next|infos?|steps)[./]")
_BOOKKEEPING = re.compile(
    r"(^|\.)header\.|covariance$|\.(angle|range)_(min|max)$|(_increment|scan_time|intensities)$"
    r"|(stamp|time)\.(nsecs?|nanos|nanosec)$|(^|[._])device_id$|_integral_dt$|timestamp_rel"
)
_NEXT_ROW = re.compile(r"next[._/](obs|state)")
_COUNTS = {"num", "no", "nr", "number", "index", "idx", "seq", "sequence", "count", "counter"}
_COUNTS |= {"cnt", "cycle", "lap", "iteration", "iter", "trial", "sample", "frame", "step", "id"}
_COUNTS |= {"episode", "packet", "row"}
_MOTION = {"encoder", "enc", "wheel", "motor", "left", "right", "pos", "position"}
_LABELS = {"label", "labels", "class", "annotation", "anomaly", "anomalous", "changepoint", "task"}
_LABELS |= {"fault", "failure", "fail", "failed", "attack", "outlier", "success", "lost"}
_LABELS |= {"protective"}

COUNTER, LABEL = "a counter", "a label"


def has_role(name: str, role: str) -> bool:
    return _GROUP.sub("", folded(name)) in _NAMES[role]


def with_role(profiles: Iterable[Profile], role: str) -> Profile | None:
    found = [p for p in profiles if has_role(p.name, role) and p.kind in ("number", "text")]
    return min(
        found, key=lambda p: _NAMES[role].index(_GROUP.sub("", folded(p.name))), default=None
    )


def is_flag(profile: Profile) -> bool:
    return profile.labels.keys() <= {0, 1}


def uselessness(profile: Profile) -> str | None:
    """Say why a column should not become a sensor, if its name or kind tells."""
    if profile.kind == "empty":
        return "empty"
    if profile.fault:
        return "cannot be read"
    if profile.kind == "other":
        return "neither numbers nor labels"
    if re.search("[\ud800-\udfff]", profile.name):
        return "its name is not valid Unicode"
    if _BOOKKEEPING.search(profile.name):
        return "about the message rather than the robot"
    if _NEXT_ROW.match(profile.name.lower()):
        return "the next row's readings"
    if is_counter(profile) or (_counts_rows(profile) and not is_clock(profile)):
        return "counts the rows"
    if is_clock(profile):
        return "a clock"
    words = set(profile.words)
    if profile.is_whole and words & _COUNTS and not words & _MOTION and rises(profile):
        return COUNTER
    is_discrete = profile.kind == "text" or profile.is_whole
    if is_discrete and 1 < len(profile.labels) <= MAX_LABELS and words & _LABELS:
        return LABEL
    return None


def _counts_rows(profile: Profile) -> bool:
    """Under any name, and even if it begins again now and then."""
    steps = profile.steps.values
    return profile.is_whole and len(steps) >= 20 and bool(np.mean(steps == 1) >= 0.95)
