"""The kernels that each part calls.

A keyword gives the dimensions of the array of that name, also in a named tuple; others have one.
"""

from horde.expressions import kernel as expressions
from horde.features.kernel import read_frames
from horde.learners.blend import run as blend
from horde.learners.compiling import Typed
from horde.learners.engine import read, run, window
from horde.learners.intervals.band import track
from horde.learners.members import guesses, heads, listed, lstd, own_history
from horde.study import kernels as study

ENGINE = (
    Typed(run.advance, blocks=2, signals=2, out=3),
    Typed(read.evaluate, chunks=2, signals=2, out=3),
    Typed(read.measure, rates=2, counts=2),
)
WINDOW = (Typed(window.push, windows=2, starts=2, reals=2),)
SENSING = (
    Typed(
        read_frames,
        inputs=2, spans=3, program=2, parts=2, axes=2, signals=2, exact=2, starts=2, reals=2,
    ),
    Typed(expressions.run_stage, program=2, signals=2),
    Typed(expressions.run_rows, program=2, inputs=2, out=2),
)  # fmt: skip
BLEND = (
    Typed(blend.read_leads, signals=2),
    Typed(blend.answer_leads, values=3, out=3),
    Typed(blend.measure, rates=2, counts=2),
)
STUDY = (
    Typed(
        study.make_features,
        views=3, places=2, units=2, projection=2, scaling=2, first=2, second=2, out=2,
    ),
    Typed(study.follow_inputs, x=2, spans=2, views=3, places=2),
    Typed(study.measure_novelty, x=2, units=2, centres=2, reach=2),
    Typed(study.discounted_sums, x=2, decay=2),
    Typed(study.fill_forward, x=2),
)  # fmt: skip
FORECASTS = (
    Typed(heads.follow, weights=2, tilts=2, root=2, vectors=2, open=2, features=2, out=3),
    Typed(heads.forecast, weights=2, tilts=2, features=2, out=3),
)
MEMBERS = (
    Typed(own_history.learn, values=3),
    Typed(guesses.guess, values=3),
    Typed(heads.read, weights=2, features=2, out=3),
)
LSTD = (
    Typed(
        lstd.learn,
        inverse=3, blocks=2, trace=2, ridge=2, features=2, weights=3, scratch=3, vectors=3,
        signals=2, out=3,
    ),
)  # fmt: skip
LISTED = (Typed(listed.spread, starts=2, reals=2, out=3),)
INTERVALS = (Typed(track, inputs=3, bounds=3),)
