"""What-ifs, worked out a few questions and candidates at a time, between the robot's frames."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from horde.questions.selection import Selection
from horde.schema.checks import mapping
from horde.stream.candidates import check_candidates, count_candidates
from horde.stream.tables import TableChecker
from horde_api.server import limits
from horde_api.server.answers import name_for_reading, slices
from horde_api.server.service import Service

if TYPE_CHECKING:
    from horde import Horde


async def supposed(
    service: Service, content: Any, match: list[str] | None, actions: bool, robot: str | None
) -> dict[str, Any]:
    """Return what `Horde.suppose` would, for a request's body."""
    body = mapping("body", content, ["obs", "action"])
    obs, action = body.get("obs"), body.get("action")
    count = count_candidates(obs, action, questions=1)
    if count > limits.CANDIDATES_AT_ONCE:  # An error must give its place in the whole list.
        spec = await service.owner.run(lambda horde: horde.parsed_spec)
        await service.parse(lambda: check_candidates(TableChecker(spec), obs, action, False, 1))

    def answer(horde: "Horde", selection: Selection) -> Generator[None, None, dict[str, Any]]:
        count_candidates(obs, action, len(selection.names))
        reply: dict[str, Any] = {}
        whose = name_for_reading(horde.current(robot=robot))
        serials = horde.roster.serials[selection.positions]
        for start in range(0, count, limits.CANDIDATES_AT_ONCE):
            some_obs, some_action = (_some(each, start) for each in (obs, action))
            size = limits.ANSWERS_AT_ONCE // min(count, limits.CANDIDATES_AT_ONCE)
            for i, (_, part) in enumerate(slices(horde, serials, min(size, limits.READ_AT_ONCE))):
                answers = horde.suppose(some_obs, part, actions, action=some_action, robot=whose)
                if i:
                    del answers["novelty"]  # It is the candidates', whichever the questions.
                _join(reply, answers)
                yield
        _drop_unfinished(reply, count)
        return reply

    return await service.read(match, answer)


def _some(given: Any, start: int) -> Any:
    return given[start : start + limits.CANDIDATES_AT_ONCE] if isinstance(given, list) else given


def _join(whole: dict[str, Any], part: dict[str, Any]) -> None:
    """Add further questions, or further candidates. The first `step` stays."""
    for key, value in part.items():
        if key not in whole:
            whole[key] = value
        elif isinstance(value, dict):
            _join(whole[key], value)
        elif isinstance(value, list):
            whole[key] += value


def _drop_unfinished(reply: dict[str, Any], count: int) -> None:
    """Leave out the questions that were removed before their last candidate."""
    answers = reply["predictions"]
    for name in [name for name, row in answers.items() if type(row) is list and len(row) < count]:
        for table in reply.values():
            if isinstance(table, dict):
                table.pop(name, None)
