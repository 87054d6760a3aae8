"""The numbers that a feature list is made from, for learners that make features of their own."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from horde.expressions import terms
from horde.expressions.terms import Term
from horde.features.lists import FeatureList

MOST_CODES = 256  # A category with more values is read as one number.
SCAN, SECTORS = 16, 12  # An array with a range and so many values may be a scan.


@dataclass(frozen=True)
class Inputs:
    """In an order that does not depend on how they were listed."""

    key: str
    terms: tuple[Term, ...] = field(compare=False)
    spans: NDArray[np.float64] = field(compare=False)  # [low or high, input]; NaN for no range.

    @property
    def count(self) -> int:
        return int(self.spans.shape[1])


def inputs_of(listed: FeatureList) -> Inputs:
    return _inputs(listed.as_written, listed.unranged)


@lru_cache(maxsize=256)
def _inputs(listed: FeatureList, unranged: tuple[Term, ...] | None) -> Inputs:
    """`unranged` is an argument since equal lists may differ in it."""
    spans = dict.fromkeys(unranged or (), (np.nan, np.nan))
    for part in listed.parts:
        for axis in (axis for axis in part.axes if not axis.term.flags & terms.CHOICE):
            if part.kind == "real":
                spans.setdefault(axis.term, (np.nan, np.nan))
            elif axis.exact and axis.bins <= MOST_CODES:
                whole = terms.operation("floor", axis.term)
                for code in range(axis.bins):
                    spans[terms.operation("eq", whole, terms.constant(code))] = 0, 1
            else:
                spans[axis.term] = axis.low, axis.high
    for term, span in list(spans.items()):
        if term.op == "sensor" and term.size >= SCAN and span[0] < span[1]:
            spans |= dict.fromkeys(_nearest_by_sector(term), span)
    ordered = sorted(spans, key=lambda term: term.text)
    each = np.array([spans[term] for term in ordered], float).reshape(-1, 2)
    return Inputs(
        terms.digest("".join(f"{term.text}{spans[term]}" for term in ordered)),
        tuple(ordered),
        np.repeat(each, [term.size for term in ordered], axis=0).T.copy(),
    )


def _nearest_by_sector(scan: Term) -> list[Term]:
    """What matters in a scan is the nearest thing in each direction, which is slow to learn."""
    width = max(scan.size // SECTORS * 2 - 1, 3)
    starts = np.linspace(0, scan.size - width, SECTORS + 1).round().astype(int).tolist()
    sectors = [scan, *(terms.sliced(scan, start, width) for start in starts)]
    return [terms.reduction("min", each) for each in sectors]
