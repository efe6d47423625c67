"""The decorators for numba kernels, with a disk cache that cannot go stale.

numba checks only a kernel's own file, so it would keep running an old copy of a kernel inlined from another.
It also freezes the constants that a kernel reads. The cache folder is therefore named after the source of the
kernel's module and of all that it imports from driftband, directly or not.
"""

import functools
import hashlib
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_CACHE = Path(
    os.environ.get("NUMBA_CACHE_DIR")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "driftband", "kernels")
)
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (driftband[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_PART = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}


@functools.cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """A module's digest, and the modules that it imports from driftband."""
    text, stems = path.read_text(), []
    for module, names in _IMPORT.findall(text):
        stem = _ROOT.joinpath(*module.split("."))
        stems += [stem, *(stem / name for name in re.findall(r"\b[a-z]\w*", names) if stem.is_dir())]
    files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
    return hashlib.sha256(text.encode()).digest(), list(filter(Path.is_file, files))


@functools.cache
def _digest(module: Path) -> str:
    reached, unread = set(), [module]
    while unread:
        if (path := unread.pop()) not in reached:
            reached.add(path)
            unread += _source(path)[1]
    return hashlib.sha256(b"".join(sorted(_source(path)[0] for path in reached))).hexdigest()[:16]


def kernel(function: Callable[..., Any], **options: bool) -> Any:
    """Compile a function that Python calls."""
    elsewhere = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE / _digest(Path(inspect.getfile(function))))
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
