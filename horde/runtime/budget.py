"""Memory is counted before it is taken."""

from collections.abc import Sized

from horde.errors import OverBudget
from horde.questions.slices import SLICE_BYTES
from horde.resources import in_words, memory_limit
from horde.runtime.history import history_bytes

DEFINITION_BYTES = 1500  # A question's Python objects: its definition, name and places in tables.
ROBOT_BYTES = 1 << 19  # Those of each robot after the first, apart from its questions'.


class Budget:
    """The bytes that questions may take: `limit`, or else half of what the machines have.

    The other half is for a checkpoint, which may hold a second copy of `auto`'s questions and of
    what pred() reads.
    """

    def __init__(self, limit: int | None, capacity: int | None = None, robots: Sized = ()) -> None:
        self.limit = limit or (capacity or memory_limit()) // 2
        self._robots = robots

    @property
    def robots(self) -> int:
        return max(len(self._robots), 1)

    def used(self, weights: int, questions: int, robots: int | None = None) -> int:
        robots = robots or self.robots
        objects = questions * DEFINITION_BYTES + (robots - 1) * ROBOT_BYTES
        return weights + objects + history_bytes(questions, robots)

    def check_robots(self, weights: int, questions: int, cost: int, count: int) -> None:
        """Refuse `count` more robots, whose weights take `cost`, unless they fit."""
        used = self.used(weights, questions)
        needed = self.used(weights + cost, questions, len(self._robots) + count) - used
        if needed > 0 and used + needed > self.limit:
            subject = "another needs" if count == 1 else f"{count:,} more need"
            raise OverBudget(
                f"robot: {subject} {in_words(needed)}, but {in_words(max(self.limit - used, 0))} "
                f"is left of a memory budget of {in_words(self.limit)}; remove a robot, ask fewer "
                "questions, or raise the budget (--memory)"
            )

    def check(self, weights: int, questions: int, cost: int, count: int, backfill: bool) -> None:
        """Refuse `count` more questions, whose weights take `cost`, unless they fit."""
        used = self.used(weights, questions)
        needed = self.used(weights + cost, questions + count) - used
        if backfill:
            needed += min(cost, SLICE_BYTES)  # A backfill's slice is held twice while it joins.
        if count and used + needed > self.limit:
            subject = "this question needs" if count == 1 else f"these {count:,} questions need"
            raise OverBudget(
                f"{subject} {in_words(needed)}, but {in_words(max(self.limit - used, 0))} is left "
                f"of a memory budget of {in_words(self.limit)}; ask fewer questions, "
                "use fewer features, or raise the budget (--memory)"
            )

    def check_bands(self, weights: int, questions: int, cost: int) -> None:
        """Refuse intervals for questions that exist, unless they fit."""
        if self.used(weights + cost, questions) > self.limit:
            raise OverBudget(
                f"interval: needs {in_words(cost)}, more than is left of a memory budget of "
                f"{in_words(self.limit)}; ask for fewer, or raise the budget (--memory)"
            )

    def require_room(self, weights: int, questions: int) -> None:
        """Refuse a restart, freeze or thaw once earlier ones have used the budget up."""
        if self.used(weights, questions) > self.limit:
            raise OverBudget(
                "a question that restarts, freezes or thaws needs a matrix of its own, and the "
                f"memory budget of {in_words(self.limit)} is used up; remove some, or raise the "
                "budget (--memory)"
            )
