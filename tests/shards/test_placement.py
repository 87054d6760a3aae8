"""Questions are spread evenly, and those linked by pred() always end up together."""

import numpy as np
import pytest

from horde.spec import load_spec, parse_questions

pytest.importorskip("ray")

from horde.shards.placement import Placement
from horde.shards.remote import pack
from horde.shards.worker import Worker
from horde.stream.frames import FrameChecker

SPEC = load_spec({"rate_hz": 1, "sensors": {"x": [0, 1]}})


def question(name, refers=()):
    reward = " + ".join(["x", *(f'prev(pred("{other}"))' for other in refers)])
    return {"name": name, "reward": reward, "discount": 0}


def place(placement, raw):
    new = parse_questions(raw, SPEC)
    moves, arrivals = placement.plan(new)
    for move in moves:
        placement.move(move)
    placement.add(new, 0, arrivals)


def test_unlinked_questions_spread_evenly():
    placement = Placement(4)
    place(placement, [question(f"q{i}") for i in range(1000)])
    for i in range(8):
        place(placement, question(f"single{i}"))
    assert [len(names) for names in placement.held] == [252] * 4


@pytest.mark.parametrize("seed", range(10))
def test_links_never_cross_shards(seed):
    rng, placement, names = np.random.default_rng(seed), Placement(3), []
    for _ in range(12):
        batch = [f"q{len(names) + i}" for i in range(rng.integers(1, 8))]
        names += batch
        place(
            placement, [question(n, rng.choice(names, rng.choice([0, 0, 0, 1, 2]))) for n in batch]
        )
        for name, resident in placement.residents.items():
            assert {placement.home[other] for other in resident.question.refers} <= {
                placement.home[name]
            }
        assert placement.merge([np.array(held, str) for held in placement.held]).tolist() == names


def test_a_call_delivered_twice_is_learned_once():
    worker = Worker(SPEC, threads=1)
    worker.call("add", pack((parse_questions(question("q"), SPEC), 0)))
    frames = pack([FrameChecker(SPEC).check({"obs": {"x": 1}})] * 3)
    np.testing.assert_array_equal(worker.learn(0, frames)[0], worker.learn(0, frames)[0])
    assert worker.call("describe", pack((["q"],)))[0]["support"] == 2
    with pytest.raises(RuntimeError, match="expected frame 3"):
        worker.learn(6, frames)
