"""A frame's columns, of text or of any Parquet type, as the columns that the decoder of messages takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from driftband.errors import UserError
from driftband.formats.decoding.tables import Column, ColumnTable, Table
from driftband.formats.files.blocks import Request, Role
from driftband.formats.files.dates import Dates
from driftband.formats.files.numbers import Numbers, Units
from driftband.schemas.columns import NO_TIME, objects
from driftband.schemas.settings.files import FileSettings
from driftband.schemas.times import LAST_TIME, UNITS, LocalNanoseconds, Nanoseconds, horizons_ahead

# Names keep these as text: NA is also a region.
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", r"\N"]
_TEXT_ROLES = (Role.CARRIED, Role.ID, Role.NAME, Role.CLASS)
_NUMBER_ROLES = (Role.NUMBER, Role.TRUTH)
# As a class, a float would lose the zero of 01 and the end of a 64-bit code.
_CODE = r"^(?:0[0-9]+|[0-9]{16,})$"
_WHOLE = r"^[0-9]{1,15}\.0+$"
_UNSEEN = r"[\x00\u200b\u2060\ufeff]|\x1b\[[0-9;]*m"  # padding, spaces of no width, and a terminal's colours
_LAST_SECOND = LAST_TIME // UNITS["s"]


def columns_at(path: tuple[str, ...], names: Sequence[str]) -> list[str]:
    """The columns that hold a path: itself, the struct around it, those of `date+time`, or `probs.*`."""
    name = ".".join(path)
    for found in ([name], path[:1], name.split("+")):
        if found and set(found) <= set(names):
            return list(found)
    return [other for other in names if other.startswith(f"{name}.")]


class Cells:
    """Converts one file's blocks. `separator` is `None` when its columns have types."""

    def __init__(self, path: Path, settings: FileSettings, separator: str | None) -> None:
        self._numbers, self._dates = Numbers(path, settings.decimal, separator), Dates(path, settings)
        self._path, self._untyped, self._units = path, separator is not None, Units()

    def units(self) -> list[str]:
        return sorted(set(self._units.by_column.values()) - {""})

    def table(self, frame: pl.DataFrame, lines: np.ndarray, request: Request) -> Table:
        found = {
            path: self._without_blanks(cells, role)
            for path, role in request.roles.items()
            if len(frame) and (cells := _cells_at(frame, path)) is not None
        }
        numeric = {
            path: self._units.without(cells, may_be_classes=request.roles[path] == Role.TRUTH)
            for path, cells in found.items()
            if request.roles[path] in _NUMBER_ROLES and cells.dtype == pl.String
        }
        self._check_units([cells.name for path, cells in numeric.items() if path in request.comparable])
        shares = [
            cells for path, cells in found.items() if request.roles[path] == Role.PROBS and cells.dtype == pl.String
        ]
        self._numbers.settle([*numeric.values(), *shares], lines)
        found |= numeric
        columns = {path: self._column(cells, request.roles[path], lines, request) for path, cells in found.items()}
        return ColumnTable(columns, np.arange(len(lines)))

    def _check_units(self, names: list[str]) -> None:
        units = {self._units.by_column[name]: name for name in names if name in self._units.by_column}
        if len(units) > 1:
            both = " and ".join(f"{name!r} in {unit or 'no unit'}" for unit, name in units.items())
            raise UserError(f"{self._path} has {both}; write predictions and labels in one unit")

    def _without_blanks(self, cells: pl.Series, role: Role) -> pl.Series:
        if cells.dtype in (pl.Categorical, pl.Enum) or (cells.dtype == pl.Decimal and role < Role.NUMBER):
            cells = cells.cast(pl.String)
        if cells.dtype.is_float():
            return cells.fill_nan(None)
        if cells.dtype != pl.String or (role in _TEXT_ROLES and not self._untyped):
            return cells
        blank = cells.is_in([""] if role in _TEXT_ROLES else MISSING).fill_null(False)
        return cells.set(blank, None) if blank.any() else cells

    def _column(self, cells: pl.Series, role: Role, lines: np.ndarray, request: Request) -> Column | None:
        if cells.dtype in (pl.Date, pl.Datetime):
            if role == Role.TIME:
                return _instants(cells, request.mapping.timezone)
            return _plain(cells.dt.to_string("iso:strict"))
        if role >= Role.TIME and (cells.dtype == pl.String or cells.dtype.is_numeric()):
            return _plain(self._dates.read(cells, lines, request))
        if role == Role.HORIZON and cells.dtype == pl.Duration:
            spans = cells.dt.total_nanoseconds().fill_null(NO_TIME).to_numpy()
            return Column.scan(horizons_ahead(np.zeros_like(spans), spans, "ns").tolist())
        if role == Role.PROBS and cells.dtype == pl.String and not (one := self._numbers.read(cells)).is_null().all():
            return _or_text(one, cells)
        if role == Role.PROBS:
            return Column.scan([self._probs(cell) for cell in cells.to_list()])
        if role in (Role.ID, Role.NAME) and (self._untyped or cells.dtype.is_float()):
            cells = _without_points(cells)
        if cells.dtype != pl.String:
            return _plain(cells)
        if role == Role.NAME:
            return _plain(_composed(cells) if self._untyped else cells)
        if role in (*_NUMBER_ROLES, Role.CLASS):
            numbers = self._numbers.read(cells)
            if role != Role.NUMBER and (codes := cells.str.contains(_CODE).fill_null(False)).any():
                numbers = numbers.set(codes, None)
            return _or_text(numbers, cells)
        if role == Role.HORIZON and self._untyped:
            horizons = {cell: _horizon(cell) for cell in cells.drop_nulls().unique()}
            return Column.scan(list(map(horizons.get, cells.to_list())))
        return _plain(cells)

    def _probs(self, cell: Any) -> Any:
        """JSON in a cell, a Parquet map, or a column for each class."""
        cell = _from_json(cell) if isinstance(cell, str) else cell
        if isinstance(cell, list) and cell and isinstance(cell[0], dict) and set(cell[0]) == {"key", "value"}:
            cell = {entry.get("key"): entry.get("value") for entry in cell if isinstance(entry, dict)}
        if not isinstance(cell, dict):
            return cell
        return {name: _share(share) for name, share in cell.items() if share not in (None, "")} or None


