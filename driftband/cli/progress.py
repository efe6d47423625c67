"""Tells a waiting person what is going on, on standard error."""

import sys
import time
from collections.abc import Callable
from typing import Any


class Progress:
    """Silent for short work; one line rewritten on a terminal, an occasional line in a log."""

    def __init__(self, doing: str) -> None:
        self._doing, self._terminal = doing, sys.stderr.isatty()
        self._next, self._shown = time.monotonic() + (1 if self._terminal else 3), False

    def __call__(self, done: float) -> None:
        if time.monotonic() >= self._next:
            self._next, self._shown = time.monotonic() + (0.2 if self._terminal else 5), True
            print(f"{self._doing}: {done:.0%}", end="\r" if self._terminal else "\n", file=sys.stderr, flush=True)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown and self._terminal:
            print("\033[K", end="", file=sys.stderr, flush=True)


def explain_compilation(tell: Callable[[str], None] = lambda text: print(text, file=sys.stderr)) -> None:
    """Say why the very first run waits."""
    from numba.core import event

    class Notice(event.Listener):
        told = False

        def on_start(self, started: Any) -> None:
            if not self.told and started.data["dispatcher"].py_func.__module__.startswith("driftband"):
                self.told = True
                tell("Compiling the kernels. This takes up to half a minute, once.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Notice())
