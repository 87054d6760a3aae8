"""How right the default settings are: the corridor, and Baird's star. Takes a few minutes."""

import itertools

import numpy as np
import problems

LAMBDAS = (0, 0.9, 1)


def corridor(steps=100_000, seeds=5):
    print(f"Corridor: relative RMS error after {steps:,} steps, median (worst) of {seeds} seeds")
    for sticky, prob in itertools.product((False, True), (True, False)):
        algorithms = ("gq", "gtd", "ptd", "pq") if prob else ("gq",)
        variants = {
            f"{algorithm}@{lam}": {"algorithm": algorithm, "lambda": lam}
            for algorithm, lam in itertools.product(algorithms, LAMBDAS)
        }
        errors = []
        for seed in range(seeds):
            horde = problems.asking(problems.CORRIDOR, problems.STEPS_TO_END, variants)
            problems.run(horde, problems.corridor_frames(seed, sticky, prob), steps)
            errors.append(problems.corridor_errors(horde))
        shape = len(algorithms), len(LAMBDAS)
        median, worst = np.median(errors, axis=0).reshape(shape), np.max(errors, 0).reshape(shape)
        for algorithm, *row in zip(algorithms, median, worst, strict=True):
            cells = (
                f"λ={lam}: {m:5.1%} ({w:5.1%})" for lam, m, w in zip(LAMBDAS, *row, strict=True)
            )
            robot = f"{'sticky' if sticky else 'uniform'}, {'prob' if prob else 'no prob'}"
            print(f"  {robot:17}{algorithm:4}", *cells, sep="  ")


def star(steps=1_000_000):
    print(f"Baird's star (true value 100) after {steps:,} steps")
    variants = {f"gq@{lam}": {"lambda": lam} for lam in LAMBDAS}
    variants |= {"gq:aux_ratio:0": {"aux_ratio": 0}, "gtd": {"algorithm": "gtd"}}
    for spokes in (6, 20, 50):
        horde = problems.asking(problems.star_spec(spokes), problems.FOR_EVER, variants)
        largest = problems.run(horde, problems.star_frames(0, spokes), steps)
        errors = np.abs(problems.star_answers(horde, spokes) - 100).max(axis=0)
        for name, error, peak in zip(variants, errors, largest, strict=True):
            print(
                f"  {spokes:2} spokes  {name:15}{horde.question(name)['status']:9}"
                f" worst state's error {error:6.1f}, largest answer {peak:.0f}"
            )


if __name__ == "__main__":
    corridor()
    star()
