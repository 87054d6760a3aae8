"""A replay's questions arranged by signal and horizon, with a verdict on each signal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from horde.algorithms.least_squares import AUTO
from horde.logs.replay import Replay
from horde.logs.scores import Answer, has_signal
from horde.questions.trust import CLEAR_GAIN, gain_of, rival, why_a_guess

MAX_HORIZONS = 8
_GRADES = ((0.6, "Predicted well"), (0.9, "Predicted"), (CLEAR_GAIN, "Barely predicted"))


class Verdict(NamedTuple):
    grade: str
    reason: str  # How far ahead and how well, or why not.
    best: float | None  # The lowest score at any horizon.
    is_predicted: bool = False


@dataclass(frozen=True)
class Signal:
    name: str
    detail: str  # What sets it apart from other rows about the same signal.
    answers: dict[float, Answer]  # By horizon in seconds, the shortest first.

    @property
    def is_what_if(self) -> bool:
        return any(answer.fields["policy"] is not None for answer in self.answers.values())

    def verdict(self, late: bool) -> Verdict:
        """Judge by the whole recording, or by its second half."""
        reasons = [why_a_guess(answer.fields) for answer in self.answers.values()]
        if all(reasons):
            return Verdict("Only a guess", str(reasons[0]), None)
        scores = {h: answer.late if late else answer.whole for h, answer in self.answers.items()}
        ratios = {h: score.ratio for h, score in scores.items() if score.ratio is not None}
        if not ratios:
            shortest = min(h for h in scores if not self.answers[h].is_a_guess)
            return Verdict("No verdict", self.answers[shortest].remark(scores[shortest]), None)
        horizon = min(ratios, key=ratios.__getitem__)
        best = ratios[horizon]
        if best >= CLEAR_GAIN:
            how = "as well or better" if best >= 1 else f"as well, to within {gain_of(best)}%"
            reason = f"{rival(scores[horizon].measures())} did {how}"
            later = (answer.late.ratio for answer in self.answers.values())
            if not late and any(ratio is not None and ratio < CLEAR_GAIN for ratio in later):
                reason += ", except in the second half"
            return Verdict("Not predicted", reason, best)
        limit, grade = next(pair for pair in _GRADES if best < pair[0])
        good, learned = ([h for h in ratios if ratios[h] < most] for most in (limit, CLEAR_GAIN))
        gain = gain_of(best)
        reason = f"{_reach(good, list(scores))} ahead, with {gain}% less error at {horizon:g} s"
        if learned[-1] > good[-1]:
            further = [[h for h in some if h > good[-1]] for some in (learned, scores)]
            reason += f"; less well {_reach(*further)}"
        return Verdict(grade, reason, best, is_predicted=True)


def _reach(reached: list[float], asked: list[float]) -> str:
    if reached == asked[: len(reached)]:
        return f"up to {reached[-1]:g} s"
    return " and ".join(f"{horizon:g} s" for horizon in reached)


def by_signal(replay: Replay) -> list[Signal]:
    """Group the questions about one signal, at the horizons that are asked most often."""
    asked = [
        (float(f"{1 / (1 - answer.fields['discount']) / replay.rate_hz:.3g}"), answer)
        for answer in replay.answers
        if has_signal(answer.fields)
    ]
    common = dict(Counter(horizon for horizon, _ in asked).most_common(MAX_HORIZONS))
    placed = sorted((pair for pair in asked if pair[0] in common), key=lambda pair: pair[0])
    settings = [
        key for key in ("features", "lambda") if len({str(a.fields[key]) for _, a in placed}) > 1
    ]
    rows: dict[tuple[str, str, int], Signal] = {}
    repeats: Counter[tuple[str, str, float]] = Counter()
    for horizon, answer in placed:
        name, detail = str(answer.fields["reward"]), _detail(answer.fields, settings)
        row = rows.setdefault(
            (name, detail, repeats[name, detail, horizon]), Signal(name, detail, {})
        )
        row.answers[horizon] = answer
        repeats[name, detail, horizon] += 1
    return list(rows.values())


def _detail(fields: dict[str, Any], settings: Sequence[str]) -> str:
    policy = fields["policy"]
    if isinstance(policy, dict):
        policy = ", ".join(f"{key}: {value}" for key, value in policy.items())
    parts = [] if policy is None else [f"if {policy}"]
    parts += [fields["algorithm"]] if fields["algorithm"] != AUTO.name else []
    parts += [f"{key} {str(fields[key])[:60]}" for key in settings]
    return ", ".join(parts)
