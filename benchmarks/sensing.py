"""What it costs to get from a frame to signals and features, and to register questions.

python benchmarks/sensing.py [--questions 100000] [--frames 2000]
"""

import argparse
import gc
import time
import tracemalloc

import numpy as np

from horde.learners.warm_up import warm_up
from horde.spec import load_spec, parse_questions
from horde.stream.frames import FrameChecker
from horde.stream.sensing import Sensing


def median_us(function, arguments):
    times = []
    for argument in arguments:
        start = time.perf_counter()
        function(argument)
        times.append(time.perf_counter() - start)
    return 1e6 * np.median(times)


def stream(count):
    sensors = {"signal": {"size": count}, "x": {"indices": 6065}}
    return load_spec({"rate_hz": 10, "sensors": sensors, "features": {"default": [{"raw": "x"}]}})


def nexting(count, reward="signal[{}]"):
    discounts = [0, 0.8, 0.95, 0.9875]
    return [
        {"name": f"q{i}", "reward": reward.format(i), "discount": discounts[i % 4]}
        for i in range(count)
    ]


def time_frames(title, spec, questions, frames):
    checker, sensing = FrameChecker(spec), Sensing(spec)
    sensing.add(parse_questions(questions, spec), born=0)
    checked = [checker.check(frame) for frame in frames]
    check = median_us(checker.check, frames)
    read = median_us(sensing.read, [[frame] for frame in checked])
    active = sensing.read(checked[:1]).starts[0, -1]
    print(f"{title}: check {check:.1f} µs, read {read:.1f} µs, {active:,} active features")


def per_frame(count, rng):
    frames = [
        {"obs": {"signal": rng.random(2160), "x": rng.choice(6065, 457, replace=False)}}
        for _ in range(count)
    ]
    time_frames("2,160 rewards", stream(2160), nexting(2160), frames)
    computed = nexting(2160, "abs(signal[{}] - 0.5) > 0.2")
    time_frames("2,160 rewards of three operations", stream(2160), computed, frames)


def tiles(count, rng):
    names = [f"s{i}" for i in range(57)]
    spec = load_spec({"rate_hz": 10, "sensors": {name: [0, 1] for name in names}})
    frames = [{"obs": dict(zip(names, rng.random(57).tolist(), strict=True))} for _ in range(count)]
    pairs = [[name, names[i - 1]] for i, name in enumerate(names)]
    shapes = {
        "one by one": {"tiles": {"each": names, "bins": "{n}"}},
        "in pairs": {"tiles": {"of": "{pair}", "bins": "{n}"}, "for_each": {"pair": pairs}},
    }
    for title, entry in shapes.items():
        question = {"name": "q{n}", "reward": 1, "discount": 0, "features": ["bias", entry]}
        question["for_each"] = {"n": list(range(4, 104))}
        time_frames(f"100 sets of 57 sensors tiled {title}", spec, question, frames)


def registration(count):
    spec, raw = stream(count), nexting(count)
    sensing = Sensing(spec)
    start = time.perf_counter()
    questions = parse_questions(raw, spec)
    parsed = time.perf_counter()
    sensing.add(questions, born=0)
    added = time.perf_counter()

    def one_more(i):
        raw = {"name": "extra", "reward": f"ema(signal[0], 0.1) + {i}", "horizon": 1}
        sensing.add(parse_questions(raw, spec), born=i)
        sensing.remove(["extra"])

    print(
        f"{count:,} questions: parse {parsed - start:.2f} s, add {added - parsed:.2f} s; "
        f"one more, added and removed, {median_us(one_more, range(200)):.0f} µs"
    )


def memory(count):
    spec = stream(count)
    sensing = Sensing(spec)
    tracemalloc.start()
    wirings = sensing.add(parse_questions(nexting(count), spec), born=0)
    gc.collect()
    print(f"memory: {tracemalloc.get_traced_memory()[0] / len(wirings):.0f} bytes per question")
    tracemalloc.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=100_000)
    parser.add_argument("--frames", type=int, default=2000)
    options = parser.parse_args()
    warm_up([])
    rng = np.random.default_rng(0)
    per_frame(options.frames, rng)
    tiles(options.frames, rng)
    registration(options.questions // 10)
    registration(options.questions)
    memory(options.questions // 10)


if __name__ == "__main__":
    main()
