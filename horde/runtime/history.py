"""Recent frames and a coarse learning curve for every question, in bounded memory.

Whole arrays are kept as the learner returned them, each with the order that held at
the time. So a step copies next to nothing, and a question that comes or goes moves nothing.
Only the rows of a round, which belong to several robots, are copied into pages of their own.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from horde.learners.protocol import BATCH, BOUNDS, SIGNALS
from horde.questions.order import Order
from horde.questions.predictions import plain
from horde.stream.frames import Frame

SERIES = ("prediction", *SIGNALS)
MEASURES = ("error", "baseline_error", "score")

MOST_FRAMES, FEWEST_FRAMES = 600, 128
TARGET_BYTES = 32 << 20
CURVE_POINTS, SAMPLE_EVERY = 32, 50
_PAGE = 16  # Frames from rounds that share a `Stretch`.
_OBJECTS = 64  # A frame's Python objects take as much as so many questions.
_signals_of = itemgetter(*SIGNALS)


class Bands(NamedTuple):
    """The `columns` that had a band in some frames, and its [low or high, frame, those columns]."""

    columns: NDArray[np.int32]
    bounds: NDArray[np.float32]

    @classmethod
    def among(cls, signals: Mapping[str, NDArray[np.float32]]) -> "Bands":
        columns = np.nonzero(np.isfinite(signals["low"]).any(axis=0))[0].astype(np.int32)
        return cls(columns, np.array([signals[key].take(columns, axis=1) for key in BOUNDS]))

    def at(self, frame: int) -> "Bands":
        return Bands(self.columns, self.bounds[:, [frame]])


@dataclass(slots=True)
class Stretch:
    """Consecutive frames up to `step`."""

    step: int
    order: Order
    arrays: Any  # The SERIES, each as [frames, columns].
    times: list[float | None]
    arrived: list[float]  # By this machine's clock, since frames need carry no time.
    novelty: list[float]
    bands: Bands | None
    room: int = 0  # For so many more frames, at the end of the arrays.

    def series(self, column: int) -> dict[str, NDArray[np.float32]]:
        bounds = np.full((len(BOUNDS), len(self.times)), np.nan, np.float32)
        if self.bands is not None:
            place = int(self.bands.columns.searchsorted(np.int32(column)))
            if column in self.bands.columns[place : place + 1]:
                bounds = self.bands.bounds[..., place]
        own = {
            name: array[: len(self.times), column]
            for name, array in zip(SERIES, self.arrays, strict=True)
        }
        return own | dict(zip(BOUNDS, bounds, strict=True), novelty=np.array(self.novelty))


class Point(NamedTuple):
    """One sample of all learning curves. The arrays are [columns]."""

    step: int
    order: Order
    arrays: Mapping[str, NDArray[np.float32]]


Record = TypeVar("Record", Stretch, Point)


@lru_cache(maxsize=8)
def frames_kept(questions: int, robots: int = 1) -> int:
    fitting = TARGET_BYTES // (4 * len(SERIES) * max(questions, _OBJECTS) * robots)
    return min(max(fitting, FEWEST_FRAMES), MOST_FRAMES)


def history_bytes(questions: int, robots: int = 1) -> int:
    """Return the most that the history of so many questions takes."""
    frames = frames_kept(questions, robots) + BATCH
    return 4 * questions * robots * (frames * len(SERIES) + CURVE_POINTS * len(MEASURES))


def band_bytes(bands: int) -> int:
    """Return the most that the history grows by if so many questions have an interval."""
    return 4 * bands * (frames_kept(bands) + BATCH) * (len(BOUNDS) + 1)


class History:
    def __init__(self) -> None:
        self._stretches: deque[Stretch] = deque()
        self._points: list[Point] = []
        self.next_sample = 0

    def record(self, stretch: Stretch, kept: int) -> None:
        """Add at most BATCH frames, and keep the last `kept`."""
        stretches = self._stretches
        if stretches:
            last = stretches[-1]
            if last.step != stretch.step - len(stretch.times):
                stretches.clear()  # A plot with a hole would show returns that never happened.
            elif last.room:
                last.arrays, last.room = last.arrays[:, : len(last.times)].copy(), 0
        stretches.append(stretch)
        too_old = stretch.step - kept
        while stretches[0].step <= too_old:
            stretches.popleft()

    def page_for(
        self, frame: Frame, order: Order, columns: int, bands: Bands | None, kept: int
    ) -> Stretch:
        """Return a stretch that ends just before the frame, and has room for it."""
        if self._stretches and bands is None:
            last = self._stretches[-1]
            goes_on = last.room and last.step == frame.step and last.order is order
            if goes_on and last.arrays.shape[2] == columns:
                return last
        room = _PAGE if bands is None else 1
        arrays = np.empty((len(SERIES), room, columns), np.float32)
        self.record(page := Stretch(frame.step, order, arrays, [], [], [], bands, room), kept - 1)
        return page

    def sample(self, step: int, order: Order, measures: Mapping[str, NDArray[Any]]) -> None:
        """Add a point to the curves. Older points thin out, the more the older they are."""
        arrays = {name: measures[name].astype(np.float32) for name in MEASURES}
        self._points.append(Point(step, order, arrays))
        self.next_sample = step + SAMPLE_EVERY * (1 if len(arrays["error"]) < 20_000 else 5)
        if len(self._points) > CURVE_POINTS:
            steps = [point.step for point in self._points]
            threes = zip(steps, steps[1:], steps[2:], strict=False)
            holes = [(after - before) / (step - own) ** 0.75 for before, own, after in threes]
            del self._points[1 + holes.index(min(holes))]

    def of(self, serial: int, after: int) -> dict[str, Any]:
        """Return one question's frames beyond step `after`, and its whole curve."""
        steps: list[int] = []
        times: list[float | None] = []
        arrived: list[float] = []
        series: dict[str, list[float]] = {name: [] for name in (*SERIES, *BOUNDS, "novelty")}
        for stretch, column in _located((s for s in self._stretches if s.step > after), serial):
            count = min(len(stretch.times), stretch.step - after)
            steps += range(stretch.step - count + 1, stretch.step + 1)
            times += stretch.times[-count:]
            arrived += stretch.arrived[-count:]
            for name, values in stretch.series(column).items():
                series[name] += values[-count:].tolist()
        recent = {name: plain(values) for name, values in series.items()}
        when = {"step": steps, "time": times, "arrived": arrived}
        return {**when, **recent, "curve": self._curve(serial)}

    def _curve(self, serial: int) -> dict[str, Any]:
        points = list(_located(self._points, serial))
        curves = {
            name: plain([point.arrays[name][column] for point, column in points])
            for name in MEASURES
        }
        return {"step": [point.step for point, _ in points], **curves}


