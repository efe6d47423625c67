"""Which `[[streams]]` pattern a stream falls under."""

import fnmatch
import re
from collections.abc import Iterable

import numpy as np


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
