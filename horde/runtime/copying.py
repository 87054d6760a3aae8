"""Pickle a horde that keeps nothing on disk, and make another that goes on as it would.

The learner travels as a snapshot, as in a checkpoint. All else is plain values, and is pickled as
it is. Some parts own threads, or are known to those that do: a new, empty horde supplies these, and
takes over their attributes.
"""

import io
import pickle
import time
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from itertools import groupby
from typing import TYPE_CHECKING, Any

from horde.errors import Conflict
from horde.learners.fleet import Fleet
from horde.learners.warm_up import warm_up
from horde.questions.selection import Selector
from horde.runtime.angles import CircularLearner

if TYPE_CHECKING:
    from horde.runtime.horde import Horde

_LEFT_BEHIND = ("pid", "listeners", "_newest")  # Attributes that the copy has of its own.


def _parts(horde: "Horde") -> tuple[Fleet, list[Any], list[Any]]:
    """Return the learner, the parts whose attributes are carried over, and those that stay new."""
    fleet, filled = horde._learner, [horde, horde._streams, horde._registrar, horde._monitor]
    if isinstance(fleet, CircularLearner):
        filled.append(fleet)
        fleet = fleet._learner
    assert isinstance(fleet, Fleet)
    return fleet, filled, [fleet, horde._backfill, horde._saver, horde._resources]


def pack(horde: "Horde") -> tuple[Any, ...]:
    """Return the arguments of `unpack`, which share nothing with the horde."""
    horde._require_open()
    if horde._store is not None:
        raise Conflict(
            "a horde with a data folder or on Ray cannot be pickled or copied, since two would "
            "share that; save a model with `save(path)`, and start another with `Horde.load(path)`"
        )
    horde._intake.require_idle("copy a horde")
    horde._registrar.require_no_adding()
    horde._saver.wait()  # Only one snapshot may be open.
    fleet, filled, new = _parts(horde)
    numbers = {id(part): number for number, part in enumerate(filled + new)}

    class Packer(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            return numbers.get(id(value))

        def reducer_override(self, value: object) -> Any:
            return (Selector, ()) if type(value) is Selector else NotImplemented  # It is a cache.

    packer = Packer(packed := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    with closing(fleet.snapshot()) as snapshot:
        own = [{k: v for k, v in vars(part).items() if k not in _LEFT_BEHIND} for part in filled]
        packer.dump((fleet.births, snapshot.context, list(snapshot.parts()), own, time.monotonic()))
    spec = pickle.dumps(replace(fleet.spec, questions=[]))
    return version("gvf-horde"), type(horde), spec, fleet.threads, packed.getvalue()


def unpack(made_by: str, kind: type["Horde"], spec: bytes, threads: int, packed: bytes) -> "Horde":
    from horde.runtime.horde import Horde

    if made_by != version("gvf-horde"):
        raise Conflict(f"this pickle needs Horde {made_by}; `save` a model there, and load that")
    horde = kind.__new__(kind)
    Horde.__init__(horde, pickle.loads(spec), threads)
    fleet, filled, new = _parts(horde)

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, number: int) -> object:
            return (filled + new)[number]

    births, context, parts, own, then = Unpacker(io.BytesIO(packed)).load()
    warm_up([question for question, _ in births])
    for born, group in groupby(births, lambda each: each[1]):
        fleet.add([question for question, _ in group], born)
    fleet.load_context(context)
    for saved in parts:
        fleet.load(saved)
    for part, attributes in zip(filled, own, strict=True):
        vars(part).update(attributes)
    _skip(horde, time.monotonic() - then)
    return horde


def _skip(horde: "Horde", seconds: float) -> None:
    """The time in a pickle is no silence of a robot, and another machine has another clock."""
    for account in horde._robots:
        if account.heard is not None:
            account.heard += seconds
    horde._monitor.excuse(seconds)