def record(
    histories: Sequence[History],
    batch: Sequence[Frame],
    order: Order,
    predictions: NDArray[np.float32],
    signals: Mapping[str, NDArray[np.float32]],
    novelty: list[float],
    kept: int,
) -> None:
    """Add a run to its robot's history, or a round to each of its robots'.

    A round's rows are copied, or a robot that falls silent would keep the others' frames alive.
    """
    arrays, now = (predictions, *_signals_of(signals)), time.time()
    bands = Bands.among(signals) if "low" in signals else None
    if len(histories) == 1:
        step, times = batch[-1].step + 1, [frame.time for frame in batch]
        stretch = Stretch(step, order, arrays, times, [now] * len(times), novelty, bands)
        histories[0].record(stretch, kept)
        return
    rows = np.array(arrays)
    for i, (history, frame) in enumerate(zip(histories, batch, strict=True)):
        page = history.page_for(frame, order, rows.shape[2], bands and bands.at(i), kept)
        page.arrays[:, len(page.times)] = rows[:, i]
        page.times.append(frame.time)
        page.arrived.append(now)
        page.novelty.append(novelty[i])
        page.step, page.room = page.step + 1, page.room - 1


def _located(records: Iterable[Record], serial: int) -> Iterator[tuple[Record, int]]:
    """Yield the records that hold a question, each with its column."""
    order, column = None, -1
    for record in records:
        if record.order is not order:
            order, column = record.order, record.order.find(serial)
        if column >= 0:
            yield record, column
