"""A column of ISO 8601 text to nanoseconds. polars does the parsing, given the format of each shape in the column."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

INVALID, ABSOLUTE, LOCAL, INTEGER = range(4)

# polars wraps round, with no error, at the ends of what nanoseconds can count.
_YEAR = "(?:16[89][0-9]|1[7-9][0-9]{2}|2[01][0-9]{2}|22[0-5][0-9])"
_TWO, _ZONE = "[0-9]{2}", "(?:[Zz]|[-+][0-9]{2}(?::?[0-9]{2})?)"
_INTEGER = "(?:[0-9]{1,18}|[0-8][0-9]{18})"
_TIME = re.compile(
    f"{_YEAR}(?P<dash>-?){_TWO}(?P=dash){_TWO}(?:(?P<gap>[Tt ]){_TWO}(?P<colon>:?){_TWO}"
    f"(?P<seconds>(?P=colon){_TWO}(?:(?P<point>[.,])[0-9]+)?)?(?P<zone>{_ZONE})?)?"
)
_NONE = -(2**63)
_WHOLE = re.compile(_INTEGER)


@cache
def _shape(dash: str, gap: str | None, colon: str, seconds: bool, comma: bool, zone: bool) -> tuple[str, Any]:
    """The pattern of all texts that are laid out like this, and the expression that reads them."""
    import polars as pl

    pattern, form = dash.join([_YEAR, _TWO, _TWO]), dash.join(["%Y", "%m", "%d"])
    if gap:
        pattern, form = f"{pattern}{gap}{_TWO}{colon}{_TWO}", f"{form}{gap}%H{colon}%M"
    if seconds:
        pattern, form = f"{pattern}{colon}{_TWO}(?:[{',' if comma else '.'}][0-9]+)?", f"{form}{colon}%S%.f"
    text = pl.first().str.replace(",", ".", literal=True) if comma else pl.first()
    times = text.str.to_datetime(form + "%#z" * zone, time_unit="ns", strict=False, cache=False)
    return pattern + _ZONE * zone, times.to_physical()


def _read(texts: Sequence[str], found: re.Match[str] | None) -> tuple[np.ndarray, np.ndarray]:
    """Which texts have the shape of the one `found`, or else are integers; and their numbers, or `_NONE`."""
    import polars as pl  # a third of a second, which a pipeline with epoch times need not spend

    pattern, read = _INTEGER, pl.first().cast(pl.Int64, strict=False)
    if found:
        dash, gap, colon, seconds, point, zone = found.groups()
        pattern, read = _shape(dash, gap, colon, bool(seconds), point == ",", bool(zone))
    column = pl.Series(texts, dtype=pl.String).to_frame()
    both = column.select(fits=pl.first().str.contains(f"^{pattern}$"), numbers=read.fill_null(_NONE))
    return both["fits"].to_numpy(), both["numbers"].to_numpy()


def parse(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each text's number and form: epoch nanoseconds, the same on a local clock, or a plain integer.

    A leap second is read as the second that follows it.
    """
    if not "".join(texts).isascii():
        texts = [text if text.isascii() else "" for text in texts]
    numbers, forms = np.zeros(len(texts), np.int64), np.full(len(texts), INVALID, np.int8)
    unread, row = np.ones(len(texts) + 1, bool), 0
    while row < len(texts):
        found = None if (is_integer := _WHOLE.fullmatch(texts[row])) else _TIME.fullmatch(texts[row])
        if is_integer or found:
            fits, read = _read(texts, found)
            valid, form = fits & (read != _NONE), INTEGER if not found else ABSOLUTE if found["zone"] else LOCAL
            unread[:-1][fits], numbers[valid], forms[valid] = False, read[valid], form
        row += 1 + int(unread[row + 1 :].argmax())
    return numbers, forms
