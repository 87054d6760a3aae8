"""Registering, choosing, sorting, changing and removing questions."""

import subprocess
import sys

import numpy as np
import pytest

from horde import Conflict, Horde, InvalidInput, OverBudget, UnknownQuestion
from tests.runtime.world import SPEC, assert_same, latecomers, stream

WARM = {"name": "warm", "reward": "light", "horizon": 2}


@pytest.fixture
def horde():
    with Horde(SPEC) as horde:
        yield horde


def many(count, tag="q"):
    return {
        **WARM,
        "name": tag + "{i}",
        "reward": "light + {i}",
        "for_each": {"i": {"count": count}},
    }


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, horde; assert not {'numpy', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_horde_without_questions_takes_frames():
    with Horde(SPEC | {"questions": []}) as horde:
        reply = horde.feed(stream(70))
        assert (reply.step, dict(reply), reply.array.shape) == (70, {}, (0,))
        assert horde.predictions(actions=True) == {
            "step": 70,
            "predictions": {},
            "q": {},
            "best": {},
            "novelty": None,
        }
        assert horde.suppose({}, actions=True)["q"] == {}
        assert horde.questions(sort="error") == {"total": 0, "questions": []}


def test_predictions_are_a_mapping_that_later_steps_leave_alone(horde):
    frames = stream(40)
    reply = horde.feed(frames[:20])
    seen = dict(reply)
    assert list(seen.values()) == reply.array.tolist()
    horde.remove("change")
    horde.feed(frames[20:])
    assert dict(reply) == seen
    assert reply.get("nobody") is None
    horde.current().array[:] = -1
    assert -1 not in horde.current().array


def test_asking_again_is_harmless_and_a_clash_adds_nothing(horde):
    assert horde.add(WARM) == {"created": ["warm"], "existing": []}
    assert horde.add([WARM | {"lambda": 0.9}]) == {"created": [], "existing": ["warm"]}
    with pytest.raises(Conflict, match="horizon is 2 there and 3 here"):
        horde.add([WARM | {"name": "other"}, WARM | {"horizon": 3}])
    with pytest.raises(UnknownQuestion):
        horde.question("other")
    with pytest.raises(UnknownQuestion, match="did you mean 'warm'"):
        horde.weights("wram")


def test_only_star_and_question_mark_are_special_in_a_pattern(horde):
    horde.add([WARM | {"name": name} for name in ("ir[0]", "ir0", "ir[0].b", "ir[0]xb")])
    assert horde.select("ir[0]").names == ("ir[0]",)
    assert horde.select("ir[?].*").names == ("ir[0].b",)
    assert horde.select(["ir?", "light@1", "absent"]).names == ("light@1", "ir0")
    assert horde.select([]).names == ()
    chosen = horde.select("ir*")
    horde.step({})
    assert horde.select("ir*") is chosen
    horde.remove("ir0")
    horde.add([WARM | {"name": name} for name in ("other", "ir1", "ir0")])
    chosen = horde.select("ir*")
    assert chosen.names == ("ir[0]", "ir[0].b", "ir[0]xb", "ir1", "ir0")
    assert tuple(horde.current().names[i] for i in chosen.positions) == chosen.names


@pytest.mark.parametrize("field", ["error", "surprise", "support", "prediction", "name"])
@pytest.mark.parametrize("sign", ["", "-"])
def test_pages_are_sorted_with_nulls_last(horde, field, sign):
    horde.feed(stream(300))
    horde.add(WARM)
    values = [question[field] for question in horde.questions()["questions"]]
    expected = sorted((value for value in values if value is not None), reverse=bool(sign))
    expected += [None] * values.count(None)
    pages = [horde.questions(limit=4, offset=offset, sort=sign + field) for offset in (0, 4, 8)]
    assert [question[field] for page in pages for question in page["questions"]] == expected
    assert pages[0]["total"] == 10


@pytest.mark.parametrize(
    "options", [{"sort": "eror"}, {"limit": -1}, {"offset": 0.5}, {"match": 3}]
)
def test_a_bad_listing_names_its_field(horde, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        horde.questions(**options)


def test_a_question_stays_while_another_refers_to_it(horde):
    with pytest.raises(Conflict, match="'echo'"):
        horde.remove("light@1")
    horde.add([WARM | {"name": a, "reward": f'prev(pred("{b}"))'} for a, b in ("ab", "ba")])
    with pytest.raises(Conflict):
        horde.remove("a")
    horde.remove(["a", "b", "echo"])
    horde.remove("light@1")
    assert horde.status()["questions"] == 7


def test_freezing_restarting_and_a_refused_change(horde):
    frames = stream(60)
    horde.update("smooth", step_size=0.1)  # That gives it a `td` member, which has weights.
    horde.feed(frames[:30])
    with pytest.raises(InvalidInput, match="step_size"):
        horde.update("smooth", restart=True, step_size=-1)
    with pytest.raises(InvalidInput, match="frozen"):
        horde.update("smooth", frozen="yes")
    learned = horde.weights("smooth")
    assert learned.any()
    assert horde.update("smooth", frozen=True, alpha=0.01)["status"] == "frozen"
    horde.feed(frames[30:])
    np.testing.assert_allclose(horde.weights("smooth"), learned, atol=1e-6)
    changed = horde.update("smooth", frozen=False, restart=True)
    assert (changed["status"], changed["support"], changed["alpha"]) == ("learning", 0, 0.01)
    assert not horde.weights("smooth").any()


def test_the_budget_refuses_with_both_figures_and_frees_again():
    with Horde(SPEC, memory=30_000_000) as horde:
        horde.add(many(700))
        before = horde.status()["memory"]
        assert before["used"] <= before["budget"]
        with pytest.raises(OverBudget, match=r"700 questions need [\d.]+ MB.*budget of 30.00 MB"):
            horde.add(many(700, "r"))
        assert horde.status()["memory"] == before
        horde.remove(horde.select("q*").names)
        assert len(horde.add(many(700, "r"))["created"]) == 700


def test_a_gradual_add_is_unseen_until_its_end_and_disturbs_nobody(horde):
    twin, frames = Horde(SPEC), iter(stream(100))
    known = horde.current().names
    batch = horde.prepare([many(20), *latecomers("x")])
    for outcome in horde.add_gradually(batch, size=3):
        if outcome is None:
            frame = next(frames)
            np.testing.assert_allclose(horde.step(**frame).array, twin.step(**frame).array, 1e-5)
            assert horde.summary()["learning"] == len(known)
            with pytest.raises(Conflict, match="being added"):
                horde.remove("smooth")
    assert horde.current().names == (*known, *outcome["created"])
    assert_same(horde, twin, names=known)
    reply = horde.feed(list(frames))
    assert [horde.question(name)["prediction"] for name in reply] == reply.array.tolist()


def test_an_abandoned_add_leaves_nothing_behind(tmp_path):
    with Horde(SPEC, data=tmp_path) as horde:
        job = horde.add_gradually(horde.prepare(many(8)), size=2)
        for _ in range(6):  # Past the checks, and two slices in.
            assert next(job) is None
        horde.feed(stream(10))
        horde.checkpoint()
        job.close()
        assert horde.add(many(2))["created"] == ["q0", "q1"]
        horde.feed(stream(20)[10:])
        expected = dict(horde.current())
    with Horde(SPEC, data=tmp_path) as horde:
        assert dict(horde.current()) == pytest.approx(expected)


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"memory": "2GB"}, {"shards": 2}, {"checkpoint_every": 0}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        Horde(SPEC, **options)


def test_what_needs_a_folder_says_so_and_a_closed_horde_refuses(horde):
    with pytest.raises(InvalidInput, match="data=FOLDER"):
        horde.add(WARM, backfill=True)
    with pytest.raises(Conflict, match="data=FOLDER"):
        horde.checkpoint()
    horde.close()
    with pytest.raises(Conflict, match="closed"):
        horde.step({})
