"""Calibration of many series in a pandas or polars frame, with no dataflow."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.operators.arrays import Pool
from driftband.operators.calibration import inputs
from driftband.operators.calibration.answers import Bands
from driftband.operators.calibration.bank import Bank
from driftband.operators.calibration.layers.base import SeriesName
from driftband.operators.calibration.scores import Prediction, Shape
from driftband.operators.steps import Steps
from driftband.schemas.batches import NS_PER_MS, STATUS_NAMES, Events, Status
from driftband.schemas.columns import objects
from driftband.schemas.settings.calibration import Rule
from driftband.schemas.texts import NO_TEXTS

ROLES = ("prediction", "label", "stream", "model", "horizon", "ts", "target_ts", "group", *Prediction._fields[1:])
_STEPS_A_BATCH = 65_536
_NEVER = np.iinfo(np.int64).max


class FrameCalibrator:
    """Intervals for each row of a frame. Each (stream, model, horizon) is a series, and goes on in the next frame.

    Keywords are those of `Calibrator`, and `pool` and `joint`.
    """

    def __init__(self, **settings: Any) -> None:
        self._rule = inputs.rule(settings)
        self._slots: dict[SeriesName, int] = {}
        self._shape: Shape | None = None
        self._tickets = Pool()
        self._tally = np.zeros((2, len(self._rule.levels)), np.int64)

    def run(self, frame: Any, delay: int | None = None, features: Sequence[str] = (), **columns: str) -> Any:
        """A frame of the same kind, with the same rows and index. Every label has been learnt on return.

        A label is known `delay` rows of its series later, and not before its `target_ts`. Left out, the delay is
        the `horizon` if that is a whole number and there is no `target_ts`, else 1. `columns` names those that do
        not have their role's name, as in `label="sales"`.
        """
        found, index = _find(frame, columns), inputs.index_of(frame)
        labels = inputs.labels(found["label"], index)
        rows = len(labels)
        names = list(
            zip(*(_names(found.get(role), rows, role) for role in ("stream", "model", "horizon")), strict=True)
        )
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        series = np.fromiter(map(numbers.__getitem__, names), np.int32, rows)
        times = {role: inputs.times(role, found[role], index) for role in ("ts", "target_ts") if role in found}
        ts = times.get("ts", times.get("target_ts", _positions(series) * NS_PER_MS))
        given = {"value": found["prediction"]} | {name: found.get(name) for name in Prediction._fields[1:]}
        begun = _begun(inputs.column("prediction", given["value"], rows), series, ts)
        fields: dict[str, Any] = dict(zip(Prediction._fields, inputs.columns(given, begun, index), strict=True))
        if features and self._rule.method.features_read:
            table = np.column_stack([_column(frame, name, needed=True) for name in features])
            fields["features"] = objects(inputs.features(table, rows, self._rule.method.features_read).tolist(), rows)
        if "group" in found:
            fields["group"] = objects(_names(found["group"], rows, "group"), rows)
        flags, targets = np.zeros(rows, bool), times.get("target_ts")
        events = Events(flags, NO_TEXTS, NO_TEXTS, flags, ts, position=ts, target_ts=targets, **fields)
        if delay is None:
            delays = [h if isinstance(h, int) and h > 0 and targets is None else 1 for *_, h in numbers]
        else:
            delays = [inputs.delay(delay)] * len(numbers)
        self._settle(inputs.shape_for(self._rule, self._shape, given))
        order = self._schedule(events, np.flatnonzero(begun), series, np.minimum(delays, rows + 1).astype(int), labels)
        return _like(frame, self._calibrate(events, self._open(list(numbers))[series], labels, *order))

    def coverage(self) -> Any:
        """The share of labels that were covered so far, past the warm-up, or a list by level. NaN before the first."""
        shares = [covered / judged if judged else np.nan for judged, covered in self._tally.T.tolist()]
        return shares if isinstance(self._rule.level, list) else shares[0]

    def __getstate__(self) -> dict[str, Any]:
        bank = None if self._shape is None else self._bank.snapshot(tickets=np.arange(0))
        settings = self._rule.model_dump(include=set(Rule.model_fields))
        return {
            "settings": settings,
            "names": list(self._slots),
            "shape": self._shape,
            "bank": bank,
            "tally": self._tally,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        FrameCalibrator.__init__(self, **state["settings"])
        self._tally = state["tally"].copy()
        if state["bank"]:
            self._settle(state["shape"])
            self._bank.restore(self._open(state["names"]), np.arange(0), state["bank"])

    def _settle(self, shape: Shape) -> None:
        if self._shape is None:
            self._shape, self._bank = shape, Bank(self._rule, shape)

    def _open(self, names: list[SeriesName]) -> np.ndarray:
        new, first = [name for name in names if name not in self._slots], len(self._slots)
        self._slots |= {name: first + number for number, name in enumerate(new)}
        self._bank.open(np.arange(first, len(self._slots)), new)
        return np.array([self._slots[name] for name in names], np.int32)

    def _schedule(
        self, events: Events, rows: np.ndarray, series: np.ndarray, delays: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The row of each step, and whether it learns."""
        rows = rows[np.lexsort((events.ts[rows], series[rows]))]
        places = np.arange(len(rows))
        # A label follows the last prediction that must not know it.
        last = places + delays[series[rows]] - 1
        in_time = last < np.searchsorted(series[rows], series[rows], "right")
        last = rows[np.where(in_time, last, places)]
        known = np.where(in_time, events.ts[last], _NEVER)
        ties = np.where(in_time, last + 0.5, places)
        if self._rule.pool or self._rule.joint:  # nor may the other series' predictions of that time
            ties = ties + len(events)
        if events.target_ts is not None:
            waits = events.target_ts[rows] > known
            known, ties = np.where(waits, events.target_ts[rows], known), np.where(waits, -1, ties)
        labelled = ~np.isnan(labels[rows])
        order = np.lexsort((np.append(rows, ties[labelled]), np.append(events.ts[rows], known[labelled])))
        return np.append(rows, rows[labelled])[order].astype(np.int32), order >= len(rows)

    def _calibrate(
        self, events: Events, slots: np.ndarray, labels: np.ndarray, step_rows: np.ndarray, learns: np.ndarray
    ) -> dict[str, np.ndarray]:
        bands, tickets = Bands.blank(len(labels), len(self._rule.levels)), np.empty(len(labels), np.int32)
        extra: dict[str, np.ndarray] = {}
        for start in range(0, len(learns), _STEPS_A_BATCH):
            rows, learn = step_rows[start : start + _STEPS_A_BATCH], learns[start : start + _STEPS_A_BATCH]
            issuing, learning = rows[~learn], rows[learn]
            tickets[issuing] = self._tickets.take(len(issuing))
            issued, judged = self._bank.advance(Steps(learn, slots[rows], tickets[rows], rows, labels[rows]), events)
            self._tickets.release(tickets[np.append(learning, issuing[np.isnan(labels[issuing])])])
            for name, column in bands._asdict().items():
                column[issuing] = getattr(issued, name)
            for name, at, column in (
                ("ellipsoid", issuing, None if issued.ellipsoid is None else _lists(issued.ellipsoid)),
                ("all_covered", learning, judged.all_covered),
            ):
                if column is not None:
                    extra.setdefault(name, np.full(bands.lower.shape, None))[at] = column
            counted = judged.status != Status.WARMUP
            self._tally += counted.sum(axis=0), (counted & judged.covered).sum(axis=0)
        by_level = {"lower": bands.lower, "upper": bands.upper, "status": np.array(STATUS_NAMES)[bands.status], **extra}
        suffixes = [f"_{level}" for level in self._rule.levels] if isinstance(self._rule.level, list) else [""]
        return {"center": bands.center} | {
            name + suffix: table[:, level] for level, suffix in enumerate(suffixes) for name, table in by_level.items()
        }


