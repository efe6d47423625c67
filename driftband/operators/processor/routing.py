"""Where a stream belongs: under which `[[streams]]` pattern, and on which worker.

Snapshots are stored by worker, so that choice is part of the state format.
"""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from driftband.schemas.batches import Events
from driftband.schemas.settings import Settings
from driftband.schemas.settings.calibration import Rule
from driftband.schemas.settings.formats import SEPARATOR
from driftband.schemas.texts import Texts

ALONE, BY_PATTERN, BY_READING = range(3)


class Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        """The last matches everything."""
        self.texts = list(patterns)
        self._matcher = re.compile("|".join(f"({fnmatch.translate(p)})" for p in self.texts))

    def numbers(self, streams: list[str]) -> np.ndarray:
        """That of the first to match each."""
        if len(self.texts) == 1:
            return np.zeros(len(streams), int)
        number = {s: self._matcher.match(s).lastindex - 1 for s in set(streams)}  # type: ignore[union-attr,operator]
        return np.array([number[stream] for stream in streams], int)


def _company(rule: Rule) -> int:
    return BY_PATTERN if rule.pool else BY_READING if rule.joint and rule.joint.over == "fields" else ALONE


@dataclass(frozen=True)
class Routing:
    """A stream goes by the hash of its name, or of what it has in common with those that share its state.

    That is the pattern of a pool, or the reading of joint fields. Equal routings put every stream in the same place.
    """

    patterns: tuple[str, ...] = ()  # none unless streams share state
    companies: tuple[int, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        rules = settings.rules()
        companies = tuple(map(_company, rules.values()))
        return cls(tuple(rules), companies) if any(companies) else cls()

    @property
    def shares(self) -> bool:
        return bool(self.patterns)

    def hashes(self, streams: Texts) -> np.ndarray:
        if not self.shares or not len(streams):
            return streams.hashes()
        distinct, numbers = streams.distinct()
        names = distinct.tolist()
        return Texts.of(list(map(self._key, names, Patterns(self.patterns).numbers(names).tolist()))).hashes()[numbers]

    def route(self, events: Events, count: int) -> list[Events]:
        """Each owner's rows, in their order."""
        if count == 1:
            return [events]
        owner = owners(self.hashes(events.stream), count)
        events, ends = (
            events.take(np.argsort(owner, kind="stable")),
            np.bincount(owner, minlength=count).cumsum().tolist(),
        )
        empty = Events.empty()
        return [
            events.take(slice(start, end)) if end > start else empty
            for start, end in zip([0, *ends], ends, strict=False)
        ]

    def _key(self, stream: str, pattern: int) -> str:
        if self.companies[pattern] == BY_READING:
            return stream.rpartition(SEPARATOR)[0] + SEPARATOR
        return self.patterns[pattern] if self.companies[pattern] == BY_PATTERN else stream


def owners(hashes: np.ndarray, count: int) -> np.ndarray:
    """For each stream's routing hash, its owner among `count`."""
    return (hashes % np.uint64(count)).astype(np.uint16)
