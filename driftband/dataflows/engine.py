"""Runs a Bytewax dataflow, and gives back our own errors in place of its panics."""

import contextlib
import functools
import gc
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from traceback import format_exception
from typing import Any, ParamSpec, TypeVar

from bytewax.dataflow import Dataflow
from bytewax.run import cli_main

from driftband.errors import DriftbandError, PeerLost

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A batch allocates many short-lived objects with no cycles; by default the collector would rescan them all.
_GC_THRESHOLDS = (500_000, 20, 20)
_EXPECTED = (DriftbandError, OSError, KeyboardInterrupt)
_failures: list[BaseException] = []


class EngineFailure(Exception):
    """Carries all that Bytewax printed."""


def reported(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For code that Bytewax calls: in a cluster it only prints what that raises."""

    @functools.wraps(function)
    def wrapped(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **options)
        except _EXPECTED as error:
            _failures.append(error)
            raise

    return wrapped


@contextlib.contextmanager
def _holding_back_panics() -> Iterator[Callable[[], str]]:
    """Bytewax turns any exception into a Rust panic, and prints its backtrace straight to descriptor 2."""
    with tempfile.TemporaryFile() as held, open(os.dup(2), "w", buffering=1, errors="backslashreplace") as real:
        hook, sys.excepthook = (sys.excepthook, lambda *error: os.write(2, "".join(format_exception(*error)).encode()))
        os.dup2(held.fileno(), 2)
        try:
            with contextlib.redirect_stderr(real if sys.stderr is sys.__stderr__ else sys.stderr):
                yield lambda: os.pread(held.fileno(), 100_000, 0).decode(errors="replace")
        finally:
            os.dup2(real.fileno(), 2)
            sys.excepthook = hook


def execute(flow: Dataflow, **options: Any) -> None:
    thresholds = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    _failures.clear()
    with _holding_back_panics() as printed:
        try:
            cli_main(flow, **options)
        except BaseException as error:
            cause: BaseException | None = next(iter(_failures), error)
            while cause is not None:
                if isinstance(cause, _EXPECTED):
                    raise cause from None
                cause = cause.__cause__
            if "thread panic" in str(error) and not printed():  # of a thread that talks to a peer
                raise PeerLost("another process of this pipeline has stopped; start them all again") from None
            raise EngineFailure(printed()) from error
        finally:
            gc.set_threshold(*thresholds)
