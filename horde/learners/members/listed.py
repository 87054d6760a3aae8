"""A question's own features, as dense vectors of float64."""

import numpy as np
from numpy.typing import NDArray

from horde.features.sets import FeatureSet
from horde.learners.protocol import Floats
from horde.learners.simd import kernel
from horde.stream.sensing import Reading
from horde.study.arrays import Doubles


def listed_features(reading: Reading, listed: FeatureSet) -> Doubles:
    """Return [frame, view, feature]."""
    out = np.zeros((len(reading.frames), listed.views, listed.size))
    vectors = reading.indices, reading.starts, reading.reals
    spread(*vectors, listed.vector, listed.real_offset, listed.real_rows, out)
    return out


@kernel.entry
def spread(
    indices: NDArray[np.int32],
    starts: NDArray[np.int64],
    reals: Floats,
    vector: int,
    real_offset: int,
    real_rows: NDArray[np.int32],
    out: Doubles,
) -> None:
    for t in range(len(out)):
        for view in range(out.shape[1]):
            for i in range(starts[t, vector + view], starts[t, vector + view + 1]):
                out[t, view, indices[i]] = 1.0
            for i in range(len(real_rows)):
                out[t, view, real_rows[i]] = reals[t, real_offset + view * len(real_rows) + i]
