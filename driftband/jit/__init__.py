"""What every numba kernel is built from."""

from driftband.jit.decorators import inlined, kernel, lean_kernel, long_kernel, part
from driftband.jit.primitives import copy_bytes, find_byte, mix, prefetch, same_bytes

__all__ = [
    "copy_bytes",
    "find_byte",
    "inlined",
    "kernel",
    "lean_kernel",
    "long_kernel",
    "mix",
    "part",
    "prefetch",
    "same_bytes",
]
