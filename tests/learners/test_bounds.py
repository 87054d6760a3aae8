"""The checked mode does notice a kernel that leaves its array."""

import numpy as np
import pytest

from horde import Horde
from horde.errors import HordeError
from horde.jit import CHECKED
from horde.learners.simd.pointers import copy
from tests.learners.world import SPEC, Judged, stream

pytestmark = pytest.mark.skipif(not CHECKED, reason="run by `make test-checked`")


@pytest.mark.parametrize("array", ["theta", "tape", "state", "taken", "wires", "counters"])
def test_an_array_that_is_too_short_is_noticed(array):
    horde = Horde(SPEC)
    horde.add([Judged(f"q{i}", "gq", "mixed").definition for i in range(32)])
    (block,) = horde._learner.robots[None].learners["engine"].directory.index.blocks
    block.hold(**{array: copy(np.array_split(block.arrays[array].ravel(), 2)[0])})
    with pytest.raises(HordeError, match="outside an array") as failure:
        horde.feed(list(stream(0, 100)))
    assert isinstance(failure.value.__cause__, IndexError)