def _column(frame: Any, name: str, needed: bool) -> Any:
    if name in frame.columns:
        return frame[name]
    if name in getattr(getattr(frame, "index", None), "names", ()):
        return frame.index.get_level_values(name)
    if needed:
        raise UserError(f"the frame has no column {name!r}; it has {', '.join(map(str, frame.columns))}")
    return None


def _find(frame: Any, columns: Mapping[str, str]) -> dict[str, Any]:
    """The column for each role that has one."""
    if not hasattr(frame, "columns"):
        raise UserError("a FrameCalibrator takes a pandas or polars DataFrame")
    if unknown := columns.keys() - set(ROLES):
        raise UserError(f"unknown column role {min(unknown)}; the roles are {', '.join(ROLES)}")
    found = {role: _column(frame, columns.get(role, role), role in (*columns, "prediction", "label")) for role in ROLES}
    if found["ts"] is None and hasattr(frame, "index"):
        levels = map(frame.index.get_level_values, range(frame.index.nlevels))
        found["ts"] = next((level for level in levels if level.dtype.kind == "M"), None)
    return {role: column for role, column in found.items() if column is not None}


def _names(column: Any, rows: int, role: str) -> Iterator[Any]:
    """As text, but for a horizon that is a whole number. A blank is `None`, or the stream "default"."""
    blank = "default" if role == "stream" else None

    def name(value: Any) -> Any:
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        if value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT")):
            return blank
        return value if role == "horizon" and isinstance(value, int) else str(value)

    values = [None] * rows if column is None else column.to_list()
    return map({value: name(value) for value in set(values)}.__getitem__, values)


def _positions(series: np.ndarray) -> np.ndarray:
    """Each row's number within its series."""
    order, positions = np.argsort(series, kind="stable"), np.empty(len(series), np.int64)
    positions[order] = np.arange(len(series)) - np.searchsorted(series[order], series[order])
    return positions


def _begun(values: np.ndarray, series: np.ndarray, ts: np.ndarray) -> np.ndarray:
    """The rows from each series' first prediction on."""
    places, first = np.empty(len(ts), int), np.full(len(ts), len(ts))
    places[np.argsort(ts, kind="stable")] = np.arange(len(ts))
    np.minimum.at(first, series[~np.isnan(values)], places[~np.isnan(values)])
    return places >= first[series]


def _lists(vectors: np.ndarray) -> np.ndarray:
    """By row and level, an ellipsoid's vector as a list, or `None`."""
    lists = objects(vectors.reshape(-1, vectors.shape[-1]).tolist()).reshape(vectors.shape[:-1])
    return np.where(np.isnan(vectors[..., 0]), np.array(None), lists)


def _like(frame: Any, columns: dict[str, np.ndarray]) -> Any:
    if hasattr(frame, "index"):
        return type(frame)(columns, index=frame.index)
    return type(frame)({name: c.tolist() if c.dtype == object else c for name, c in columns.items()})
