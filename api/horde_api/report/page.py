"""The page that `horde replay --report` writes."""

from collections.abc import Sequence
from typing import Any

from horde.learners.protocol import BOUNDS
from horde.logs.replay import Replay
from horde.logs.returns import Curves
from horde.logs.scores import Answer, Score, has_signal
from horde_api.report.figures import amount, times
from horde_api.report.signals import Signal, by_signal
from horde_api.report.single_file import Series, single_file

_SHOWN_FIELDS = (
    *("name", "policy", "reward", "termination", "outcome", "discount", "horizon", "average"),
    *("interval", "note", "members", "prediction"),
)


def report_page(replay: Replay, recordings: Sequence[str]) -> str:
    assert replay.curves is not None
    series, signals = Series(), by_signal(replay)
    horizons = sorted({horizon for signal in signals for horizon in signal.answers})
    data = {
        "frames": replay.frames,
        "rate": replay.rate_hz,
        "spacing": replay.curves.stride / replay.rate_hz,
        "continuous": replay.is_continuous,
        "notes": replay.notes,
        "robots": _robots(replay.curves),
        "novelty": series.add(replay.curves.novelty),
        "horizons": horizons,
        "signals": [_signal(signal, horizons) for signal in signals],
        "questions": [
            _question(answer, replay.curves.of(answer.column), series) for answer in replay.answers
        ],
    }
    return single_file("replay", recordings, data, series)


def _robots(curves: Curves) -> list[dict[str, Any]]:
    """Return each one's first and last point, and by how many points its start leads the first."""
    robots, start = [], 0
    for name, frames in curves.robots.items():
        first, last = -(-start // curves.stride), (start + frames - 1) // curves.stride
        lead = first - start / curves.stride
        robots.append({"name": name, "first": first, "last": last, "lead": lead})
        start += frames
    return robots


def _signal(signal: Signal, horizons: Sequence[float]) -> dict[str, Any]:
    return {
        "name": signal.name,
        "detail": signal.detail,
        "whatIf": signal.is_what_if,
        "questions": [signal.answers[h].column if h in signal.answers else None for h in horizons],
        "whole": signal.verdict(late=False)._asdict(),
        "late": signal.verdict(late=True)._asdict(),
    }


def _question(answer: Answer, curves: dict[str, Any], series: Series) -> dict[str, Any]:
    fields = answer.fields
    is_average = has_signal(fields) and fields["average"]
    if not is_average:
        del curves["signal"]  # It would not be in the return's units.
    if is_average or fields["policy"] is None:
        del curves["reward"]  # It is there for what-ifs, whose returns are seldom seen.
    if fields["interval"] is None:
        curves = {name: values for name, values in curves.items() if name not in BOUNDS}
    return {
        **{key: answer.fields.get(key) for key in _SHOWN_FIELDS},
        "whole": _score(answer, answer.whole),
        "late": _score(answer, answer.late),
        "lines": {name: series.add(values) for name, values in curves.items()},
    }


def _score(answer: Answer, score: Score) -> dict[str, Any]:
    return {
        "ratio": score.ratio,
        "score": times(score.ratio),
        "error": amount(score.error),
        "constant": amount(score.constant),
        "stays": amount(score.stays),
        "frames": f"{score.frames:,}",
        "remark": answer.remark(score),
        "trust": answer.trust(score)._asdict(),
    }
