"""Takes columns out of a pandas or polars frame, and makes a frame of the same kind. Neither library is imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.operators.calibration.layers.base import SeriesName
from driftband.operators.calibration.scores import Prediction
from driftband.schemas.batches import STATUS_NAMES
from driftband.schemas.columns import objects

_NAMING = ("stream", "model", "horizon")
ROLES = ("prediction", "label", *_NAMING, "ts", "target_ts", "group", *Prediction._fields[1:])


def _is_pandas(frame: Any) -> bool:
    return hasattr(frame, "index")


def column(frame: Any, name: str, needed: bool = True) -> Any:
    if name in frame.columns:
        return frame[name]
    if _is_pandas(frame) and name in frame.index.names:
        return frame.index.get_level_values(name)
    if needed:
        raise UserError(f"the frame has no column {name!r}; it has {', '.join(map(str, frame.columns))}")
    return None


def by_role(frame: Any, renamed: Mapping[str, str]) -> dict[str, Any]:
    """The column for each role that has one."""
    if not hasattr(frame, "columns"):
        raise UserError("a FrameCalibrator takes a pandas or polars DataFrame")
    if unknown := renamed.keys() - set(ROLES):
        raise UserError(f"unknown column role {min(unknown)}; the roles are {', '.join(ROLES)}")
    found = {role: column(frame, renamed.get(role, role), role in (*renamed, "prediction", "label")) for role in ROLES}
    if found["ts"] is None and _is_pandas(frame):
        levels = map(frame.index.get_level_values, range(frame.index.nlevels))
        found["ts"] = next((level for level in levels if level.dtype.kind == "M"), None)
    return {role: values for role, values in found.items() if values is not None}


def _name(value: Any, role: str) -> Any:
    """As text, but for a horizon that is a whole number. A blank is `None`, or the stream "default"."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    if value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT")):
        return "default" if role == "stream" else None
    return value if role == "horizon" and isinstance(value, int) else str(value)


def names(values: Any, role: str) -> tuple[np.ndarray, list[Any]]:
    """Each row's index into a list of names. Values that are spelt differently may give the same name."""
    if hasattr(values, "factorize"):  # pandas
        codes, distinct = values.factorize(use_na_sentinel=False)
    else:
        distinct = values.rename("name").unique(maintain_order=True)
        numbered, rows = distinct.to_frame().with_row_index(), values.to_frame("name")
        codes = rows.join(numbered, "name", "left", nulls_equal=True, maintain_order="left")["index"].to_numpy()
    return codes, [value if type(value) is str else _name(value, role) for value in distinct.to_list()]


def series(found: Mapping[str, Any], rows: int) -> tuple[np.ndarray, list[SeriesName]]:
    """Each row's series, as an index into a list of the distinct ones."""
    roles = {role: names(found[role], role) for role in _NAMING if role in found}
    codes, count = np.zeros(rows, np.int64), min(rows, 1)
    for own_codes, own in roles.values():
        codes, count = codes * len(own) + own_codes, count * len(own)
        if count > len(own):  # most combinations may not occur
            occurring, codes = np.unique(codes, return_inverse=True)
            count = len(occurring)
    samples = np.empty(count, np.int64)  # a row of each combination
    samples[codes] = np.arange(rows)
    parts = [
        objects(roles[role][1])[roles[role][0][samples]].tolist() if role in roles else [_name(None, role)] * count
        for role in _NAMING
    ]
    numbers: dict[Any, int] = {}
    merged = [numbers.setdefault(name, len(numbers)) for name in zip(*parts, strict=True)]
    return np.array(merged, np.int32)[codes], list(numbers)


def _vectors(frame: Any, table: np.ndarray) -> Any:
    """An array for each row of the table, or a blank if it begins with NaN."""
    blank = np.isnan(table[:, 0])
    if _is_pandas(frame):
        return np.where(blank, np.array(None), objects(table, len(table)))
    columns = type(frame)({"vectors": table, "given": ~blank})
    return columns["vectors"].zip_with(columns["given"], columns["vectors"].clear(1))


def like(frame: Any, columns: dict[str, np.ndarray]) -> Any:
    """Columns of `Status` codes become text, and tables become columns of arrays."""
    statuses = type(frame)({"status": STATUS_NAMES})["status"]
    statuses = statuses.array if _is_pandas(frame) else statuses
    named = {name: statuses[values] if values.dtype == np.int8 else values for name, values in columns.items()}
    named |= {name: _vectors(frame, values) for name, values in columns.items() if values.ndim > 1}
    if _is_pandas(frame):
        return type(frame)(named, index=frame.index, copy=False)
    return type(frame)(named | {name: values.tolist() for name, values in columns.items() if values.dtype == object})
