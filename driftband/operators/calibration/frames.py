"""Calibration of many series in a pandas or polars frame, with no dataflow."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from driftband.operators.arrays import Pool
from driftband.operators.calibration import answers, frame_columns, inputs
from driftband.operators.calibration.bank import Bank
from driftband.operators.calibration.frame_order import Batch, Schedule, have_begun, in_order
from driftband.operators.calibration.layers.base import SeriesName
from driftband.operators.calibration.scores import Prediction, Shape
from driftband.operators.steps import Steps
from driftband.schemas.batches import Events, Status
from driftband.schemas.columns import BLANK, objects
from driftband.schemas.settings.calibration import Rule
from driftband.schemas.texts import NO_TEXTS, Texts


class FrameCalibrator:
    """Intervals for each row of a pandas or polars frame that holds many series.

    Each (stream, model, horizon) is a series, and goes on in the next frame. Keywords are the calibration keys of the
    [settings](settings.md#top-level), as for `Calibrator`, and also [`pool` and `joint`](sharing.md). It can be
    pickled. It makes no class sets.

    With `pool=True`, a new stream has bounds from its first row:

    >>> import numpy as np
    >>> import polars as pl
    >>> from driftband import FrameCalibrator
    >>> labels = np.random.default_rng(0).normal(size=1_000)
    >>> shop = FrameCalibrator(pool=True)
    >>> _ = shop.run(pl.DataFrame({"stream": np.arange(1_000) % 50, "prediction": 0.0, "label": labels}))
    >>> shop.run(pl.DataFrame({"stream": "new", "prediction": 0.0, "label": 0.3}))["status"].to_list()
    ['ok']
    """

    def __init__(self, **settings: Any) -> None:
        self._rule = inputs.rule(settings)
        self._is_shared = bool(self._rule.pool or self._rule.joint)
        self._slots: dict[SeriesName, int] = {}
        self._shape: Shape | None = None
        self._tickets = Pool()
        self._tally = np.zeros((len(self._rule.levels), 2), np.int64)

    def run(self, frame: Any, delay: int | None = None, features: Sequence[str] = (), **columns: str) -> Any:
        """A frame of the same kind, with the same rows and index, that has `center`, `lower`, `upper` and `status`.

        With a list of levels the last three are named `lower_0.9` and so on. Rows may come in any order. Every label
        has been learnt on return.

        | Column | Meaning |
        | --- | --- |
        | `prediction` | Required. A series may begin with blanks. |
        | `label` | Required. A row with a blank gets its interval, and teaches nothing. |
        | `stream`, `model`, `horizon` | Name the series. |
        | `ts` | When it was predicted. Left out: a pandas index of times, else `target_ts`, else the row's number. |
        | `target_ts`, `group`, `lower`, `upper`, `scale`, `weight` | As in [a prediction](events.md). |

        Keywords give these columns other names, which may be levels of a pandas index, and `features` lists columns.
        A label is known `delay` rows of its series later, and not before its `target_ts`. Left out, `delay` is the
        `horizon` if that is a whole number and there is no `target_ts`, else 1.

        >>> import pandas as pd
        >>> from driftband import FrameCalibrator
        >>> sales = pd.DataFrame({"sku": ["tea", "jam"] * 30, "sold": [n % 7 for n in range(60)], "prediction": 3.0})
        >>> found = FrameCalibrator(level=[0.8, 0.99]).run(sales, stream="sku", label="sold")
        >>> found[["status_0.8", "status_0.99", "upper_0.99"]].tail(2)
           status_0.8 status_0.99  upper_0.99
        58         ok      warmup         inf
        59         ok      warmup         inf
        """
        found, index = frame_columns.by_role(frame, columns), inputs.index_of(frame)
        labels = inputs.labels(found["label"], index)
        rows = len(labels)
        series, names = frame_columns.series(found, rows)
        times = {role: inputs.times(role, found[role], index) for role in ("ts", "target_ts") if role in found}
        order, ts = in_order(series, times.get("ts", targets := times.get("target_ts")))
        given = {"value": found["prediction"]} | {name: found.get(name) for name in Prediction._fields[1:]}
        begun = have_begun(inputs.column("prediction", given["value"], rows), series, order)
        checked = zip(Prediction._fields, inputs.columns(given, begun, index), strict=True)
        fields: dict[str, Any] = {name: values for name, values in checked if given[name] is not None}
        if features and (most := self._rule.method.features_read):
            table = np.column_stack([frame_columns.column(frame, name) for name in features])
            fields["features"] = objects(inputs.features(table, rows, most).tolist(), rows)
        if "group" in found:
            codes, groups = frame_columns.names(found["group"], "group")
            fields["group"] = Texts.of(groups)[codes]
        flags = np.zeros(rows, bool)
        events = Events(flags, NO_TEXTS, NO_TEXTS, flags, ts, position=ts, target_ts=targets, **fields)
        if delay is None:
            delays = [ahead if isinstance(ahead, int) and ahead > 0 and targets is None else 1 for *_, ahead in names]
        else:
            delays = [inputs.delay(delay)] * len(names)
        self._settle(inputs.shape_for(self._rule, self._shape, given))
        schedule = Schedule(events, series, np.minimum(delays, rows + 1).astype(int), labels, self._is_shared)
        batches = schedule.batches(order if begun.all() else order[begun[order]])
        return frame_columns.like(frame, self._calibrate(events, self._open(names)[series], labels, batches))

    def coverage(self) -> Any:
        """The share of all series' labels that were covered so far, past the warm-up, or a list by level.

        It is NaN before the first.

        >>> import numpy as np
        >>> import polars as pl
        >>> from driftband import FrameCalibrator
        >>> labels = np.random.default_rng(0).normal(size=9_000)
        >>> calibrator = FrameCalibrator(level=0.8)
        >>> _ = calibrator.run(pl.DataFrame({"stream": np.arange(9_000) % 3, "prediction": 0.0, "label": labels}))
        >>> round(calibrator.coverage(), 1)
        0.8
        """
        return answers.coverage(self._tally, isinstance(self._rule.level, list))

    def __getstate__(self) -> dict[str, Any]:
        return {
            "settings": self._rule.model_dump(include=set(Rule.model_fields)),
            "names": list(self._slots),
            "shape": self._shape,
            "bank": None if self._shape is None else self._bank.snapshot(tickets=np.arange(0)),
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

    def _calibrate(
        self, events: Events, slots: np.ndarray, labels: np.ndarray, batches: Iterable[Batch]
    ) -> dict[str, np.ndarray]:
        bands, tickets = answers.blank_bands(len(labels), len(self._rule.levels)), np.empty(len(labels), np.int32)
        extra: dict[str, np.ndarray] = {}
        for rows, learn in batches:
            issuing, learning = rows[~learn], rows[learn]
            tickets[issuing] = self._tickets.take(len(issuing))
            issued, judged = self._bank.advance(Steps(learn, slots[rows], tickets[rows], rows, labels[rows]), events)
            self._tickets.release(tickets[np.append(learning, issuing[np.isnan(labels[issuing])])])
            for name, column in bands._asdict().items():
                column[issuing] = getattr(issued, name)
            for name, at, column in (
                ("ellipsoid", issuing, issued.ellipsoid),
                ("all_covered", learning, judged.all_covered),
            ):
                if column is not None:
                    if name not in extra:
                        extra[name] = np.full((len(labels), *column.shape[1:]), BLANK[column.dtype.kind])
                    extra[name][at] = column
            counted = judged.status != Status.WARMUP
            self._tally += np.column_stack([counted.sum(axis=0), (counted & judged.covered).sum(axis=0)])
        by_level = {"lower": bands.lower, "upper": bands.upper, "status": bands.status, **extra}
        suffixes = [f"_{level}" for level in self._rule.levels] if isinstance(self._rule.level, list) else [""]
        return {"center": bands.center} | {
            name + suffix: table[:, level] for level, suffix in enumerate(suffixes) for name, table in by_level.items()
        }
