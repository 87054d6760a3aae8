"""A feature set's window of recent vectors: its memory, and its place in a checkpoint."""

import numpy as np
from numpy.typing import NDArray

from horde.features.extent import Extent
from horde.learners.engine.layout import RING, SPAN, Window
from horde.learners.engine.window import push
from horde.learners.simd.owner import Owner
from horde.learners.simd.pointers import copy, zeros
from horde.stream.sensing import FeatureSet

_LISTS = {"active": np.int32, "changed": np.int32, "signs": np.float32}


def window_bytes(size: int, views: int, extent: Extent) -> int:
    """Return the most that a window can take."""
    per_frame = 4 * extent.reals + views * (16 + 4 * views * SPAN)
    lists = 4 * (len(_LISTS) + 1) * _most_capacity(views, extent)
    return views * (16 * size + size // 8) + 4 * extent.reals + RING * per_frame + lists


def _most_capacity(views: int, extent: Extent) -> int:
    """Room for a frame, a batch after it, and before it a gap that is too small for a batch."""
    frame = extent.computed + extent.indexed + views
    return frame + 2 * (extent.batch_active + extent.frames * views)


class FeatureWindow(Owner):
    """Owns a `Window`. It holds the frames after `created`."""

    def __init__(self, features: FeatureSet, created: int) -> None:
        size, views, reals = features.size, features.views, len(features.real_rows)
        words = -(-size // 64)
        super().__init__(Window, size=size, words=words, views=views, reals=reals)
        self.features = features
        self.created = created
        self.hold(
            real_rows=copy(features.real_rows.astype(np.int32)),
            values=zeros((RING, views, reals)),
            history=zeros((views, size, 2), np.int64),
            seen=zeros((views, words), np.int64),
            offsets=zeros((RING, views), np.int64),
            counts=zeros((RING, views, 2), np.int32),
            gram=zeros((RING, views, views, SPAN)),
        )
        self._reserve(min(1024, _most_capacity(views, features.extent)))

    def locate(self) -> None:
        """Note where readings now hold this set."""
        self.set(vector=self.features.vector, real_offset=self.features.real_offset)

    @property
    def nbytes(self) -> int:
        """The lists are counted in full, since the frames decide how long they get."""
        return window_bytes(self.features.size, self.features.views, self.features.extent)

    def grow(self) -> None:
        """Make more room for the lists of active features."""
        old, most = dict(self.arrays), _most_capacity(self["views"], self.features.extent)
        assert self["capacity"] < most, "a reading is larger than one of `Sensing.batches`"
        self._reserve(min(4 * self["capacity"], most))
        for name in _LISTS:
            self.arrays[name][: len(old[name])] = old[name]

    def _reserve(self, capacity: int) -> None:
        self.set(capacity=capacity)
        lists = {name: zeros((capacity,), kind) for name, kind in _LISTS.items()}
        self.hold(**lists, ones=zeros((capacity,)))
        self.arrays["ones"][:] = 1

    def newest(self, now: int) -> dict[str, NDArray[np.generic]]:
        """Return the vectors of frame `now`, which is all that a folded block still needs."""
        at = now % RING
        counts = self.arrays["counts"][at, :, 0]
        spans = zip(self.arrays["offsets"][at], counts, strict=True)
        active = [self.arrays["active"][start : start + count] for start, count in spans]
        return {
            "indices": np.concatenate(active),
            "starts": np.concatenate([[0], np.cumsum(counts)]),
            "reals": self.arrays["values"][at].flatten(),
        }

    def restore(
        self,
        now: int,
        indices: NDArray[np.generic],
        starts: NDArray[np.generic],
        reals: NDArray[np.generic],
    ) -> None:
        """Take over what `newest` returned."""
        self.set(vector=0, real_offset=0)
        reading = (
            indices.astype(np.int32),
            starts[None].astype(np.int64),
            reals[None].astype(np.float32),
        )
        while push(np.array([[self.address]]), np.array([now - 1]), *reading) >= 0:
            self.grow()
        self.locate()
        self.created -= 1
