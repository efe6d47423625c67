"""A column of ISO 8601 text to nanoseconds. The standard library stops at microseconds and numpy at zones."""

import numpy as np

from driftband.jit import kernel, part

INVALID, ABSOLUTE, LOCAL, INTEGER = range(4)
_DASH, _PLUS, _COLON, _DOT, _COMMA, _SPACE, _T, _Z, _ZERO = b"-+:., TZ0"
_LOWER_CASE = 32
_LAST_SECOND = 9_000_000_000


@part
def _digits(text: np.ndarray, at: int, count: int) -> int:
    """Negative unless all are digits. The text ends in one that is not, so this never runs past it."""
    number = 0
    for place in range(at, at + count):
        digit = int(text[place]) - _ZERO
        if not 0 <= digit <= 9:
            return -1
        number = number * 10 + digit
    return number


@part
def _days(year: int, month: int) -> int:
    """From 1970 to the first of the month, counting years from March so that a leap day comes last."""
    year, month = (year - 1, month + 9) if month < 3 else (year, month - 3)
    return year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


@part
def _instant(text: np.ndarray, at: int, end: int) -> tuple[int, int]:
    year, month, day = _digits(text, at, 4), _digits(text, at + 5, 2), _digits(text, at + 8, 2)
    if text[at + 7] != _DASH or year < 0 or not 1 <= month <= 12:
        return 0, INVALID
    if day < 1 or day > _days(year, month + 1) - _days(year, month):
        return 0, INVALID
    seconds, fraction, form = (_days(year, month) + day - 1) * 86_400, 0, LOCAL
    at += 10
    if at < end:
        hour, minute, second = _digits(text, at + 1, 2), _digits(text, at + 4, 2), 0
        if not (text[at] == _SPACE or text[at] | _LOWER_CASE == _T | _LOWER_CASE) or text[at + 3] != _COLON:
            return 0, INVALID
        at += 6
        if at < end and text[at] == _COLON:
            second = _digits(text, at + 1, 2)
            at += 3
            if at < end and (text[at] == _DOT or text[at] == _COMMA) and _digits(text, at + 1, 1) >= 0:
                at, worth = at + 1, 100_000_000
                while _digits(text, at, 1) >= 0:
                    at, fraction, worth = at + 1, fraction + _digits(text, at, 1) * worth, worth // 10
        if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60):
            return 0, INVALID
        seconds += hour * 3_600 + minute * 60 + second
    if at < end and text[at] | _LOWER_CASE == _Z | _LOWER_CASE:
        at, form = at + 1, ABSOLUTE
    elif at < end and (text[at] == _PLUS or text[at] == _DASH):
        sign = 1 if text[at] == _PLUS else -1
        hour, minute = _digits(text, at + 1, 2), 0
        at += 3
        if at < end:
            at += 3 if text[at] == _COLON else 2
            minute = _digits(text, at - 2, 2)
        if not (0 <= hour < 24 and 0 <= minute < 60):
            return 0, INVALID
        seconds, form = seconds - sign * (hour * 3_600 + minute * 60), ABSOLUTE
    if at != end or abs(seconds) >= _LAST_SECOND:
        return 0, INVALID
    return seconds * 1_000_000_000 + fraction, form


@kernel
def _parse(text: np.ndarray, ends: np.ndarray, numbers: np.ndarray, forms: np.ndarray) -> None:
    at = 0
    for row in range(len(numbers)):
        end = ends[row]
        if end - at >= 10 and text[at + 4] == _DASH:
            numbers[row], forms[row] = _instant(text, at, end)
        elif 0 < end - at < 19 or (end - at == 19 and text[at] < _ZERO + 9):
            numbers[row] = _digits(text, at, end - at)
            forms[row] = INTEGER if numbers[row] >= 0 else INVALID
        at = end + 1


def parse(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each text's number and form: epoch nanoseconds, the same on a local clock, or a plain integer."""
    # The padding lets the kernel look a few places past the end of the last text.
    text = np.frombuffer(("\n".join(texts) + "\n" + " " * 16).encode("ascii", "replace"), np.uint8)
    ends = np.flatnonzero(text == ord("\n"))
    if len(ends) > len(texts) > 0:
        return parse([one.replace("\n", "?") for one in texts])
    numbers, forms = np.zeros(len(texts), np.int64), np.full(len(texts), INVALID, np.int8)
    _parse(text, ends, numbers, forms)
    return numbers, forms
