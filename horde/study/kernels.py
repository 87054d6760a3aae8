"""The loops that NumPy cannot do at once, and those that run at every frame.

Each frame gets the same bits whether it comes alone or in a batch.
"""

import math

import numpy as np

from horde.jit import Compiler
from horde.lockstep import Addresses, doubles_at, frames_of, words_at
from horde.study.arrays import LARGEST, Array, Doubles, Flags, Indices, Singles

kernel = Compiler()

RATES = (3 / 4, 1 / 4, 1 / 16, 1 / 64, 1 / 256)  # Of the moving averages.
STRIDES = (1, 2, 5, 16, 56)  # The lengths of successive stretches, from one period ago.
TRENDS, CYCLE = 1 + len(RATES), len(STRIDES)  # How many views of an input each gives.
SHORTEST_PERIOD = sum(STRIDES) + 1

# A stream's inputs are followed in one array: its counts, and then a row over the inputs for each
# of LATEST, AGE, the AVERAGES and the NEWEST frame's views. A frame's `place` has the same counts.
FRAMES, SINCE_CUT, RING, RING_LENGTH = range(4)  # RING is an address.
COUNTS = 4
LATEST, AGE, AVERAGES = range(3)
NEWEST = AVERAGES + len(RATES)
STATE_ROWS = NEWEST + TRENDS
SHIFT, GAIN, LOW, HIGH = range(4)  # Rows of a basis's scaling.
NETWORK_REACH = 6.0  # In deviations. The network takes a larger input as this one.


@kernel.inner
def _follow(x: Doubles, first: bool, spans: Doubles, state: Doubles) -> None:
    for i in range(len(x)):
        value = spans[int(x[i] > 0), i] if abs(x[i]) > LARGEST else x[i]
        if first:
            state[LATEST, i], state[AGE, i] = np.nan, 0.0
        if value == value:
            state[LATEST, i] = value
        faster = state[NEWEST, i] = value = state[LATEST, i]
        age = state[AGE, i] = state[AGE, i] + (value == value)
        for k in range(len(RATES)):
            slower = state[AVERAGES + k, i]
            slower = slower + max(RATES[k], 1 / age) * (value - slower) if age > 1 else value
            state[NEWEST + 1 + k, i], state[AVERAGES + k, i] = faster - slower, slower
            faster = slower


@kernel.entry
def follow_inputs(
    streams: Addresses,
    x: Doubles,
    firsts: Flags,
    spans: Doubles,
    alone: bool,
    views: Doubles,
    places: Indices,
) -> None:
    """Fill views[frame, TRENDS, input]: the input, then the steps down its moving averages.

    A missing input keeps its last value, until a cut. An infinite one is at the end of its range.
    A young average is the plain mean so far. `places` gets each frame's number and age, and its
    ring. If each frame stands `alone`, it follows the stream's newest, and leaves no trace.
    """
    inputs = x.shape[1]
    for stream in range(len(streams)):
        counts = words_at(streams[stream], (COUNTS,))
        given = doubles_at(streams[stream] + 8 * COUNTS, (STATE_ROWS, inputs))
        ring = doubles_at(counts[RING], (counts[RING_LENGTH], inputs))
        for t in frames_of(stream, len(streams), len(x)):
            state = given.copy() if alone else given
            _follow(x[t], firsts[t], spans, state)
            for k in range(COUNTS):
                places[t, k] = counts[k]
            places[t, SINCE_CUT] = 1 if firsts[t] else counts[SINCE_CUT] + 1
            for i in range(inputs):
                for k in range(TRENDS):
                    views[t, k, i] = state[NEWEST + k, i]
                if len(ring) and not alone:
                    ring[counts[FRAMES] % len(ring), i] = state[LATEST, i]
            if not alone:
                counts[FRAMES], counts[SINCE_CUT] = counts[FRAMES] + 1, places[t, SINCE_CUT]


@kernel.summing
def _add_product(out: Array, x: Array, matrix: Array, reach: float) -> None:
    """out ← out + clip(x, ±reach) @ matrix"""
    for i in range(len(x)):
        factor = np.float32(min(max(x[i], -reach), reach))
        for j in range(len(out)):
            out[j] += factor * matrix[i, j]


@kernel.inner
def _layer(x: Singles, layer: Singles, reach: float, out: Singles) -> None:
    for j in range(len(out)):
        out[j] = layer[len(x), j]
    _add_product(out, x, layer, reach)
    for j in range(len(out)):
        out[j] /= np.float32(1) + math.exp(-out[j])


