"""Totals over a whole replay or demo."""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np

from driftband.observe.text import printable
from driftband.schemas.batches import Outcomes, Results, Status, Totals, widths
from driftband.schemas.notices import Reject


class Summary:
    def __init__(self) -> None:
        self._totals = Totals()
        self._unreadable = self._intervals = self._rejects = 0
        self._levels: dict[float, Counter[str]] = defaultdict(Counter)
        self._alerts = Counter[str]()
        self.first_reject: Reject | None = None

    @property
    def books(self) -> Totals:
        return self._totals + Totals(unreadable=self._unreadable)

    def count_unreadable(self, rejects: list[Reject]) -> None:
        self._unreadable += len(rejects)
        self._count_rejects(rejects)

    def observe(self, results: Results) -> None:
        self._totals = results.totals
        self._intervals += sum(map(len, results.intervals))
        self._count_rejects(results.rejects)
        self._alerts.update(alert.kind for alert in results.alerts if alert.state == "firing" and not alert.escalates)
        for outcomes in results.outcomes:
            self._count(outcomes)

    def _count_rejects(self, rejects: list[Reject]) -> None:
        self._rejects += len(rejects)
        self.first_reject = self.first_reject or next(iter(rejects), None)

    def _count(self, outcomes: Outcomes) -> None:
        sizes = widths(outcomes.lower, outcomes.upper, outcomes.classes)
        for level in np.unique(outcomes.level).tolist():
            judged = (outcomes.level == level) & (outcomes.status != Status.WARMUP)
            finite = sizes[judged & np.isfinite(sizes)]
            self._levels[level].update(
                judged=int(judged.sum()),
                covered=int(outcomes.covered[judged].sum()),
                finite=len(finite),
                width=float(finite.sum()),  # type: ignore[call-overload]
            )

    def as_dict(self) -> dict[str, Any]:
        """Coverage and width leave out warm-up; width also leaves out unbounded intervals."""
        levels = [
            {
                "level": level,
                "judged": totals["judged"],
                "coverage": totals["covered"] / totals["judged"] if totals["judged"] else None,
                "mean_width": totals["width"] / totals["finite"] if totals["finite"] else None,
                "unbounded": totals["judged"] - totals["finite"],
            }
            for level, totals in sorted(self._levels.items())
        ]
        counts = {"intervals": self._intervals, "rejects": self._rejects, "alerts": dict(self._alerts)}
        return {"books": asdict(self.books), "levels": levels, **counts}

    def __str__(self) -> str:
        books = self.books
        lines = [
            f"{books.predictions:,} predictions and {books.labels:,} labels in {books.streams:,} "
            f"stream{'s' * (books.streams != 1)}; {books.predictions_matched:,} joined"
        ]
        for level in self.as_dict()["levels"]:
            width = "" if level["mean_width"] is None else f", mean width {level['mean_width']:.4g}"
            found = f"covered {level['coverage']:.1%}{width}" if level["judged"] else "still warming up"
            lines.append(f"level {level['level']:g}: {found}")
        for side in ("predictions", "labels"):
            fates = {fate: getattr(books, f"{side}_{fate}") for fate in ("waiting", "duplicate", "expired", "rejected")}
            if any(fates.values()):
                lines.append(f"other {side}: " + ", ".join(f"{n:,} {fate}" for fate, n in fates.items() if n))
        if books.unreadable:
            lines.append(f"unreadable records: {books.unreadable:,} rejected")
        if self.first_reject:
            lines.append(f"rejects: {self._rejects:,}; the first: {printable(self.first_reject.reason)}")
        lines.append("alerts: " + (", ".join(f"{n:,} {kind}" for kind, n in sorted(self._alerts.items())) or "none"))
        return "\n".join(lines)
