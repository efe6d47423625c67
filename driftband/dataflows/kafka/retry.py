"""Waiting out an outage, and the request to stop that can cut the wait short."""

import logging
import math
import time
from collections.abc import Callable
from typing import TypeVar

from driftband.errors import DriftbandError, RegistryUnavailable

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_QUIET_SECONDS, _REMINDER_SECONDS = 3, 60
_SECONDS_TO_STOP = 15
_FRESH_SECONDS = 60  # a client does not repeat an error, so the cause may have been told before the wait began


class Retry:
    def __init__(self) -> None:
        self.stop_requested = False
        self.on_wait: Callable[[str], None] = lambda _: None
        self._cause, self._noted = "", -math.inf

    def note(self, cause: str) -> None:
        """What last went wrong, for the log of a wait."""
        self._cause, self._noted = cause, time.monotonic()

    def until(self, attempt: Callable[[], Result | None], what: str = "Kafka") -> Result:
        """Repeat `attempt`, which itself waits a moment, until it returns something."""
        started = time.monotonic()
        remind, give_up = started + _QUIET_SECONDS, None
        while (result := attempt()) is None:
            now = time.monotonic()
            if now - started > _QUIET_SECONDS:
                self.on_wait(what)
            if now > remind:
                cause = self._cause if self._noted > started - _FRESH_SECONDS else "no answer, and no error"
                seconds = {"seconds": round(now - started)}
                log.warning("waiting for %s; nothing is lost meanwhile: %s", what, cause, extra=seconds)
                remind = now + _REMINDER_SECONDS
            if self.stop_requested and now > (give_up := give_up or now + _SECONDS_TO_STOP):
                raise DriftbandError(
                    f"stopped with no final snapshot, while waiting for {what}; the next run catches up"
                )
        return result

    def with_registry(self, call: Callable[[], Result]) -> Result:
        """Repeat `call` for as long as the Schema Registry does not answer it."""

        def attempt() -> Result | None:
            try:
                return call()
            except RegistryUnavailable as error:
                self.note(str(error))
                time.sleep(1)
                return None

        return self.until(attempt, "the schema registry")
