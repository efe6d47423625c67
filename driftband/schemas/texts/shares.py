"""A column of class probabilities, with each row's packed into one span so that it moves like a text."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from driftband.jit import copy_bytes, lean_kernel
from driftband.schemas.texts import spans as kernels
from driftband.schemas.texts.column import Texts
from driftband.schemas.texts.spans import NULL, SIZE_BITS, SIZE_MASK, string_end

_SHARE_BYTES = 8


class Offers(NamedTuple):
    """The classes of many rows, end to end, each row's likeliest first."""

    edges: np.ndarray  # row `i` is from `edges[i]` to `edges[i + 1]`
    names: Texts
    shares: np.ndarray


@lean_kernel
def _pack(
    edges: np.ndarray, text: np.ndarray, names: np.ndarray, shares: np.ndarray, out: np.ndarray, spans: np.ndarray
) -> None:
    at = len(NULL)
    for row in range(len(spans)):
        start = at
        for entry in range(edges[row], edges[row + 1]):
            size = names[entry] & SIZE_MASK
            copy_bytes(out, at, shares, entry, _SHARE_BYTES)
            copy_bytes(out, at + _SHARE_BYTES, text, names[entry] >> SIZE_BITS, size)
            at += _SHARE_BYTES + size
        spans[row] = start << SIZE_BITS | at - start if at > start else len(NULL)


@lean_kernel
def _unpack(buffer: np.ndarray, spans: np.ndarray, edges: np.ndarray, names: np.ndarray, shares: np.ndarray) -> None:
    entry = edges[0] = 0
    for row in range(len(spans)):
        at = spans[row] >> SIZE_BITS
        end = at + (spans[row] & SIZE_MASK)
        while at + _SHARE_BYTES < end:
            copy_bytes(shares, entry, buffer, at, _SHARE_BYTES)
            start = at + _SHARE_BYTES
            at = string_end(buffer, start)
            names[entry] = start << SIZE_BITS | at - start
            entry += 1
        edges[row + 1] = entry


class Shares(Texts):
    """Indexed like an array of `dict[str, float]`. A row is a float64 and a JSON name for each class, or `null`."""

    __slots__ = ()

    @classmethod
    def of(cls, rows: Any) -> Self:
        if isinstance(rows, cls):
            return rows
        dicts = [row or {} for row in rows]
        names, shares = [name for row in dicts for name in row], [share for row in dicts for share in row.values()]
        edges = np.cumsum([0, *map(len, dicts)])
        order = np.lexsort((-np.array(shares, float), np.repeat(np.arange(len(dicts)), np.diff(edges))))
        return cls._packing(Offers(edges, Texts.of(names)[order], np.array(shares, float)[order]))

    @classmethod
    def of_table(cls, names: list[str], shares: np.ndarray) -> Self:
        """`shares` has a column for each name."""
        order, edges = np.argsort(-shares, axis=1, kind="stable"), np.arange(len(shares) + 1) * len(names)
        return cls._packing(Offers(edges, Texts.of(names)[order.ravel()], np.take_along_axis(shares, order, 1).ravel()))

    @classmethod
    def _packing(cls, offers: Offers) -> Self:
        edges, names, shares = offers
        buffer = np.empty(len(NULL) + kernels.measure(names.spans) + shares.nbytes, np.uint8)
        buffer[: len(NULL)], spans = NULL, np.empty(len(edges) - 1, np.int64)
        _pack(edges, names.buffer, names.spans, shares, buffer, spans)
        return cls(buffer, spans)

    def offers(self) -> Offers:
        most, edges = kernels.measure(self.spans) // (_SHARE_BYTES + len('""')), np.empty(len(self) + 1, np.int64)
        names, shares = np.empty(most, np.int64), np.empty(most)
        _unpack(self.buffer, self.spans, edges, names, shares)
        return Offers(edges, Texts(self.buffer, names[: edges[-1]]), shares[: edges[-1]])

    def tolist(self) -> list[Any]:
        edges, names, shares = self.offers()
        entries = list(zip(names, shares.tolist(), strict=True))
        return [dict(entries[start:stop]) or None for start, stop in pairwise(edges.tolist())]
