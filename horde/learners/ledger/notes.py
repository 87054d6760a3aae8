"""A question's measures as users read them, with a note on whatever limits its answer."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from horde.algorithms import named
from horde.learners.ledger import layout
from horde.learners.ledger.checks import LEAST_COVERAGE
from horde.learners.protocol import COUNTS, ESTIMATES, STATUSES, Arrays
from horde.spec import Question

SHOWN = tuple(dict.fromkeys(("prediction", "updates", *COUNTS, *ESTIMATES)))

_LONG_WITHOUT_END = 500
_SELDOM = 0.02
_WITHOUT_PROB = named(lambda each: each.equation and each.policy != "never" and not each.needs_prob)
_FAULTS = {
    layout.REWARD + 1: "the reward was missing, not finite, beyond ±1e15 or, for `auto`, "
    "of a sensor wildly beyond its range",
    layout.TERMINATION + 1: "the termination was missing or outside [0, 1]",
    layout.OUTCOME + 1: "the outcome was missing, not finite or beyond ±1e15",
    layout.FADE + 1: "the discount was missing or outside [0, 1]",
    layout.LAMBDA + 1: "lambda was missing or outside [0, 1]",
    layout.POLICY + 1: "the policy's weights were missing, negative or all zero",
    layout.NO_ACTION: "the frame had no `action`",
    layout.NO_PROB: "the frame had no `prob`, which this algorithm needs: send it, "
    f"or use {_WITHOUT_PROB}",
    layout.TINY_PROB: "`prob` was over 1,000 times smaller than the policy's; "
    f"{_WITHOUT_PROB} can do without it",
}
_ENDLESS = (
    "It has not terminated for {:,.0f} transitions, so the answer may grow without end; "
    "a `horizon` would bound it."
)
# An answer is partly imagined from the first share on, and a guess from the second.
PARTLY_IMAGINED, MOSTLY_IMAGINED = 0.1, 0.5
# A note with any of these words marks a guess, here and for `questions.trust`.
NEVER_ENDED = "It has never terminated under its policy, so the answer is only a guess."
HALVES_DISAGREE = "A guess: two halves of the memory disagree about it."
EXTRAPOLATED = "so the answer is mostly extrapolated."
FIXED_COMMAND = "is a fixed function of its state"
_FLAT = 0.1  # An answer ignores the sensors if it varies by less than this share of its error.
_STATUS_NOTES = {
    "cautious": "The answer grew past any possible return, so it now learns slowly and safely.",
    "diverged": "The answer ran away. Lower its step size, or change its features or algorithm, "
    "and restart it.",
}


def describe(questions: Iterable[Question], measures: Arrays) -> list[dict[str, Any]]:
    """Return each one's `status`, `note` and measures, with None where there is no value."""
    described = []
    rows = zip(*(column.tolist() for column in measures.values()), strict=True)
    for question, row in zip(questions, rows, strict=True):
        own = dict(zip(measures, row, strict=True))
        note = " ".join((*_notes(question, own), *_note_on_algorithm(question))) or None
        values = {name: own[name] if math.isfinite(own[name]) else None for name in SHOWN}
        described.append({"status": STATUSES[int(own["status"])], "note": note, **values})
    return described


def _notes(question: Question, measures: Mapping[str, float]) -> Iterator[str]:
    if (status := STATUSES[int(measures["status"])]) in _STATUS_NOTES:
        yield _STATUS_NOTES[status]
    if skipped := measures["skipped"]:
        fault = _FAULTS[int(measures["skip_reason"])]
        yield f"Skipped {skipped:,} transition{'s' * (skipped > 1)}, last because {fault}."
    if measures.get("studied") and not (question.policy is None and question.steady):
        yield from _notes_of_study(question, measures)
    elif measures["support"] == 0 and not measures.get("studied"):
        if not measures["updates"]:
            yield "No support: nothing has been learned from yet."
        elif question.steering:
            yield "No support: the robot has not yet come near the policy's action."
        else:
            yield "No support: the robot has not yet tried every action that the policy uses."
    elif question.steering and measures["support"] < _SELDOM * measures["updates"]:
        yield (
            "Little support: the robot came near the policy's action in only "
            f"{measures['support']:,} of {measures['updates']:,} transitions, {EXTRAPOLATED}"
        )
    elif measures["terminations"] == 0 and question.termination.constant != 0:
        yield NEVER_ENDED
    elif _is_endless(measures):
        yield _ENDLESS.format(measures["endless"])
    elif measures["coverage"] < LEAST_COVERAGE:
        if question.policy is not None:
            yield (
                "The error is unknown: the robot seldom follows the policy to the end of a return."
                if measures["coverage"]
                else "The error is unknown: no recent return was seen under the policy "
                "(a stochastic policy also needs `prob`)."
            )
        elif measures["updates"] > _LONG_WITHOUT_END:
            yield "The error is unknown: most returns are cut short by resets, or have yet to end."
    elif measures["doubtful"]:
        yield (
            "The error is unknown: returns are cut short where the answer is far from any trivial "
            "guess, and nothing checks it there."
        )


def _note_on_algorithm(question: Question) -> Iterator[str]:
    if fields := question.instead_of_auto:
        given = " and ".join(f"`{field}`" for field in fields)
        yield (
            f"It learns by `{question.algorithm}`, not `auto`, because it gives {given}. "
            "Name its `algorithm` to choose: `auto` is usually more accurate."
        )


def _is_endless(measures: Mapping[str, float]) -> bool:
    return measures["endless"] > max(_LONG_WITHOUT_END, 10 * measures["longest"])


def _notes_of_study(question: Question, measures: Mapping[str, float]) -> Iterator[str]:
    """Say whether a what-if was checked, is imagined or is a guess, and what would help."""
    imagined, variation = measures["imagined"], measures["variation"]
    remedy = "Let the robot follow the policy for a few moments now and then, where that is safe."
    if not measures["ended"] and question.termination.constant != 0:
        yield f"{NEVER_ENDED} {remedy}"
    elif question.discount.constant == 1 and _is_endless(measures):
        yield _ENDLESS.format(measures["endless"])
    elif imagined >= MOSTLY_IMAGINED:
        yield (
            f"A guess: {imagined:.0%} of its return lies where the robot has not been, or has not "
            f"acted so, and rests on a model of the world. {remedy}"
        )
    elif measures["unknown"] > variation > _FLAT * measures["doubt"]:
        yield f"{HALVES_DISAGREE} It needs more frames."
    elif imagined >= PARTLY_IMAGINED:
        yield (
            f"Partly imagined: {imagined:.0%} of its return lies where the robot has not been, or "
            f"has not acted so. {remedy}"
        )
    elif imagined != imagined:
        yield "Not yet checked: a study has still to find where the policy would lead."
    elif measures["coverage"] < LEAST_COVERAGE:
        yield (
            "Pieced together from what the robot has really done. It seldom sees a whole return, "
            "so there is an `estimated_error` and no `score`."
        )
    if variation < _FLAT * measures["doubt"]:
        yield (
            "The answer ignores the sensors: it is much the same in every state. It needs more "
            "frames, or a sensor that shows what decides it."
        )
