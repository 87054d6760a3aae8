"""Does a fleet learn as well as one robot with all its frames? python -m benchmarks.fleet_learning

Sixteen carts send 750 frames each, in turn. One cart then sends the same frames, a cart's at a
time. Both hordes are asked about braking, and then follow a cart that they have never met for 300
frames. Each figure is the fleet's error over the one cart's, as a geometric mean over the seeds.
"""

import argparse
from itertools import chain, islice

import numpy as np

from benchmarks import problems
from horde import Horde

ROBOTS, FRAMES, PROBE = 16, 750, 300
DISCOUNT = 0.8
CARTS = {
    "three actions": (problems.CART, problems.BRAKING, problems.cart_frames, {}),
    "a throttle": (
        problems.THROTTLE_CART,
        problems.EASING,
        problems.throttle_cart_frames,
        {"push": problems.easing_push},
    ),
}


def errors(spec, asked, frames, probe, truth):
    """Return those of `crash` and `slide`, and that of the stranger's coming speed."""
    with Horde(spec | {"questions": [{"name": name} | asked[name] for name in asked]}) as horde:
        horde.add({"name": "speed", "reward": "speed", "discount": DISCOUNT})
        horde.feed(frames)
        said = horde.suppose(truth[0], list(asked))["predictions"]
        answers, signals = horde.replay_with_signals(probe)
    answers, rewards, gammas = (
        each[:, -1] for each in (answers, signals["reward"], signals["gamma"])
    )
    returns = answers.copy()  # At a cut, the answer completes the return.
    for t in reversed(range(len(probe) - 1)):
        if not probe[t + 1].get("reset"):
            returns[t] = rewards[t + 1] + gammas[t + 1] * returns[t + 1]
    misses = *(np.array(list(said.values())) - truth[1].T), answers - returns
    return np.array([np.sqrt(np.mean(np.square(each))) for each in misses])


def ratios(spec, asked, stream, truth, seed):
    own = [list(islice(stream(100 * seed + i), FRAMES)) for i in range(ROBOTS)]
    probe = list(islice(stream(100 * seed + ROBOTS), PROBE))
    in_turn = [own[i][t] | {"robot": str(i)} for t in range(FRAMES) for i in range(ROBOTS)]
    stranger = [frame | {"robot": "new"} for frame in probe]
    alone = errors(spec, asked, list(chain(*own)), probe, truth)
    return errors(spec, asked, in_turn, stranger, truth) / alone


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    seeds = range(parser.parse_args().seeds)
    for name, (spec, asked, stream, options) in CARTS.items():
        truth = problems.cart_truth(**options)
        found = [ratios(spec, asked, stream, truth, seed) for seed in seeds]
        crash, slide, speed = np.exp(np.log(found).mean(axis=0))
        print(f"{name}: crash {crash:.2f}, slide {slide:.2f}, a stranger's speed {speed:.2f}")


if __name__ == "__main__":
    main()