def _cells_at(frame: pl.DataFrame, path: tuple[str, ...]) -> pl.Series | None:
    name, names = ".".join(path), columns_at(path, frame.columns)
    if names == [name]:
        return frame[name]
    if names == name.split("+"):
        return frame.select(pl.concat_str(names, separator=" ").alias(name)).to_series()
    if names != [path[0]]:
        parts = {other.removeprefix(f"{name}."): frame[other] for other in names}
        return pl.DataFrame(parts).to_struct(name) if parts else None
    cells = frame[path[0]]
    for field in path[1:]:
        if cells.dtype != pl.Struct or field not in cells.struct.fields:
            return None
        cells = cells.struct.unnest()[field]
    return cells


def _plain(cells: pl.Series) -> Column | None:
    if cells.has_nulls() or not (cells.dtype == pl.String or cells.dtype.is_numeric()):
        return Column.scan(cells.to_list())
    if cells.dtype == pl.String:
        return Column.of_utf8(cells.str.join().cast(pl.Binary).item(), cells.str.len_bytes().to_numpy().astype(int))
    if cells.dtype in (pl.Decimal, pl.Int128, pl.UInt64):
        return Column.scan(cells.to_list())
    return Column(cells.to_numpy(), {float if cells.dtype.is_float() else int})


def _without_points(cells: pl.Series) -> pl.Series:
    """pandas writes a column of integers as 7.0, 8.0 once it has a gap. Past 15 digits they are already spoilt."""
    texts = cells.cast(pl.String)
    if texts.head(1).str.contains(_WHOLE).all() and texts.str.contains(_WHOLE).all():
        return texts.str.replace(r"\.0+$", "")
    return cells


def _composed(cells: pl.Series) -> pl.Series:
    """An accent is one character and a space is a space, however the program that saved the file wrote them."""
    if not cells.str.contains("[^ -~]").any():
        return cells
    return cells.str.replace_all(_UNSEEN, "").str.replace_all(r"\p{Zs}", " ").str.normalize("NFC")


def _instants(cells: pl.Series, zone: str) -> Column | None:
    unfit = (cells.dt.epoch("s").abs() >= _LAST_SECOND).fill_null(True).to_numpy()
    times = np.where(unfit, 0, cells.dt.epoch("ns").fill_null(0).to_numpy())
    is_local = zone != "UTC" and getattr(cells.dtype, "time_zone", None) is None
    if not (is_local or unfit.any()):
        return Column(times.view("datetime64[ns]"), {np.datetime64})
    values = objects(map(LocalNanoseconds if is_local else Nanoseconds, times.tolist()), len(times))
    values[unfit] = np.where(cells.filter(unfit).is_null().to_numpy(), None, "out of range")  # type: ignore[call-overload]
    return Column.scan(values.tolist())


def _or_text(numbers: pl.Series, cells: pl.Series) -> Column | None:
    """A cell that is no number keeps its text, as a class or to be refused."""
    if not numbers.has_nulls():
        return _plain(numbers)
    values, rows = numbers.to_list(), (numbers.is_null() & cells.is_not_null()).arg_true()
    for row, text in zip(rows, cells.gather(rows), strict=True):
        values[row] = _from_json(text) if text.startswith("[") else text
    return Column.scan(values)


def _from_json(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError:
        return text


def _horizon(text: str) -> Any:
    number = _from_json(text)
    return number if type(number) in (int, float) else text


def _share(share: Any) -> Any:
    try:
        return float(share.replace(",", ".")) if isinstance(share, str) else share
    except ValueError:
        return share
