"""Cut a batch of questions into slices that can be added, backfilled or placed one at a time.

Questions linked by pred() must stay together. Questions that are alike should, because the
engine puts them in one block, and a slice that touches many blocks is slow to take in.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from horde.spec import Question

SLICE_BYTES = 32 << 20
SLICE_QUESTIONS = 256
_MOST_SHARES = 16  # A smaller slice would cost each robot hardly less.


def linked_groups(questions: Sequence[Question]) -> list[list[Question]]:
    """Return the questions that use pred() or are named by one, in groups with no link between.

    Each group keeps the given order. Two questions that name the same third are linked, even
    if the third is not among those given.
    """
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.setdefault(name, name)) != name:
            parents[name] = parents[parent]
            name = parent
        return name

    for question in questions:
        for other in question.refers:
            parents[root(other)] = root(question.name)
    groups = defaultdict(list)
    for question in questions if parents else ():
        if question.name in parents:
            groups[root(question.name)].append(question)
    return list(groups.values())


def slices(
    questions: Sequence[Question], most: int = SLICE_QUESTIONS, robots: int = 1
) -> list[list[Question]]:
    """Return slices of at most `most` questions and about SLICE_BYTES, unless links forbid it.

    Each of the `robots` takes in every slice, so a fleet gets smaller ones.
    """
    most = max(most // min(robots, _MOST_SHARES), 1)
    packed: list[list[Question]] = []
    room = 0.0
    for piece in _pieces(questions, most):
        share = len(piece) / _fitting(piece[0], most)
        if share > room + 1e-9:
            packed.append([])
            room = 1.0
        packed[-1] += piece
        room -= share
    return [list(questions)] if len(packed) == 1 else packed


def _pieces(questions: Sequence[Question], most: int) -> Iterator[list[Question]]:
    groups = linked_groups(questions)
    yield from groups
    linked = {question.name for group in groups for question in group}
    kinds: defaultdict[Hashable, list[Question]] = defaultdict(list)
    for q in questions:
        if q.name not in linked:
            # One request's equal terms are one object, and an id is far quicker to hash.
            trace = id(q.policy), id(q.termination), id(q.discount), id(q.lam)
            kinds[q.algorithm, q.features.key, trace].append(q)
    for alike in kinds.values():
        size = _fitting(alike[0], most)
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def _fitting(question: Question, most: int) -> int:
    """Return how many such questions make a slice: by bytes, a power of two, as blocks are."""
    features, policy = question.features, question.policy
    per_action = question.has_action_values and features.views == 1
    # A greedy policy does not say how many actions there are, and a few is near enough.
    actions = len(getattr(policy, "terms", range(4))) if per_action else 1
    fitting = SLICE_BYTES // (3 * 4 * features.size * actions)
    return min(1 << max(fitting.bit_length() - 1, 0), most)
