"""Questions about continuous actions, against known answers and the plain float64 update."""

from itertools import islice, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.problems import (
    EASING,
    HOMING,
    PUCK,
    THROTTLE_CART,
    asking,
    cart_errors,
    cart_truth,
    easing_push,
    homing_value,
    puck_frames,
    run,
    throttle_cart_frames,
)
from horde.spec.steering import NEAR
from tests.learners.textbook import Step, Textbook
from tests.marks import slow

PLACES = [{"x": x, "y": y} for x in (-1, 0, 0.7) for y in (-0.8, 0.5)]


@pytest.mark.parametrize("seed", [0, slow(1)])
def test_a_cart_learns_what_easing_off_would_do_with_no_setting(seed):
    horde = asking(THROTTLE_CART, {}, EASING)
    crash = horde.replay(list(islice(throttle_cart_frames(seed), 10_000)))[:, 0]
    assert np.all(cart_errors(horde, cart_truth(push=easing_push)) <= [0.3, 0.1])
    assert 0 <= np.nanmin(crash) <= np.nanmax(crash) <= 1


@pytest.fixture(scope="module")
def puck():
    written = ["bias", {"raw": ["x", "y", "x * x", "choice.east", "choice.north"]}]
    written += [{"raw": ["choice.east ** 2", "choice.east * x"]}]
    variants = {
        "auto": {},
        "lstd": {"algorithm": "lstd", "features": written},
        "gq": {"algorithm": "gq", "features": written, "step_size": 0.2, "lambda": 0},
    }
    horde = asking(PUCK, HOMING, variants)
    run(horde, puck_frames(0), 8000)
    return horde


@pytest.mark.parametrize("first", [None, (0.8, -0.5)])
@pytest.mark.parametrize(("name", "allowed"), [("auto", 0.02), ("lstd", 0.02), ("gq", 0.3)])
def test_a_feedback_policy_with_two_parts_gets_its_exact_value(puck, name, allowed, first):
    action = first and dict(zip(PUCK["actions"], first, strict=True))
    exact = [homing_value(**place, first=first) for place in PLACES]
    assert_allclose(puck.suppose(PLACES, action=action)["predictions"][name], exact, atol=allowed)


def test_a_batch_gives_what_its_candidates_give_one_by_one_and_leaves_no_trace(puck):
    before = puck.predictions()
    actions = [{"east": e, "north": -e / 2} for e in np.linspace(-1, 1, 300)]
    for obs, action in ((PLACES[0], actions), (PLACES * 50, actions), (PLACES * 50, actions[7])):
        together = puck.suppose(obs, action=action)["predictions"]
        for i in (0, 63, 64, 299):
            one = [each[i] if isinstance(each, list) else each for each in (obs, action)]
            alone = puck.suppose(one[0], action=one[1])["predictions"]
            assert {name: row[i] for name, row in together.items()} == pytest.approx(alone)
    assert puck.predictions() == before


def test_the_policys_own_action_is_worth_the_answer(puck):
    own = puck.suppose({"x": 1, "y": 0}, action={"east": -0.5, "north": 0.2})["predictions"]
    assert own == pytest.approx(puck.suppose({"x": 1, "y": 0})["predictions"], abs=0.01)


@pytest.mark.parametrize("lam", [0, 0.8])
def test_gq_is_the_plain_update_with_nearness_in_place_of_the_policy(lam):
    features = ["bias", {"raw": ["x", "y", "choice.east", "choice.north * y"]}]
    fields = {"features": features, "alpha": 0.02, "lambda": lam, "aux_ratio": 0.5}
    fields |= {"aux_decay": 0, "trace_limit": None}
    horde = asking(PUCK, HOMING, {"q": fields})
    frames = list(islice(puck_frames(1), 400))
    answers = [horde.step(**frame)["q"] for frame in frames]

    def phi(obs, east, north):
        return np.array([1, obs["x"], obs["y"], east, north * obs["y"]])

    def steered(obs):
        return phi(obs, -0.5 * obs["x"], 0.2)

    book, expected, kept = Textbook("gq", 5, 0.02, 0.5), [0], 0
    for before, frame in pairwise(frames):
        was, now, (east, north) = before["obs"], frame["obs"], frame["action"].values()
        apart = np.mean([(east + 0.5 * was["x"]) ** 2, (north - 0.2) ** 2]) / 2**2
        near, reward = max(0, 1 - apart / NEAR**2), now["x"] + 2 * now["y"] - east**2
        book.learn(
            Step(phi(was, east, north), steered(was), steered(now), reward, 0.8, lam, near, None)
        )
        expected.append(book.theta @ steered(now))
        kept += near > 0
    assert horde.question("q")["support"] == kept > 20
    assert_allclose(horde.weights("q")[:5], book.theta, atol=1e-4)
    assert_allclose(answers, expected, atol=1e-4)


def test_single_frames_equal_a_batch():
    frames = list(islice(throttle_cart_frames(2), 300))
    variants = EASING | {a: EASING["slide"] | {"algorithm": a} for a in ("gq", "lstd")}
    stepped, replayed = (asking(THROTTLE_CART, {}, variants) for _ in range(2))
    rows = [stepped.step(**frame).array for frame in frames]
    assert_array_equal(replayed.replay(frames), rows)


def after_driving(driver, policy):
    horde = asking(THROTTLE_CART, EASING["slide"], {"q": {"policy": {"push": policy}}})
    run(horde, throttle_cart_frames(0, driver), 1500)
    return horde.question("q"), horde.summary()["unsupported"]


def test_an_action_that_the_robot_never_came_near_has_no_support():
    rng = np.random.default_rng(0)
    state, unsupported = after_driving(lambda speed: rng.uniform(-3, -1.5), 1)
    assert (state["support"], state["prediction"], unsupported) == (0, None, 1)
    assert "not yet come near" in state["note"]


@pytest.mark.parametrize(
    "driver", [lambda speed: 0.5 - speed, lambda speed: 1 - 4 * np.tanh(speed / 2)]
)
def test_a_fixed_controller_supports_no_policy_that_it_merely_crosses(driver):
    state, unsupported = after_driving(driver, "-1 - 0.4 * speed")
    assert (state["support"], unsupported) == (0, 1)
    assert "'push' is a fixed function of its state" in state["note"]


def test_a_fixed_controller_supports_itself_and_a_noisy_one_its_neighbours():
    rng = np.random.default_rng(0)
    for driver in (easing_push, lambda speed: 0.5 - speed + rng.normal(0, 0.7)):
        state, unsupported = after_driving(driver, "-1 - 0.4 * speed")
        assert "fixed" not in (state["note"] or "")
        assert unsupported == 0
        assert state["support"] > 400
