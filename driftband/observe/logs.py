"""Logs on standard error: a sentence for a terminal, a JSON object for anything else."""

import contextlib
import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from driftband.observe.text import printable
from driftband.schemas.settings import Settings

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_QUIET_SECONDS = 60
_BURST = 5


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD}


class _Json(logging.Formatter):
    def __init__(self, pipeline: str) -> None:
        super().__init__()
        self._pipeline = pipeline

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pipeline": self._pipeline,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(_fields(record) | entry, default=str)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        words = [self.formatTime(record, "%H:%M:%S"), record.levelname.lower(), record.getMessage()]
        return printable(" ".join(words + [f"{name}={value}" for name, value in _fields(record).items()]))


class _Quiet(logging.Filter):
    """Lets a line of code log a few times a minute, and says how many repeats it held back."""

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[tuple[str, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        began, count = self._windows.get(place, (record.created, 0))
        if record.created - began >= _QUIET_SECONDS:
            if count > _BURST:
                record.suppressed = count - _BURST
            began, count = record.created, 0
        self._windows[place] = began, count + 1
        return count < _BURST


class _StandardError(logging.Handler):
    """Looks the stream up each time, since it is replaced while the dataflow runs."""

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):
            sys.stderr.write(self.format(record) + "\n")


def configure(settings: Settings) -> None:
    handler = _StandardError()
    style = settings.log.format or ("text" if sys.stderr.isatty() else "json")
    handler.setFormatter(_Text() if style == "text" else _Json(settings.name))
    if settings.log.level != "debug":
        handler.addFilter(_Quiet())
    logger = logging.getLogger("driftband")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(settings.log.level.upper())
