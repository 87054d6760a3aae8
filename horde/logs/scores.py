"""How well each question of a replay was answered."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from horde.questions.trust import Trust, trust, why_a_guess

MIN_FRAMES = 20
MIN_SPANS = 6  # About three horizons. Over less, a return has had no time to vary.
_ROUNDING = 2e-6  # Of float32 rewards and discounts, relative to the return.


@dataclass(frozen=True, slots=True)
class Score:
    """Root mean square errors against the returns of `frames` frames. None where not known."""

    frames: int
    error: float | None
    constant: float | None  # Of the best constant guess, chosen in hindsight.
    stays: float | None  # Of "the signal stays as it is".
    caveat: str | None = None  # Why these errors do not speak for the recording; see `evidence`.

    @classmethod
    def of(cls, results: Mapping[str, float], has_signal: bool) -> "Score":
        frames = int(results["frames"])
        if (
            frames < MIN_FRAMES
            or results["spans"] < MIN_SPANS
            or not math.isfinite(results["error"])
        ):
            return cls(frames, None, None, None)
        floor = _ROUNDING * abs(results["mean"])
        constant, stays = (
            0.0 if results[k] <= floor else results[k] for k in ("constant", "stays")
        )
        is_known = has_signal and math.isfinite(stays)
        return cls(frames, results["error"], constant, stays if is_known else None)

    @classmethod
    def recent(cls, fields: Mapping[str, Any]) -> "Score":
        """Return a question's own measures, which cover its last thousand frames or so."""
        return cls(
            fields["support"], fields["error"], fields["baseline_error"], fields["hold_error"]
        )

    @property
    def ratio(self) -> float | None:
        """The error over the better guess's: under 1, it beats both. None if a guess is perfect."""
        if self.error is None or not self.constant or self.stays == 0 or self.caveat:
            return None
        return self.error / min(self.constant, self.stays or math.inf)

    def measures(self) -> dict[str, float | None]:
        """Return it under the names that a question's state has for such figures."""
        error = None if self.caveat else self.error
        guesses = {"baseline_error": self.constant, "hold_error": self.stays}
        return {"score": self.ratio, "error": error, **guesses}

    @property
    def learned(self) -> bool:
        return self.ratio is not None and self.ratio < 1


@dataclass(frozen=True, slots=True)
class Answer:
    """One question at the end of a replay."""

    column: int
    fields: dict[str, Any]  # As `Horde.question` gives them.
    whole: Score
    late: Score  # Of the second half: without the start, when little has been learned.
    is_recent: bool = False  # Both are `Score.recent`, since no return was seen whole.

    def __post_init__(self) -> None:
        """A guess keeps no errors. They are of the corner that was seen, and would reassure."""
        for period in ("whole", "late") if self.is_a_guess else ():
            object.__setattr__(self, period, Score(getattr(self, period).frames, None, None, None))

    @property
    def name(self) -> str:
        return str(self.fields["name"])

    @property
    def is_a_guess(self) -> bool:
        return why_a_guess(self.fields) is not None

    def trust(self, score: Score) -> Trust:
        """Say whether to believe it, judging by `whole` or `late`."""
        return trust(self.fields | score.measures())

    def remark(self, score: Score) -> str:
        """Say what went wrong, or why `whole` or `late` has no ratio."""
        status = self.fields["status"]
        if status == "diverged":
            return "diverged"
        kind = self.trust(score).kind
        guess = "only a guess" + ", with no support" * (self.fields["support"] == 0)
        lack = guess if kind == "guess" else self._lack(score)
        remarks = status * (status != "learning"), "partly imagined" * (kind == "imagined"), lack
        return "; ".join(filter(None, remarks))

    def _lack(self, score: Score) -> str:
        if score.error is None:
            if self.fields["skipped"] > self.fields["support"]:
                return "mostly skipped"
            cause = "policy seldom followed" if self.fields["policy"] else "too few returns seen"
            estimate = self.fields["estimated_error"]
            return cause if estimate is None else f"{cause}; estimated error {estimate:.3g}"
        if score.caveat:
            return score.caveat
        if not score.constant:
            return "return never varied"
        if score.stays == 0:
            return "stayed exactly as it was"
        return "by its recent returns, in part" if self.is_recent else ""


def has_signal(fields: Mapping[str, Any]) -> bool:
    """Tell whether a question is a discounted sum of one signal, which could stay as it is."""
    discount = fields["discount"]
    return not fields["termination"] and isinstance(discount, int | float) and discount < 1


def ranked(answers: list[Answer]) -> list[Answer]:
    """Return those that can be compared with the guesses, the best first."""
    comparable = [answer for answer in answers if answer.whole.ratio is not None]
    return sorted(comparable, key=lambda answer: answer.whole.ratio or 0.0)
