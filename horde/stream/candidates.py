"""What `suppose` is asked about: observations and actions, one or a list of each."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from horde.errors import InvalidInput
from horde.stream.frames import Frame
from horde.stream.tables import TableChecker

MAX_CANDIDATES = 4096
MAX_ANSWERS = 1 << 20  # Candidates times questions, for a list.

Checked = TypeVar("Checked")


class Candidates(NamedTuple):
    frames: list[Frame]  # Each with the continuous action to follow it, if one was given.
    choices: list[int] | None  # The discrete actions given: one per frame, or many for one frame.
    is_batch: bool


def check_candidates(
    checker: TableChecker, obs: Any, action: Any, first: bool, questions: int
) -> Candidates:
    """A single observation goes with every action of a list or table, and the other way round."""
    obs_table, action_table = checker.candidates(obs, "obs"), checker.candidates(action, "action")
    obs, action = (
        next(iter(table.values())) if table else given  # Any column is as long as the table.
        for table, given in ((obs_table, obs), (action_table, action))
    )
    count, is_batch = count_candidates(obs, action, questions), _is_list(obs) or _is_list(action)
    frames = (
        checker.observations(obs_table) if obs_table else _each("obs", obs, checker.observation)
    )
    for frame in frames:
        frame.first = first
    if action is None:
        return Candidates(frames, None, is_batch)
    if action_table:
        actions = checker.actions(action_table)
    else:
        actions = _each("action", action, checker.check_action)
    actions *= count // len(actions)
    if not actions[0][1]:
        return Candidates(frames, [code for code, _ in actions], is_batch)
    pairs = zip(frames * (count // len(frames)), actions, strict=True)
    return Candidates(
        [replace(frame, command=parts) for frame, (_, parts) in pairs], None, is_batch
    )


def count_candidates(obs: Any, action: Any, questions: int) -> int:
    """Refuse lists that differ in length, or are too long for so many questions."""
    lengths = {len(each) for each in (obs, action) if _is_list(each)}
    if len(lengths) > 1:
        raise InvalidInput(
            f"action: got {len(action):,} for {len(obs):,} observations; give one, or one for each"
        )
    count = max(lengths, default=1)
    if lengths and not 0 < count <= min(MAX_CANDIDATES, MAX_ANSWERS // max(questions, 1)):
        raise InvalidInput(
            f"{'obs' if _is_list(obs) else 'action'}: got a list of {count:,}; it takes 1 to "
            f"{MAX_CANDIDATES:,} candidates, and {MAX_ANSWERS:,} answers over all the questions "
            "that match"
        )
    return count


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _each(field: str, given: Any, check: Callable[[Any], Checked]) -> list[Checked]:
    if not _is_list(given):
        return [check(given)]
    checked = []
    for index, one in enumerate(given):
        try:
            checked.append(check(one))
        except InvalidInput as error:
            raise InvalidInput(f"{field}[{index}]: {error}") from None
    return checked
