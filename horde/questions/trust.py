"""Whether to believe an answer, in one sentence. The pages and the terminal all ask here."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.learners.ledger import notes
from horde.learners.ledger.notes import MOSTLY_IMAGINED, PARTLY_IMAGINED
from horde.stream.interleaving import IN_TURN

CLEAR_GAIN = 0.95  # A score from this up to 1 is too near the trivial guess to count.

# No measure tells these, but the note does.
_REASONS = {
    IN_TURN: "its frames seem to be those of several machines, mixed up",
    notes.FIXED_COMMAND: "the robot has never varied its commands to see what others do",
    notes.NEVER_ENDED: "the end that it waits for has never come",
    notes.HALVES_DISAGREE: "two halves of the robot's memory disagree about it",
    notes.EXTRAPOLATED: "the robot has hardly ever done what it asks about",
}


class Trust(NamedTuple):
    kind: Literal["checked", "weak", "imagined", "unchecked", "guess", "diverged"]
    sentence: str


def why_a_guess(state: Mapping[str, Any]) -> str | None:
    """Return why an answer is only a guess, or None. `state` is as `Horde.question` gives it."""
    if state["status"] in ("backfilling", "diverged"):
        return None
    imagined, note = state["imagined"], state["note"] or ""
    if imagined is not None and imagined >= MOSTLY_IMAGINED:
        return f"{imagined:.0%} of it rests on what the robot has never seen or done"
    if noted := [reason for words, reason in _REASONS.items() if words in note]:
        return noted[0]
    if imagined is None and state["policy"] is not None and state["support"] == 0:
        return "the robot has never done what it asks about"
    return None


def guesses(
    imagined: NDArray[Any], support: NDArray[Any], unended: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """As `why_a_guess` for all questions at once, as far as their measures tell without a note."""
    found: NDArray[np.bool_] = (imagined >= MOSTLY_IMAGINED) | unended | (support == 0)
    return found


def trust(state: Mapping[str, Any]) -> Trust:
    if state["status"] == "diverged":
        return Trust("diverged", "Do not believe it: the answer ran away.")
    if state["status"] == "backfilling":
        return Trust("unchecked", "Not yet checked: it is still learning from the past.")
    if reason := why_a_guess(state):
        verdict = "It has no answer" if state["prediction"] is None else "Only a guess"
        return Trust("guess", f"{verdict}: {reason}.")
    score, imagined = state["score"], state["imagined"]
    if score is not None and score >= CLEAR_GAIN:
        how = "no" if score >= 1 else "hardly"
        return Trust(
            "weak", f"Checked against what happened, and {how} better than {rival(state)}."
        )
    if imagined is not None and imagined >= PARTLY_IMAGINED:
        return Trust(
            "imagined",
            f"Believe it with care: {imagined:.0%} of it rests on imagination, where the robot "
            "has not been or has not acted so.",
        )
    if score is not None:
        gain = f"{gain_of(score)}% less error than {rival(state)}"
        return Trust("checked", f"Checked against what happened: it has {gain}.")
    if state["error"] is not None:
        perfect = f"so far, {rival(state)} has been a perfect answer"
        return Trust("unchecked", f"Not yet put to the test: {perfect}.")
    if imagined is not None:
        basis = "it rests on what the robot really did, but is too seldom seen whole to be checked"
        return Trust("unchecked", f"Believe it as an estimate: {basis}.")
    return Trust("unchecked", "Not yet checked: too little of what it predicts has been seen.")


def rival(state: Mapping[str, Any]) -> str:
    """Name the better of the two trivial guesses."""
    stays, constant = state["hold_error"], state["baseline_error"]
    return "“it stays as it is”" if stays is not None and stays < constant else "a constant"


def gain_of(score: float) -> int:
    """Return by how many percent a score under 1 is so, which is never rounded to 0 or 100."""
    return min(max(round(100 * (1 - score)), 1), 99)
