"""Why records were rejected: a count, some streams and an example for each cause."""

import functools
import re
from collections.abc import Iterable
from typing import Any

from driftband.schemas.notices import Reject

_MOST_CAUSES, _MOST_STREAMS, _MOST_IDS, _MOST_LETTERS = 50, 5, 5, 500
_OTHER = "other causes"
# A reason may quote its record, or give a position in it.
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|\d+")


@functools.lru_cache(maxsize=256)
def _kind(reason: str) -> str:
    return _PARTICULARS.sub("", reason)


class Causes:
    """One thread adds, and others may read."""

    def __init__(self) -> None:
        self._causes: dict[str, dict[str, Any]] = {}
        self._earlier: list[dict[str, Any]] = []

    def restore(self, causes: list[dict[str, Any]]) -> None:
        """Those of earlier runs, the commonest first."""
        self._earlier = causes[:_MOST_CAUSES]

    def add(self, rejects: Iterable[Reject]) -> None:
        causes = self._causes
        for reject in rejects:
            if (cause := causes.get(kind := _kind(reject.reason))) is None:
                kind, reason = (kind, reject.reason) if len(causes) < _MOST_CAUSES else (_OTHER, _OTHER)
                cause = causes.get(kind) or causes.setdefault(kind, _new_cause(reason, reject))
            cause["count"] += reject.count or 1
            if len(streams := cause["streams"]) < _MOST_STREAMS and reject.stream and reject.stream not in streams:
                streams.append(reject.stream)

    def plain(self) -> list[dict[str, Any]]:
        return merged([*self._earlier, *self._causes.values()])


def _new_cause(reason: str, reject: Reject) -> dict[str, Any]:
    cut = {"record": reject.record and reject.record[:_MOST_LETTERS], "ids": reject.ids and reject.ids[:_MOST_IDS]}
    example = reject.model_copy(update=cut).model_dump(exclude_none=True, exclude={"reason", "count"})
    return {"reason": reason[:_MOST_LETTERS], "count": 0, "streams": [], "example": example}


def merged(causes: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The commonest first."""
    found: dict[str, dict[str, Any]] = {}
    for cause in causes:
        total = found.setdefault(_kind(cause["reason"]), cause | {"count": 0, "streams": []})
        total["count"] += cause["count"]
        total["streams"] = list(dict.fromkeys(total["streams"] + cause["streams"]))[:_MOST_STREAMS]
    return sorted(found.values(), key=lambda cause: -cause["count"])
