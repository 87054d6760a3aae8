"""What the learners' kernels are written with: sixteen questions at a time, in named records."""

from horde.jit import Compiler

kernel = Compiler("learners/simd/lanes.py", "learners/simd/pointers.py", "learners/simd/records.py")
