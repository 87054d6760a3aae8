"""Questions that refer to each other through pred() have to be handled together."""

from collections.abc import Iterable, Sequence

from horde.spec import Question


def linked_groups(questions: Sequence[Question]) -> list[list[Question]]:
    """Split questions so that no pred() leads from one group to another, keeping their order.

    Two questions that refer to the same third are linked, even if the third is not given.
    """
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.get(name, name)) != name:
            parents[name] = parents.get(parent, parent)
            name = parent
        return name

    for question in questions:
        for other in question.refers:
            parents[root(other)] = root(question.name)
    groups: dict[str, list[Question]] = {}
    for question in questions:
        groups.setdefault(root(question.name), []).append(question)
    return list(groups.values())


def linked_slices(questions: Sequence[Question], size: int) -> list[list[Question]]:
    """Cut questions into slices of about `size`, never between two that are linked."""
    if not any(question.refers for question in questions):
        return [list(questions[start : start + size]) for start in range(0, len(questions), size)]
    return [list(questions)] if len(questions) <= size else _pack(linked_groups(questions), size)


def _pack(groups: Iterable[list[Question]], size: int) -> list[list[Question]]:
    slices: list[list[Question]] = []
    for group in groups:
        if not slices or len(slices[-1]) + len(group) > size:
            slices.append([])
        slices[-1].extend(group)
    return slices
