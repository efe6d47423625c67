"""A column of ISO 8601 text to nanoseconds. polars does the parsing, given the format of each shape in the column."""

import re
from collections.abc import Sequence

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
_WHOLE = re.compile(_INTEGER)


def _shape(found: re.Match[str]) -> tuple[str, str]:
    """The pattern of all texts that are laid out like this one, and their format."""
    dash, gap, colon, seconds, point, zone = found.groups()
    pattern, form = dash.join([_YEAR, _TWO, _TWO]), dash.join(["%Y", "%m", "%d"])
    if gap:
        pattern, form = f"{pattern}{gap}{_TWO}{colon}{_TWO}", f"{form}{gap}%H{colon}%M"
    if seconds:
        pattern, form = f"{pattern}{colon}{_TWO}(?:[{point or '.'}][0-9]+)?", f"{form}{colon}%S%.f"
    return (pattern + _ZONE, form + "%#z") if zone else (pattern, form)


def parse(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each text's number and form: epoch nanoseconds, the same on a local clock, or a plain integer.

    A leap second is read as the second that follows it.
    """
    import polars as pl  # a third of a second, which a pipeline with epoch times need not spend

    numbers, forms = np.zeros(len(texts), np.int64), np.full(len(texts), INVALID, np.int8)
    unread, row, column = np.ones(len(texts) + 1, bool), 0, None
    while row < len(texts):
        is_integer, found = _WHOLE.fullmatch(texts[row]), _TIME.fullmatch(texts[row])
        if is_integer or found:
            if column is None:
                column = pl.Series(
                    texts if "".join(texts).isascii() else [t * t.isascii() for t in texts], dtype=pl.String
                )
            if is_integer or not found:
                pattern, kind, read = _INTEGER, INTEGER, pl.first().cast(pl.Int64, strict=False)
            else:
                (pattern, form), kind = _shape(found), ABSOLUTE if found["zone"] else LOCAL
                read = pl.first().str.replace(",", ".", literal=True) if found["point"] == "," else pl.first()
                read = read.str.to_datetime(form, time_unit="ns", strict=False, cache=False).to_physical()
            fits = column.str.contains(f"^{pattern}$")
            rows, values = np.flatnonzero(fits.to_numpy()), column.filter(fits).to_frame().select(read).to_series()
            numbers[rows], unread[rows] = values.fill_null(0).to_numpy(), False
            forms[rows] = np.where(values.is_null().to_numpy(), INVALID, kind) if values.has_nulls() else kind
        row += 1 + int(unread[row + 1 :].argmax())
    return numbers, forms
