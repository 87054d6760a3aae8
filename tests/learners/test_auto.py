"""The default, with no setting given, in worlds whose answers are known."""

from itertools import islice

import numpy as np
import pytest
from pytest import approx

from benchmarks import problems
from horde import Horde, InvalidInput
from tests.marks import slow


def wave(length, seed=0):
    """A slow swing of ±0.3 under a little noise."""
    noise = np.random.default_rng(seed).normal(0, 0.01, length)
    return 0.3 * np.sin(np.arange(length) / 17) + noise


def returns(signal, horizon):
    out = signal.copy()
    for t in reversed(range(len(signal) - 1)):
        out[t] = out[t + 1] + (signal[t + 1] - out[t + 1]) / horizon
    return out


def nexting(signal, span, horizon=10):
    question = {"name": "q", "reward": "x", "horizon": horizon, "average": True}
    horde = Horde({"rate_hz": 1, "sensors": {"x": span}, "questions": [question]})
    return horde, horde.replay([{"obs": {"x": x}} for x in signal.tolist()])[:, 0].astype(float)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.fixture(scope="module")
def cart_truth():
    return problems.cart_truth()


@pytest.mark.parametrize("prob", [slow(True), False])
def test_the_cart_knows_whether_it_crashes_if_it_brakes(cart_truth, prob):
    horde = problems.asking(problems.CART, {}, problems.BRAKING)
    chances = horde.replay([*islice(problems.cart_frames(10 + prob, prob), 5000)])[:, 0]
    assert (problems.cart_errors(horde, cart_truth) < [0.3, 0.1]).all()
    supposed = problems.answers_at(horde, [*cart_truth[0], {"gap": -50, "speed": 40}])[:, 0]
    assert 0 <= np.nanmin([*chances, *supposed]) < np.nanmax([*chances, *supposed]) <= 1

    values = horde.suppose({"gap": 2.4, "speed": 3}, "crash", actions=True)
    q = values["q"]["crash"]
    assert 0 <= q["brake"] < q["go"] <= 1
    assert q["brake"] == approx(values["predictions"]["crash"])


@pytest.mark.parametrize("prob", [slow(True), False])
@pytest.mark.parametrize("sticky", [False, slow(True)])
def test_the_corridor(sticky, prob):
    horde = problems.asking(
        problems.CORRIDOR, problems.STEPS_TO_END, {"auto": {}, "lstd": {"algorithm": "lstd"}}
    )
    problems.run(horde, problems.corridor_frames(7, sticky, prob), 10_000)
    assert problems.corridor_errors(horde).max() < 0.05


@pytest.mark.parametrize(("spokes", "frames"), [(6, 4000), slow(6, 50_000), slow(50, 50_000)])
def test_baird_s_star_with_a_reward_for_each_state(spokes, frames):
    spec, question, true = problems.paid_star(spokes)
    horde = problems.asking(spec, question, {"q": {}})
    problems.run(horde, problems.paid_star_frames(7, spokes), frames)
    assert problems.star_answers(horde, spokes)[:, 0] == approx(true, rel=0.1)


def test_a_stochastic_policy_needs_no_prob():
    """Under π the reward is 1 half the time, so the value is 5. The robot seldom earns it."""
    actions = (np.random.default_rng(0).random(4000) > 0.1).astype(int).tolist()
    question = {"policy": {"rare": 1, "common": 1}, "reward": 'action == "rare"', "discount": 0.9}
    horde = problems.asking({"rate_hz": 1, "actions": ["rare", "common"]}, question, {"q": {}})
    assert horde.feed([{"obs": {}, "action": a} for a in actions])["q"] == approx(5, rel=0.05)


def test_a_signal_far_from_zero_is_predicted_as_well():
    signal = wave(3000)
    errors = [
        rms(
            (nexting(signal + level, [level - 0.5, level + 0.5])[1] - level - returns(signal, 10))[
                1500:-60
            ]
        )
        for level in (0, 1013)
    ]
    assert errors[1] == approx(errors[0], rel=0.05)
    assert errors[0] < 0.2 * rms(signal - returns(signal, 10))


@pytest.mark.parametrize("at", [0, 1000])
def test_one_wild_reading_is_left_out(at):
    signal = wave(2500)
    spoilt = np.where(np.arange(2500) == at, 2.0**32, signal)
    (_, usual), (horde, answers) = (nexting(each, [-0.5, 0.5]) for each in (signal, spoilt))
    later, true = slice(at + 1000, at + 1300), returns(signal, 10)
    assert rms((answers - true)[later]) < 2 * rms((usual - true)[later])
    assert horde.question("q")["score"] < 0.5
    assert not at or "wildly beyond" in horde.question("q")["note"]


