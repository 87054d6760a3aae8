"""The blend's shares, against a plain version that keeps every return."""

import numpy as np
import pytest
from pytest import approx

from horde import Horde
from horde.learners.blend import weighing


def plain_shares(guesses, rewards, gammas, followed, learning, network, is_what_if):
    """`guesses` is [frame, guess], and the others are of the transition into each frame."""
    count = guesses.shape[1]
    weights, discounts, returns = np.zeros((3, len(guesses)))  # Of each past frame.
    losses, age, seen, surprises, steps, ends = np.ones(count), 0, 0, 0, 0, 0
    references, shares, recent, moves, moved = [], [], 0, 0, 0

    def share_out(values):
        own = np.where(np.isnan(values), 0, (losses[~np.isnan(values)].min() / losses) ** 6)
        return own / own.sum()

    for t, values in enumerate(guesses):
        trusted = is_what_if and not np.isnan(values[network])
        references.append(values[network] if trusted else share_out(values) @ np.nan_to_num(values))
        f = followed[t]
        d = rewards[t] + gammas[t] * references[t] - references[t - 1] if f else 0
        age += f
        horizon = steps / max(ends, 1e-30)
        memory = min(max(weighing.MEMORY_STEPS, weighing.MEMORY_HORIZONS * horizon), age / 2 + 20)
        still = weighing.STILL * moves / max(moved, 1)
        stir = (recent / still) ** 4 if is_what_if and recent < still else 1
        surprises += f * stir * (d * d - weighing.LEAST_FADING * surprises)
        fading = min(weighing.FADING * d * d / max(surprises, 1e-30), 0.1) + weighing.LEAST_FADING
        kept = 1 - f * (stir * fading if is_what_if else 1 / memory)
        weights, discounts = kept * weights, f * discounts
        if f:
            weights[t - 1], discounts[t - 1], returns[t - 1] = stir, 1, references[t - 1]
        returns += discounts * d
        seen += weights @ discounts * (1 - gammas[t])
        discounts *= gammas[t]
        steps, ends = kept * steps + f, kept * ends + f * (1 - gammas[t])

        said = np.where(np.isnan(guesses[: t + 1]), np.c_[references], guesses[: t + 1])
        if learning[t]:
            move, forgetting = (
                np.abs(said[t] - said[t - 1]).sum(),
                1 - stir / weighing.USUAL_MOVES,
            )
            recent += weighing.RECENT_RATE * (move - recent)
            weight = max(stir, weighing.LEAST_STIR)
            moves, moved = forgetting * moves + weight * move, forgetting * moved + weight
        squares = weights[: t + 1] @ (returns[: t + 1, None] - said) ** 2
        handicap = 1 + weighing.FIRST_FRAMES / (age + 0.1)
        if is_what_if:
            handicap = weighing.HANDICAP + weighing.FIRST_RETURNS / (seen + 0.1)
        losses = (squares + 1e-26) * np.where(np.arange(count) == network, 1, handicap)
        shares.append(share_out(values))
    return np.array(shares)


@pytest.mark.parametrize("policy", [None, "on"])
def test_shares_go_by_the_errors_against_the_returns_that_were_seen(policy):
    """The signal is noise with a rest, so no guess is so far behind that its record is cut."""
    rng = np.random.default_rng(0)
    question = {"name": "q", "reward": "y", "discount": 0.5, "policy": policy}
    spec = {"rate_hz": 1, "sensors": {"y": [-1, 1]}, "actions": ["on", "off"]}
    horde = Horde(spec | {"questions": [question]})
    blend, guesses, transitions, shares = horde._learner.robots[None].learners["auto"], [], [], []
    for t in range(400):
        action = "on" if rng.random() < 0.7 else "off"
        _, signals = horde.replay_with_signals(
            [
                {
                    "obs": {"y": rng.normal() * (not 250 < t < 350)},
                    "action": action,
                    "reset": t == 150,
                }
            ]
        )
        guesses.append(blend._values[0, :, 0].astype(float))
        transitions.append(
            [np.nan_to_num(signals[key][0, 0]) for key in ("reward", "gamma", "followed")]
            + [t not in (0, 150)]
        )
        shares.append(blend._tables.read("records", "share", np.array([0]))[0])
    rows = blend._setting.rows
    expected = plain_shares(
        np.array(guesses), *np.transpose(transitions).astype(float), rows["network"], bool(policy)
    )
    shares = np.array(shares) / np.sum(shares, axis=1, keepdims=True)
    assert shares[200:] == approx(expected[200:], abs=5e-3)
    assert (expected[200:].mean(axis=0) > 0.01).sum() >= 2
