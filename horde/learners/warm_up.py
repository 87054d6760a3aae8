"""Compile kernels, or load them from the cache, before a frame has to wait for them."""

from collections.abc import Collection, Mapping
from typing import Any

from horde.learners import signatures
from horde.learners.compiling import prepare
from horde.learners.members.gradient import needs_stepwise
from horde.spec import Question
from horde.spec.fields import SETTINGS
from horde.study.lesson import FORECAST, course_of


def warm_up(questions: Collection[Question] | None = None) -> None:
    """Prepare the kernels that these questions need, or all."""
    asked = questions or ()
    learners = {each.traits.learner for each in asked}
    auto, lstd = [each for each in asked if each.traits.learner == "auto"], "lstd" in learners
    engine = "engine" in learners or any(map(needs_stepwise, auto))
    needed = {
        signatures.ENGINE: engine,
        signatures.SENSING: True,
        signatures.BLEND: auto or lstd,
        signatures.STUDY: auto,
        signatures.LSTD: lstd,
        signatures.FORECASTS: any(course_of(each).kind == FORECAST for each in auto),
        signatures.WINDOW: engine,
        signatures.MEMBERS: auto,
        signatures.INTERVALS: any(each.interval for each in asked),
        signatures.LISTED: lstd,
    }
    prepare(*(group for group in needed if questions is None or needed[group]))


def warm_up_for_update(changes: Mapping[str, Any]) -> None:
    """Prepare what `Horde.update` may need for these changes."""
    if any(changes.get(name) is not None for name in SETTINGS):
        prepare(signatures.ENGINE, signatures.WINDOW)
    if changes.get("interval") is not None:
        prepare(signatures.INTERVALS)
