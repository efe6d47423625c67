"""A column of texts, each kept as its JSON. Most are read from JSON and written to it, and never looked at between."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import orjson

from driftband.schemas.texts import spans as kernels
from driftband.schemas.texts.spans import CLOSE_ARRAY, OPEN_ARRAY, SIZE_BITS, SIZE_MASK


def as_buffer(*parts: Any) -> np.ndarray:
    """Writable, since numba would compile a kernel again for an array that is not."""
    return np.frombuffer(bytearray().join(parts), np.uint8)


class Texts:
    """Indexed like a numpy array of `str`, and never changed. `np.asarray` and `tolist` give the strings.

    Equal texts must have equal bytes, so they are escaped only where JSON requires it.
    """

    __slots__ = ("buffer", "spans")
    dtype = np.dtype(object)

    def __init__(self, buffer: np.ndarray, spans: np.ndarray) -> None:
        self.buffer, self.spans = buffer, spans

    @staticmethod
    def of(texts: "Texts | np.ndarray | list[Any]") -> "Texts":
        if isinstance(texts, Texts):
            return texts
        return _elements(msgspec.json.encode(texts if isinstance(texts, list) else texts.tolist()), len(texts))

    @staticmethod
    def of_integers(integers: np.ndarray) -> "Texts":
        digits = orjson.dumps(np.require(integers, np.int64, "CA"), option=orjson.OPT_SERIALIZE_NUMPY)
        return _packed([_elements(digits, len(integers))], quotes=1)

    @staticmethod
    def of_utf8(content: Any, sizes: np.ndarray) -> "Texts":
        """From valid UTF-8 texts, laid end to end."""
        buffer, ends = as_buffer(content), np.cumsum(sizes, dtype=np.int64)
        if kernels.count_escapes(buffer):
            whole = buffer.tobytes()
            return Texts.of([whole[a:b].decode() for a, b in zip((ends - sizes).tolist(), ends.tolist(), strict=True)])
        return _packed([Texts(buffer, (ends - sizes) << SIZE_BITS | sizes)], quotes=1)

    @staticmethod
    def concat(parts: "Sequence[Texts]") -> "Texts":
        """A copy in a buffer of its own, which holds nothing else."""
        return _packed(parts, quotes=0)

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(spans := self.spans[rows], np.ndarray):
            return Texts(self.buffer, np.ascontiguousarray(spans))
        return msgspec.json.decode(self.buffer[spans >> SIZE_BITS :][: spans & SIZE_MASK].data)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.fromiter(self.tolist(), object, len(self))

    def __eq__(self, other: Any) -> Any:
        return np.asarray(self) == other

    def __ne__(self, other: Any) -> Any:
        return np.asarray(self) != other

    def __repr__(self) -> str:
        return f"Texts({np.asarray(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        own = Texts.concat([self])
        return Texts, (own.buffer, own.spans)

    def tolist(self) -> list[Any]:
        return msgspec.json.decode(self.as_json())

    def as_json(self) -> memoryview:
        """One JSON array."""
        return Texts.concat([self]).buffer.data

    def repeat(self, count: int) -> "Texts":
        return Texts(self.buffer, self.spans.repeat(count))

    def replaced(self, rows: np.ndarray, texts: "Texts | list[str]") -> "Texts":
        both = Texts.concat([self, Texts.of(texts)])
        both.spans[: len(self)][rows] = both.spans[len(self) :]
        return both[: len(self)]

    def hashes(self) -> np.ndarray:
        """They choose shards and key stored records, so they are part of the state format."""
        hashes = np.empty(len(self), np.uint64)
        kernels.hash_all(self.buffer, self.spans, hashes)
        return hashes

    def distinct(self) -> "tuple[Texts, np.ndarray]":
        """Each text once, in order of first appearance, and each row's index among those."""
        size = len(self)
        table, spans, numbers = np.zeros(2 << size.bit_length(), np.int32), np.empty(size, int), np.empty(size, int)
        count = kernels.number_distinct(self.buffer, self.spans, table, spans, numbers)
        return Texts(self.buffer, spans[:count]), numbers


NO_TEXTS = Texts(np.empty(0, np.uint8), np.empty(0, np.int64))


def _elements(array: bytes, count: int) -> Texts:
    texts = Texts(as_buffer(array), np.empty(count, np.int64))
    kernels.split(texts.buffer, texts.spans)
    return texts


def _packed(parts: Sequence[Texts], quotes: int) -> Texts:
    """The new buffer is a JSON array of the texts."""
    rows = size = 0
    for part in parts:
        rows, size = rows + len(part.spans), size + kernels.measure(part.spans)
    buffer, spans = np.empty(1 + max(size + 2 * quotes * rows, 1), np.uint8), np.empty(rows, np.int64)
    at, row = 1, 0
    for part in parts:
        at = kernels.pack(part.buffer, part.spans, quotes, buffer, at, spans[row:])
        row += len(part.spans)
    buffer[0], buffer[-1] = OPEN_ARRAY, CLOSE_ARRAY
    return Texts(buffer, spans)
