"""Draw docs/learning-curves.png: each algorithm on its defaults. Takes about two minutes."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import problems

ALGORITHMS = {name: {"algorithm": name} for name in ("gq", "gtd", "ptd", "pq")}
SEEDS, POINTS = 5, 40


def curves(spec, question, frames, errors, steps):
    """Return the steps sampled, and the median error over seeds as [step, algorithm]."""
    runs = []
    for seed in range(SEEDS):
        horde, stream = problems.asking(spec, question, ALGORITHMS), frames(seed)
        runs.append([errors(horde)])
        for _ in range(POINTS):
            problems.run(horde, stream, steps // POINTS)
            runs[-1].append(errors(horde))
    return np.linspace(0, steps, POINTS + 1), np.median(runs, axis=0)


def corridor(sticky):
    def frames(seed):
        return problems.corridor_frames(seed, sticky)

    return curves(
        problems.CORRIDOR, problems.STEPS_TO_END, frames, problems.corridor_errors, 100_000
    )


def star():
    def errors(horde):
        return np.sqrt(np.mean((problems.star_answers(horde, 6) / 100 - 1) ** 2, axis=0))

    def frames(seed):
        return problems.star_frames(seed, 6)

    return curves(problems.star_spec(6), problems.FOR_EVER, frames, errors, 200_000)


if __name__ == "__main__":
    panels = {
        "Corridor, uniformly random robot": corridor(sticky=False),
        "Corridor, robot repeats 9 in 10": corridor(sticky=True),
        "Baird's star (a line ends at `diverged`)": star(),
    }
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), sharey=True, layout="constrained")
    for ax, (title, (steps, errors)) in zip(axes, panels.items(), strict=True):
        ax.semilogy(steps / 1000, errors, label=list(ALGORITHMS))
        ax.set(title=title, xlabel="thousand steps", ylim=(1e-3, 30))
        ax.grid(alpha=0.3)
    axes[0].set_ylabel(f"relative RMS error, median of {SEEDS} seeds")
    axes[0].legend()
    figure.savefig(Path(__file__).parent.parent / "docs" / "learning-curves.png", dpi=100)