@kernel.inner
def _one_period_ago(ring: Doubles, then: int, out: Doubles) -> None:
    """out[k] ← the step to the mean of the k-th of the STRIDES after frame `then`."""
    at = then
    for k in range(CYCLE):
        for i in range(out.shape[1]):
            out[k, i] = 0.0
        for _ in range(STRIDES[k]):
            at += 1
            row = ring[at % len(ring)]
            for i in range(out.shape[1]):
                out[k, i] += row[i] * (1 / STRIDES[k])
    for k in range(CYCLE - 1, -1, -1):
        for i in range(out.shape[1]):
            out[k, i] -= out[k - 1, i] if k else ring[then % len(ring), i]


@kernel.entry
def make_features(
    views: Doubles,
    places: Indices,
    period: int,
    picked: Indices,
    units: Doubles,
    projection: Singles,
    scaling: Singles,
    first: Singles,
    second: Singles,
    out: Singles,
) -> None:
    """Fill out[frame, feature] as `basis` describes, from what `follow_inputs` gives."""
    count, channels, hidden = views.shape[2], len(picked) + projection.shape[1], second.shape[1]
    cycle, scaled = np.empty((CYCLE, count)), np.empty(count, np.float32)
    between = np.empty(hidden, np.float32)
    for t in range(len(out)):
        z, place = out[t, hidden + 1 :], places[t]
        recurs = 0 < period < min(place[SINCE_CUT], place[RING_LENGTH])
        if recurs:
            ring = doubles_at(place[RING], (place[RING_LENGTH], count))
            _one_period_ago(ring, place[FRAMES] - period, cycle)
        for v in range(len(z) // max(channels, 1)):
            view = views[t, v] if v < TRENDS else cycle[v - TRENDS]
            for i in range(count):
                value = (view[i] - units[SHIFT, i] * (v == 0)) * units[GAIN, i]
                known = value == value and (v < TRENDS or recurs)
                scaled[i] = min(max(value, -1e6), 1e6) if known else 0.0
            own = z[v * channels : (v + 1) * channels]
            for j in range(channels):
                own[j] = scaled[picked[j]] if j < len(picked) else 0.0
            if projection.shape[1]:
                _add_product(own[len(picked) :], scaled, projection, np.inf)
        for j in range(len(z)):
            value = (z[j] - scaling[SHIFT, j]) * scaling[GAIN, j]
            z[j] = min(max(value, scaling[LOW, j]), scaling[HIGH, j])
        out[t, hidden] = 1.0
        if hidden:
            _layer(z[: len(first) - 1], first, NETWORK_REACH, between)
            _layer(between, second, np.inf, out[t, :hidden])


@kernel.entry
def discounted_sums(x: Singles, decay: Singles, backwards: bool) -> None:
    """In place: xₜ ← xₜ + decayₜ·xₜ₊₁ from the end, or xₜ ← xₜ + decayₜ·xₜ₋₁ from the start.

    `decay` has one column, or one for each of x.
    """
    step = 1 if backwards else -1
    for k in range(1, len(x)):
        t = len(x) - 1 - k if backwards else k
        row, other = x[t], x[t + step]
        if decay.shape[1] == len(row):
            for j in range(len(row)):
                total = row[j] + decay[t, j] * other[j]
                row[j] = total if abs(total) > 1e-25 else 0.0  # Denormal numbers are slow.
        elif decay[t, 0]:
            for j in range(len(row)):
                total = row[j] + decay[t, 0] * other[j]
                row[j] = total if abs(total) > 1e-25 else 0.0


@kernel.entry
def fill_forward(x: Doubles, firsts: Flags) -> None:
    """In place: a missing or huge value becomes the one before it, unless a cut lies between."""
    for t in range(len(x)):
        for j in range(x.shape[1]):
            if not abs(x[t, j]) <= LARGEST:
                x[t, j] = np.nan if firsts[t] or t == 0 else x[t - 1, j]


@kernel.summing
def _add_square_gaps(squares: Singles, z: float, centres: Singles) -> None:
    for j in range(len(squares)):
        gap = np.float32(z) - centres[j]
        squares[j] += gap * gap


@kernel.entry
def measure_novelty(
    x: Doubles, units: Doubles, centres: Singles, reach: Singles, radius: float, out: Singles
) -> None:
    """Fill out[frame] as `places` describes, from centres[reading, centre].

    A missing reading is taken to be an ordinary one.
    """
    squares = np.empty(centres.shape[1], np.float32)
    for t in range(len(x)):
        beyond, squares[:] = 0.0, 0.0
        for i in range(x.shape[1]):
            if abs(x[t, i]) <= LARGEST:
                z = min(max((x[t, i] - units[SHIFT, i]) * units[GAIN, i], -1e6), 1e6)
                beyond = max(beyond, z / reach[int(z > 0), i])
                _add_square_gaps(squares, z, centres[i])
        distance = math.sqrt(squares.min()) / radius
        out[t] = max(distance, beyond) if beyond > 1 else distance
