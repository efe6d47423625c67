"""Texts kept under numbers that are used again and again."""

from typing import Generic, TypeVar

import numpy as np

from driftband.schemas.texts import spans as kernels
from driftband.schemas.texts.column import Texts
from driftband.schemas.texts.spans import NULL

Column = TypeVar("Column", bound=Texts)
_ROOM, _LEAST_BYTES = 3, 4_096  # a new buffer has so many times the room needed, so a text is seldom moved


class TextTable(Generic[Column]):
    """New texts go at the end of the buffer, so those handed out stay valid. A full buffer is replaced."""

    _buffer: np.ndarray
    _spans: np.ndarray
    _used: int  # bytes of the buffer

    def __init__(self, texts: Column) -> None:
        self._kind, self._size = type(texts), len(texts)
        self._repack(texts, 0)

    def __getitem__(self, places: np.ndarray | slice) -> Column:
        return self._kind(self._buffer, self._spans[: self._size][places])

    def put(self, places: np.ndarray, texts: Column, size: int) -> None:
        """All `places` are below `size`."""
        if size > len(self._spans):
            # A place never filled holds the buffer's first text, which is `null`.
            self._spans = np.concatenate([self._spans, np.full(size + size // 2 - len(self._spans), len(NULL))])
        self._size, needed = max(size, self._size), kernels.measure(texts.spans)
        if self._used + needed > len(self._buffer):
            self._repack(self[:], needed)
        spans = np.empty(len(texts), np.int64)
        self._used = kernels.pack(texts.buffer, texts.spans, 0, 0, self._buffer, self._used, spans)
        self._spans[places] = spans

    def _repack(self, held: Texts, needed: int) -> None:
        self._buffer = np.empty(_ROOM * (kernels.measure(held.spans) + needed) + _LEAST_BYTES, np.uint8)
        self._buffer[: len(NULL)], self._spans = NULL, np.empty(len(held), np.int64)
        self._used = kernels.pack(held.buffer, held.spans, 0, 0, self._buffer, len(NULL), self._spans)
