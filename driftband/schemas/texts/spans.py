"""Kernels on spans. A span is a start and a size in one int64, and marks a value in a buffer of bytes."""

import numpy as np

from driftband.jit import copy_bytes, find_byte, inlined, lean_kernel, long_kernel, mix, same_bytes

SIZE_BITS = 24
SIZE_MASK = (1 << SIZE_BITS) - 1
COMMA, QUOTE, BACKSLASH, SPACE, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT = b',"\\ []{}'
NULL = tuple(b"null")
_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_WORKER_BITS = np.uint64(8)  # the lowest of a hash chose the worker, so they are alike in all that it sees


@inlined
def string_end(text: np.ndarray, at: int) -> int:
    """Just past the valid JSON string that starts at `at`."""
    at += 1
    while text[at] != QUOTE:
        at += 2 if text[at] == BACKSLASH else 1
    return at + 1


@inlined
def value_end(text: np.ndarray, at: int) -> int:
    """Where the value at `at` ends. The text is valid JSON with no spaces, and a comma follows each value."""
    if text[at] != QUOTE and text[at] != OPEN_ARRAY and text[at] != OPEN_OBJECT:
        return find_byte(text, at, COMMA)
    depth = 0
    while text[at] != COMMA or depth:
        if text[at] == QUOTE:
            at = string_end(text, at) - 1
        elif text[at] == OPEN_ARRAY or text[at] == OPEN_OBJECT:
            depth += 1
        elif text[at] == CLOSE_ARRAY or text[at] == CLOSE_OBJECT:
            depth -= 1
        at += 1
    return at


@lean_kernel
def split(array: np.ndarray, spans: np.ndarray) -> None:
    """Find the elements of a JSON array."""
    at, array[-1] = 1, COMMA
    for row in range(len(spans)):
        end = value_end(array, at)
        spans[row], at = at << SIZE_BITS | end - at, end + 1


@lean_kernel
def measure(spans: np.ndarray) -> int:
    """The bytes that `pack` writes without marks."""
    size = len(spans)
    for row in range(len(spans)):
        size += spans[row] & SIZE_MASK
    return size


@lean_kernel
def pack(
    text: np.ndarray, spans: np.ndarray, opening: int, closing: int, out: np.ndarray, at: int, packed: np.ndarray
) -> int:
    """Copy the values to `out`, each between the two marks, unless those are 0, and before a comma. Returns the end."""
    mark = np.int64(opening > 0)
    for row in range(len(spans)):
        start, size = spans[row] >> SIZE_BITS, spans[row] & SIZE_MASK
        packed[row], out[at] = at << SIZE_BITS | size + 2 * mark, opening
        copy_bytes(out, at + mark, text, start, size)
        out[at + mark + size] = closing
        at += size + 2 * mark + 1
        out[at - 1] = COMMA
    return at


@lean_kernel
def unquote(text: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    """Copy what is between each value's quotes to `out`, end to end."""
    at = 0
    for row in range(len(spans)):
        size = (spans[row] & SIZE_MASK) - 2
        copy_bytes(out, at, text, (spans[row] >> SIZE_BITS) + 1, size)
        at += size


@lean_kernel
def count_escapes(text: np.ndarray) -> int:
    """The quotes, backslashes and control characters."""
    count = 0
    for at in range(len(text)):
        count += (text[at] < SPACE) | (text[at] == QUOTE) | (text[at] == BACKSLASH)
    return count


@inlined
def _hash(text: np.ndarray, span: int) -> np.uint64:
    """FNV-1a of what is between the quotes, through the SplitMix64 finaliser."""
    start, state = span >> SIZE_BITS, _FNV_BASIS
    for at in range(start + 1, start + (span & SIZE_MASK) - 1):
        state = (state ^ np.uint64(text[np.uint64(at)])) * _FNV_PRIME
    return mix(state, np.int64(0))


@long_kernel
def hash_all(text: np.ndarray, spans: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(spans)):
        hashes[row] = _hash(text, spans[row])


@long_kernel
def number_distinct(
    text: np.ndarray, spans: np.ndarray, table: np.ndarray, distinct: np.ndarray, numbers: np.ndarray
) -> int:
    """Number the values in order of first appearance. `table` is zeros, a power of two of them. Returns the count."""
    count, mask = 0, len(table) - 1
    for row in range(len(spans)):
        start, size = spans[row] >> SIZE_BITS, spans[row] & SIZE_MASK
        place = np.int64(_hash(text, spans[row]) >> _WORKER_BITS) & mask
        while table[place]:
            other = distinct[table[place] - 1]
            if other & SIZE_MASK == size and same_bytes(text, start, text, other >> SIZE_BITS, size):
                break
            place = (place + 1) & mask
        if not table[place]:
            distinct[count], table[place] = spans[row], count + 1
            count += 1
        numbers[row] = table[place] - 1
    return count
