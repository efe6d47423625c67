"""The decorators for numba kernels, with a disk cache that cannot go stale.

numba checks only a kernel's own file, so it would keep running an old copy of a kernel inlined from another.
The cache folder is therefore named after this package and all the source in and below the kernel's folder, and a
kernel calls only what is found there.
"""

import functools
import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_CACHE = Path(
    os.environ.get("NUMBA_CACHE_DIR")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "driftband", "kernels")
)
_PART = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}


@functools.cache
def _digest(folder: Path) -> str:
    source = b"".join(
        path.read_bytes() for path in sorted([*folder.rglob("*.py"), *Path(__file__).parent.glob("*.py")])
    )
    return hashlib.sha256(source).hexdigest()[:16]


def kernel(function: Callable[..., Any], **options: bool) -> Any:
    """Compile a function that Python calls."""
    elsewhere = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE / _digest(Path(inspect.getfile(function)).parent))
    try:
        return numba.njit(function, cache=True, error_model="numpy", **options)
    except RuntimeError:  # no folder can be written to
        return numba.njit(function, error_model="numpy", **options)
    finally:
        numba.config.CACHE_DIR = elsewhere


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that neither allocates nor returns an array, and so costs less to call."""
    return kernel(function, _nrt=False, no_cfunc_wrapper=True)


def long_kernel(function: Callable[..., Any]) -> Any:
    """A `lean_kernel` that works long enough to be worth letting other threads run meanwhile."""
    return kernel(function, _nrt=False, no_cfunc_wrapper=True, nogil=True)


def part(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, and that allocates no array.

    Without Python wrappers it compiles faster, and without reference counts on its arrays it runs faster.
    """
    return numba.njit(function, **_PART)


def inlined(function: Callable[..., Any]) -> Any:
    """A `part` copied into each caller, for when passing it tuples of arrays costs more than its work."""
    return numba.njit(function, **_PART, forceinline=True)
