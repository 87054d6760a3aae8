"""The demo's measurements, as tables for a terminal."""

import numpy as np
from rich import box
from rich.table import Table

from horde_api.demo import trials, world
from horde_api.demo.trials import Answers, Surprises, Trips
from horde_api.demo.world import Array

EXAMPLES = 3


def _table(title: str, subject: str, *columns: str, caption: str | None = None) -> Table:
    table = Table(
        title=title,
        caption=caption,
        title_justify="left",
        title_style="bold",
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        width=80,
        pad_edge=False,
        collapse_padding=True,
    )
    table.add_column(subject, no_wrap=True)
    for column in columns:
        table.add_column(column, justify="right")
    return table


def answers_table(checked: list[Answers]) -> Table:
    table = _table(
        "Answer / truth, from running each option in the simulator",
        "question",
        *(f"pose {i + 1}" for i in range(EXAMPLES)),
        "error",
        "constant",
        caption=f"error: root mean square over {trials.POSES} random poses; "
        "constant: that of the best fixed guess\n",
    )
    for answers in checked:
        form = ".2f" if answers.unit == "s" else ".0f"
        pairs = zip(answers.predicted[:EXAMPLES], answers.true[:EXAMPLES], strict=True)
        table.add_row(
            answers.name,
            *(f"{predicted:{form}} / {true:{form}}" for predicted, true in pairs),
            f"{answers.error:{form}} {answers.unit}",
            f"{answers.constant_error:{form}} {answers.unit}",
        )
    return table


def trips_table(trips: Trips) -> Table:
    patience = trials.PATIENCE / world.RATE_HZ

    def seconds(value: float) -> str:
        return f"{value:.1f} s" if np.isfinite(value) else f"over {patience:g} s"

    def cells(times: Array) -> tuple[str, ...]:
        arrived = f"{np.isfinite(times).sum()} of {len(times)}"
        return arrived, seconds(float(np.median(times))), seconds(times.max())

    title = "Driving to the lamp from at least a metre away"
    table = _table(title, "driver", f"there in {patience:g} s", "median", "slowest")
    table.add_row(f"{trials.SEEKER}, learned from wandering", *cells(trips.greedy))
    table.add_row("random", *cells(trips.random))
    return table


def surprise_table(light: Surprises, others: Surprises) -> Table:
    title = "Median surprise when the lamp is moved across the arena"
    table = _table(title, "questions", "count", "before", "after")
    for label, group in (("about light", light), ("all others", others)):
        medians = (_median(group.before), _median(group.after))
        table.add_row(label, f"{len(group.before):,}", *medians)
    return table


def _median(values: Array) -> str:
    known = values[np.isfinite(values)]
    return f"{np.median(known):.2f}" if len(known) else "-"
