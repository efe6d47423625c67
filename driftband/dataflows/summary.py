"""Totals over a whole replay or demo."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from driftband.observe.causes import Causes
from driftband.observe.figures import breakdown, by_level
from driftband.observe.text import joint_coverage, printable, score_table
from driftband.observe.variants import Variants
from driftband.operators.arrays import grown
from driftband.operators.processor.scorecards import COUNTS, SCORECARD, SUMS, tally
from driftband.schemas.batches import Results, Totals
from driftband.schemas.notices import Reject

_ROWS_PRINTED = 24  # a longer breakdown would scroll off a terminal, and is in the report


class Summary:
    def __init__(self) -> None:
        self._totals = Totals()
        self._unreadable = self._intervals = self._rejects = 0
        self._variants, self._cards = Variants(), np.zeros(0, SCORECARD)
        self._alerts, self._causes = Counter[str](), Causes()
        self.first_reject: Reject | None = None

    @property
    def totals(self) -> Totals:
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
            numbers = self._variants.number(outcomes)
            self._cards = grown(self._cards, self._variants.issued)
            tally(self._cards, numbers, outcomes)

    def _count_rejects(self, rejects: list[Reject]) -> None:
        self._rejects += len(rejects)
        self._causes.add(rejects)
        self.first_reject = self.first_reject or next(iter(rejects), None)

    def as_dict(self) -> dict[str, Any]:
        tallies = [
            variant._asdict() | {name: self._cards[name][number].item() for name in (*COUNTS, *SUMS)}
            for number, variant in self._variants.by_number().items()
        ]
        return {
            "books": asdict(self.totals),
            "levels": by_level(tallies),
            "breakdown": breakdown(tallies),
            "intervals": self._intervals,
            "rejects": self._rejects,
            "reject_causes": self._causes.plain(),
            "alerts": dict(self._alerts),
        }

    def __str__(self) -> str:
        totals, summary = self.totals, self.as_dict()
        lines = [
            f"{totals.predictions:,} predictions and {totals.labels:,} labels in {totals.streams:,} "
            f"stream{'s' * (totals.streams != 1)}; {totals.predictions_matched:,} joined"
        ]
        for level in summary["levels"]:
            width = "" if level["mean_width"] is None else f", mean width {level['mean_width']:.4g}"
            found = f"covered {level['coverage']:.1%}{width}" if level["judged"] else "still warming up"
            lines.append(f"level {level['level']:g}: {found}{joint_coverage(level)}")
        if len(summary["levels"]) < len(summary["breakdown"]) <= _ROWS_PRINTED:
            lines += map(printable, score_table(summary["breakdown"]))
        for side in ("predictions", "labels"):
            fates = {
                fate: getattr(totals, f"{side}_{fate}") for fate in ("waiting", "duplicate", "expired", "rejected")
            }
            if any(fates.values()):
                lines.append(f"other {side}: " + ", ".join(f"{n:,} {fate}" for fate, n in fates.items() if n))
        if totals.unreadable:
            lines.append(f"unreadable records: {totals.unreadable:,} rejected")
        if self.first_reject:
            lines.append(f"rejects: {self._rejects:,}; the first: {printable(self.first_reject.reason)}")
        lines.append("alerts: " + (", ".join(f"{n:,} {kind}" for kind, n in sorted(self._alerts.items())) or "none"))
        return "\n".join(lines)
