"""A column of texts, each kept as its JSON. Most are read from JSON and written to it, and never looked at between."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, Self

import msgspec
import numpy as np
import orjson

from driftband.schemas.texts import spans as kernels
from driftband.schemas.texts.spans import CLOSE_ARRAY, NULL, OPEN_ARRAY, SIZE_BITS, SIZE_MASK


def as_buffer(*parts: Any) -> np.ndarray:
    """Writable, since numba would compile a kernel again for an array that is not."""
    return np.frombuffer(bytearray().join(parts), np.uint8)


def decoded(content: Any, sizes: np.ndarray) -> list[str]:
    """UTF-8 texts that were laid end to end."""
    return list(map(bytes.decode, map(io.BytesIO(content).read, sizes.tolist())))


class Texts:
    """Indexed like a numpy array of `str`, and never changed. `np.asarray` and `tolist` give the strings.

    A row may also be a list of texts, or `None`. Equal texts must have equal bytes, so they are escaped only
    where JSON requires it. A row holds less than 16 MiB.
    """

    __slots__ = ("buffer", "spans")
    dtype = np.dtype(object)

    def __init__(self, buffer: np.ndarray, spans: np.ndarray) -> None:
        self.buffer, self.spans = buffer, spans

    @classmethod
    def of(cls, rows: Any) -> Self:
        """From a list or an array."""
        if isinstance(rows, cls):
            return rows
        return cls._elements(msgspec.json.encode(rows if isinstance(rows, list) else rows.tolist()), len(rows))

    @classmethod
    def of_integers(cls, integers: np.ndarray) -> Self:
        digits = orjson.dumps(np.ascontiguousarray(integers, np.int64), option=orjson.OPT_SERIALIZE_NUMPY)
        return cls._elements(digits, len(integers)).between(b'""')

    @classmethod
    def of_utf8(cls, content: Any, sizes: np.ndarray) -> Self:
        """From valid UTF-8 texts, laid end to end."""
        if kernels.count_escapes(buffer := as_buffer(content)):
            return cls.of(decoded(content, sizes))
        ends = np.cumsum(sizes, dtype=np.int64)
        return cls(buffer, (ends - sizes) << SIZE_BITS | sizes).between(b'""')

    @classmethod
    def nulls(cls, count: int) -> Self:
        return cls.of([None]).repeat(count)

    @classmethod
    def concat(cls, parts: Sequence[Self], marks: bytes = b"") -> Self:
        """A copy in a buffer of its own, which is a JSON array of the rows."""
        rows = size = 0
        for part in parts:
            rows, size = rows + len(part.spans), size + kernels.measure(part.spans)
        buffer, spans = np.empty(1 + max(size + len(marks) * rows, 1), np.uint8), np.empty(rows, np.int64)
        at, row, (opening, closing) = 1, 0, marks or bytes(2)
        for part in parts:
            at = kernels.pack(part.buffer, part.spans, opening, closing, buffer, at, spans[row:])
            row += len(part.spans)
        buffer[0], buffer[-1] = OPEN_ARRAY, CLOSE_ARRAY
        return cls(buffer, spans)

    @classmethod
    def _elements(cls, array: bytes, count: int) -> Self:
        texts = cls(as_buffer(array), np.empty(count, np.int64))
        kernels.split(texts.buffer, texts.spans)
        return texts

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(spans := self.spans[rows], np.ndarray):
            return type(self)(self.buffer, np.ascontiguousarray(spans))
        return type(self)(self.buffer, np.array([spans])).tolist()[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.fromiter(self.tolist(), object, len(self))

    def __eq__(self, other: Any) -> Any:
        return np.asarray(self) == other

    def __ne__(self, other: Any) -> Any:
        return np.asarray(self) != other

    def __repr__(self) -> str:
        return f"{type(self).__name__}({np.asarray(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        own = self.concat([self])
        return type(self), (own.buffer, own.spans)

    def tolist(self) -> list[Any]:
        return msgspec.json.decode(self.as_json())

    def as_json(self) -> memoryview:
        """One JSON array."""
        return self.concat([self]).buffer.data

    def as_utf8(self) -> tuple[bytes, np.ndarray]:
        """The texts end to end, and their sizes. Every row must be a text."""
        sizes = (self.spans & SIZE_MASK) - len('""')
        kernels.unquote(self.buffer, self.spans, content := np.empty(sizes.sum(), np.uint8))
        if b"\\" not in (plain := content.tobytes()):
            return plain, sizes
        texts = list(map(str.encode, self))
        return b"".join(texts), np.array(list(map(len, texts)))

    def repeat(self, count: int) -> Self:
        return type(self)(self.buffer, self.spans.repeat(count))

    def between(self, marks: bytes) -> Self:
        return self.concat([self], marks)

    def given(self) -> np.ndarray:
        """The rows that are not `None`."""
        return (self.spans & SIZE_MASK != len(NULL)) | (self.buffer[self.spans >> SIZE_BITS] != NULL[0])

    def replaced(self, rows: np.ndarray, texts: Any) -> Self:
        both = self.concat([self, self.of(texts)])
        both.spans[: len(self)][rows] = both.spans[len(self) :]
        return both[: len(self)]

    def hashes(self) -> np.ndarray:
        """They choose workers and key stored records, so they are part of the state format."""
        hashes = np.empty(len(self), np.uint64)
        kernels.hash_all(self.buffer, self.spans, hashes)
        return hashes

    def distinct(self) -> "tuple[Texts, np.ndarray]":
        """Each text once, in order of first appearance, and each row's index among those."""
        size = len(self)  # the table of hashes is at most half full
        table, spans, numbers = np.zeros(2 << size.bit_length(), np.int32), np.empty(size, int), np.empty(size, int)
        count = kernels.number_distinct(self.buffer, self.spans, table, spans, numbers)
        return Texts(self.buffer, spans[:count]), numbers


NO_TEXTS = Texts(np.empty(0, np.uint8), np.empty(0, np.int64))
