"""A batch of messages, both as objects and end to end in one buffer that kernels can scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from driftband.jit import inlined, lean_kernel

_PADDING = bytes(32)  # more than a scanner reads past the end of a message
# MessagePack's marks. A count of 1, 2 or 4 bytes follows those from _BYTES on, and one of 2 or 4 those from _ARRAY on.
_NONE, _BYTES, _ARRAY = 0xC0, 0xC4, 0xDC
_pack_into = msgspec.msgpack.Encoder().encode_into


@inlined
def _clear_header(text: np.ndarray, at: int, count_bytes: int) -> tuple[int, int]:
    """Its end, and its count."""
    count = text[at] = 0
    for place in range(at + 1, at + 1 + count_bytes):
        count, text[place] = count << 8 | text[place], 0
    return at + 1 + count_bytes, count


@lean_kernel
def _locate(text: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
    """Find the elements of a MessagePack array of bytes and nulls, and put zeros between them."""
    at, _ = _clear_header(text, np.int64(0), 2 << text[0] - _ARRAY if text[0] >= _ARRAY else 0)
    for row in range(len(starts)):
        starts[row], sizes[row] = _clear_header(text, at, 0 if text[at] == _NONE else 1 << text[at] - _BYTES)
        at = starts[row] + sizes[row]


@dataclass(frozen=True)
class Messages:
    """Some of a batch's messages. In `text`, which has all of the batch, a zero follows each."""

    batch: Sequence[bytes]
    text: np.ndarray
    is_ascii: bool  # all of `text`
    origins: np.ndarray  # each one's index in the batch
    starts: np.ndarray
    sizes: np.ndarray  # 0 for `None`

    @classmethod
    def of(cls, batch: Sequence[bytes]) -> Self:
        """Packing as MessagePack joins and measures them in a third of the time that `join` and `len` take."""
        packed, starts, sizes = bytearray(), np.empty(len(batch), np.int64), np.empty(len(batch), np.int64)
        _pack_into(batch, packed)
        packed += _PADDING
        _locate(text := np.frombuffer(packed, np.uint8), starts, sizes)
        return cls(batch, text, packed.isascii(), np.arange(len(batch)), starts, sizes)

    def __len__(self) -> int:
        return len(self.origins)

    @cached_property
    def values(self) -> Sequence[bytes]:
        return self.batch if len(self) == len(self.batch) else [self.batch[at] for at in self.origins.tolist()]

    def middle(self) -> bytes:
        return self.batch[self.origins[len(self) // 2]]

    def take(self, rows: np.ndarray) -> Self:
        """`rows` keep their order."""
        return replace(self, origins=self.origins[rows], starts=self.starts[rows], sizes=self.sizes[rows])
