"""Compile kernels, or load them from the cache, before a frame has to wait for them."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from horde.learners.local import LocalLearner
from horde.learners.protocol import BEGIN, LAND
from horde.spec import Question, load_spec
from horde.stream import sensing
from horde.stream.frames import FrameChecker

_ROBOT = {"rate_hz": 1, "sensors": {"x": [0, 1]}, "actions": {"a": [0, 1]}}

# Questions that run every kernel of one kind. An interval can be switched on at any time.
_SAMPLES: dict[str, list[dict[str, Any]]] = {
    "engine": [{"algorithm": "td", "interval": 0.9}],
    "auto": [{"interval": 0.9}, {"termination": 1}],
    "lstd": [{"algorithm": "lstd"}],
}


def warm_up(questions: Iterable[Question] | None = None) -> None:
    """Prepare the kernels that these questions need, or all."""
    kinds = {"engine", *(each.traits.learner for each in questions or ())}
    for kind in _SAMPLES if questions is None else kinds:
        _run_sample(kind)


@cache
def _run_sample(kind: str) -> None:
    sensing.warm_up()
    questions = [
        {"name": str(i), "reward": "x", "discount": 0, **fields}
        for i, fields in enumerate(_SAMPLES[kind])
    ]
    spec = load_spec(_ROBOT | {"questions": questions})
    learner = LocalLearner(spec)
    learner.add(spec.questions, 0)
    frames = [FrameChecker(spec).check({"obs": {"x": t % 3}}) for t in range(8)]
    frames[0].first = True
    learner.learn(frames)
    for phase in (BEGIN, LAND):
        learner.study(phase)
    learner.learn(frames[:1])
    learner.answer(learner.names)
    learner.suppose(learner.names, frames[:1])
    if learner.places is not None:
        learner.places.novelty_of(frames)
    learner.measures()
    learner.close()
