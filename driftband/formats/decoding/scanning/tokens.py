"""One JSON scalar, by RFC 8259. The text is UTF-8, and a zero, which no scalar can run past, ends each message."""

import numpy as np

from driftband.jit import inlined
from driftband.schemas.limits import MAX_NAME

# A NAME has no escape and is valid as a stream or id. A FLOAT is exact here. The rest are left to the library.
INVALID, NAME, INTEGER, FLOAT, OTHER_NUMBER, OTHER = 0, 1, 2, 4, 8, 16
_QUOTE, _BACKSLASH, _SPACE, _MINUS, _PLUS, _DOT, _ZERO, _A, _D, _E, _U = b'"\\ -+.0adeu'
_ESCAPED = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"null", b"fals"))
_LOWER_CASE = ord("a") - ord("A")  # one bit
_MOST_DIGITS, _EXPONENT_DIGITS = 40, 2  # a number within these is finite, so the library is sure to read it
_INT64_DIGITS = 18
_POWERS = np.array([float(10**power) for power in range(_INT64_DIGITS + 1)])


@inlined
def byte_at(text: np.ndarray, at: int) -> int:
    """Unsigned, which spares a check for a negative index."""
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@inlined
def _escape_size(text: np.ndarray, at: int) -> int:
    """0 if it is invalid, or near enough to a surrogate that the library should judge."""
    if byte_at(text, at + 1) != _U:
        return 2 if _ESCAPED[byte_at(text, at + 1)] else 0
    for place in range(at + 2, at + 6):
        byte = byte_at(text, place)
        if not (0 <= byte - _ZERO <= 9 or 0 <= (byte | _LOWER_CASE) - _A <= 5):
            return 0
    return 0 if byte_at(text, at + 2) | _LOWER_CASE == _D else 6


@inlined
def _string(text: np.ndarray, start: int) -> tuple[int, int]:
    at, kind = start + 1, NAME
    while byte_at(text, at) != _QUOTE:
        if byte_at(text, at) == _BACKSLASH:
            size = _escape_size(text, at)
            if not size:
                return at, INVALID
            at, kind = at + size, OTHER
        elif byte_at(text, at) >= _SPACE:
            at += 1
        else:
            return at, INVALID
    return at + 1, kind if 0 < at - start - 1 <= MAX_NAME else OTHER


@inlined
def _digits(text: np.ndarray, at: int, number: int) -> tuple[int, int]:
    while 0 <= byte_at(text, at) - _ZERO <= 9:
        at, number = at + 1, number * 10 + byte_at(text, at) - _ZERO
    return at, number


@inlined
def _number(text: np.ndarray, start: int) -> tuple[int, int, int]:
    negative = byte_at(text, start) == _MINUS
    first = start + negative
    at, whole = _digits(text, first, np.int64(0))
    digits, decimals = at - first, 0
    valid = digits == 1 or (digits > 1 and byte_at(text, first) != _ZERO)
    if byte_at(text, at) == _DOT:
        point = at
        at, whole = _digits(text, point + 1, whole)
        decimals = at - point - 1
        valid &= decimals > 0
    if not valid or digits + decimals > _MOST_DIGITS:
        return at, INVALID, 0
    if byte_at(text, at) | _LOWER_CASE == _E:
        first = at + 1 + (byte_at(text, at + 1) == _MINUS or byte_at(text, at + 1) == _PLUS)
        at = _digits(text, first, np.int64(0))[0]
        return at, OTHER_NUMBER if 0 < at - first <= _EXPONENT_DIGITS else INVALID, 0
    if digits + decimals > _INT64_DIGITS or (decimals and whole > 2**53):
        return at, OTHER_NUMBER, 0
    if not decimals:
        return at, INTEGER, -whole if negative else whole
    # Both are exact as floats, so their quotient is correctly rounded (Clinger 1990).
    value = whole / _POWERS[decimals]
    return at, FLOAT, np.float64(-value if negative else value).view(np.int64)  # type: ignore[return-value]


@inlined
def scalar(text: np.ndarray, at: int) -> tuple[int, int, int]:
    """Its end, its kind, and the bits of its number."""
    if byte_at(text, at) == _QUOTE:
        end, kind = _string(text, at)
        return end, kind, 0
    if byte_at(text, at) < _A:
        return _number(text, at)
    word = byte_at(text, at) | byte_at(text, at + 1) << 8 | byte_at(text, at + 2) << 16 | byte_at(text, at + 3) << 24
    if word == _FALSE and byte_at(text, at + 4) == _E:
        return at + 5, OTHER, 0
    return at + 4, OTHER if (word == _TRUE) | (word == _NULL) else INVALID, 0
