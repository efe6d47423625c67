"""A cohort: the series that share a rule and a score, with their bank of calibrators and their monitors."""

from typing import Any

import numpy as np

from driftband.operators.arrays import Pool, grown
from driftband.operators.calibration.bank import Bank
from driftband.operators.monitors import SeriesMonitors
from driftband.operators.processor.scorecards import Scorecards
from driftband.operators.steps import NOT_PUBLISHED, Issued, Judged
from driftband.schemas.batches import Intervals, Outcomes
from driftband.schemas.settings.alerts import AlertSettings
from driftband.schemas.settings.calibration import Rule
from driftband.schemas.texts.lists import of_numbers

Echo = dict[str, Any]  # columns of the input that the output repeats


def _flat(column: Any, levels: int, rows: int) -> Any:
    if isinstance(column, np.ndarray) and column.ndim > 1:
        return column.ravel()
    return column if len(column) == levels * rows else column.repeat(levels)


class Cohort:
    def __init__(self, pattern: str | None, rule: Rule, shape: int, alerts: AlertSettings) -> None:
        """A cohort with no pattern is retired: it takes no new prediction, and judges those still waiting."""
        self.pattern, self.rule, self.shape = pattern, rule, shape
        self.levels = np.array(rule.levels)
        self.bank = Bank(rule, shape)
        self.monitors = SeriesMonitors(alerts, rule.levels, of_classes=not self.bank.wants_number)
        self.slots = Pool()
        self.series = np.empty(0, np.int32)  # by slot
        self.scorecards = Scorecards(self.levels)

    def open(self, series: np.ndarray, names: np.ndarray) -> np.ndarray:
        """Each name begins with a stream, model and horizon."""
        slots = self.slots.take(len(series))
        self.series = grown(self.series, self.slots.size)
        self.series[slots] = series
        self.bank.open(slots, [name[:3] for name in names.tolist()] if self.bank.needs_names else ())
        self.monitors.open(slots)
        self.scorecards.open(slots)
        return slots

    def intervals(self, issued: Issued, echo: Echo) -> Intervals:
        columns = echo | issued.columns()
        if issued.ellipsoid is not None:
            columns["ellipsoid"] = of_numbers(issued.ellipsoid.reshape(issued.status.size, -1))
        return Intervals(**self._by_level(columns))

    def outcomes(self, judged: Judged, echo: Echo) -> Outcomes:
        shown = {name: c for name, c in judged.columns().items() if name in Outcomes.__dataclass_fields__}
        outcomes = Outcomes(**self._by_level(echo | shown))
        published = outcomes.status != NOT_PUBLISHED
        return outcomes if published.all() else outcomes.take(published)

    def _by_level(self, columns: Echo) -> Echo:
        """One row for each level of each row."""
        count, rows = len(self.levels), len(columns["id"])
        flat = {name: _flat(column, count, rows) for name, column in columns.items()}
        return flat | {"level": self.levels[None].repeat(rows, 0).ravel()}

    def snapshot(self, slots: np.ndarray, tickets: np.ndarray) -> dict[str, Any]:
        return {
            "retired": self.pattern is None,
            "rule": self.rule.model_dump_json(include=set(Rule.model_fields), exclude_unset=True),
            "shape": self.shape,
            "bank": self.bank.snapshot(slots, tickets),
            "monitors": self.monitors.snapshot(slots),
            "scorecards": self.scorecards.snapshot(slots),
        }

    def restore(self, slots: np.ndarray, tickets: np.ndarray, stored: dict[str, Any]) -> None:
        self.bank.restore(slots, tickets, stored["bank"])
        self.monitors.restore(slots, stored["monitors"])
        if stored.get("scorecards"):
            self.scorecards.restore(slots, stored["scorecards"])