@pytest.mark.parametrize("scale", [10, 1000, 1e6])
def test_a_range_that_is_far_too_narrow_is_learned_past(scale):
    signal = wave(3000) * scale
    horde, answers = nexting(signal, [-0.5, 0.5])
    true = returns(signal, 10)
    assert rms((answers - true)[1500:-60]) < 0.2 * rms(signal - true)
    assert horde.question("q")["skipped"] < 15


def test_a_machine_that_comes_to_rest_is_soon_predicted_as_one():
    rng = np.random.default_rng(0)
    signal = np.r_[wave(500) + rng.normal(0, 0.1, 500), 0.2 + rng.normal(0, 1e-4, 2000)]
    true = returns(signal, 20)
    assert rms((nexting(signal, [-1, 1], 20)[1] - true)[1500:-100]) < 1.5 * true[1500:-100].std()


@pytest.mark.parametrize("span", [[-1, 1], {}])
def test_one_sensor_tells_of_another_unless_the_features_leave_it_out(span):
    leads = np.random.default_rng(0).uniform(-1, 1, 6000)
    horde = Horde({"rate_hz": 1, "sensors": {"lead": span, "lag": [-1, 1]}})
    base = {"reward": "lag", "discount": 0}
    horde.add([base | {"name": "all"}, base | {"name": "blind", "features": [{"raw": "lag"}]}])
    horde.feed([{"obs": {"lead": leads[t], "lag": leads[t - 1]}} for t in range(6000)])
    assert horde.question("all")["score"] < 0.05 < 0.9 < horde.question("blind")["score"]
    assert horde.suppose({"lead": 0.5, "lag": 0})["predictions"]["all"] == approx(0.5, abs=0.02)
    members = horde.question("all")["members"]
    assert sum(members.values()) == approx(1)
    assert members["network"] + members["linear"] > 0.99


def test_pred_reads_the_whole_blend_before_it_learns():
    signal = wave(400)
    horde, _ = nexting(signal[:1], [-0.5, 0.5])
    horde.add({"name": "echo", "reward": 'pred("q")', "discount": 0})
    horde.feed([{"obs": {"x": x}} for x in signal[1:300]])
    horde.update("q", frozen=True)
    answers, signals = horde.replay_with_signals([{"obs": {"x": x}} for x in signal[300:]])
    assert signals["reward"][:, 1] == approx(answers[:, 0], abs=1e-6)


def test_a_step_size_goes_to_the_stepwise_member_and_the_question_stays_auto(tmp_path):
    with Horde(problems.CART, data=tmp_path) as horde:
        horde.add([{"name": name, **problems.BRAKING["slide"]} for name in "ab"])
        horde.update("b", step_size=0.01)
        horde.feed(list(islice(problems.cart_frames(0), 100)))
    with Horde(problems.CART, data=tmp_path) as horde:
        assert horde.question("b")["algorithm"] == "auto"
        assert horde.question("b")["mspbe"] is not None
        assert np.abs(horde.weights("a")).sum() > 3 * np.abs(horde.weights("b")).sum() > 0


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"algorithm": "lstd", "step_size": 0.1}, "lstd solves for its weights"),
        (
            {"algorithm": "lstd", "features": [{"one_hot": {"of": "gap", "size": 5000}}]},
            "5,001 are more",
        ),
        ({"algorithm": "auto", "policy": "greedy"}, "use gq or pq"),
        ({"termination": 0}, "grow for ever"),
        ({"termination": None, "discount": 1}, "grow for ever"),
    ],
)
def test_what_cannot_be_learned_is_refused(fields, message):
    with pytest.raises(InvalidInput, match=message):
        problems.asking(problems.CART, problems.BRAKING["slide"], {"q": fields})


def test_an_episode_s_end_can_be_the_termination():
    horde = problems.asking(
        {"rate_hz": 1, "sensors": {"left": [0, 4]}},
        {"reward": 1},
        {"q": {"termination": "terminal"}},
    )
    horde.feed([{"obs": {"left": left}, "terminal": left == 0} for left in (4, 3, 2, 1, 0)] * 100)
    assert horde.suppose({"left": 3})["predictions"]["q"] == approx(3, abs=0.05)


def test_a_signal_that_is_missing_at_first_is_learned_as_well_as_any():
    question = {"name": "q", "reward": "x", "horizon": 0.5, "average": True}
    spec = {"rate_hz": 10, "sensors": {"x": [14999, 15001]}, "questions": [question]}
    frames = [{"obs": {"x": 15000 + np.sin(t / 3)}} for t in range(600)]
    scores = []
    for missing in (0, 3):
        with Horde(spec) as horde:
            horde.feed([{"obs": {}}] * missing + frames)
            scores.append(horde.question("q")["score"])
    assert scores[1] < 1.2 * scores[0] < 0.5
