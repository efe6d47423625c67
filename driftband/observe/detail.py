"""One stream as the page draws it, for the report and the live view alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftband.observe.alert_log import Entry
from driftband.observe.figures import figures, joint_figures, reading_order
from driftband.observe.history import Series
from driftband.observe.history.thinning import ROW
from driftband.observe.variants import Variant

_NO_ROWS = np.zeros(0, ROW)


def detail(scorecards: list[dict[str, Any]], history: Series, alerts: Sequence[Entry]) -> dict[str, Any]:
    """A series that was evicted has only its history, and one that has had no label only its scorecard."""
    cards = {Variant(*(card[name] for name in Variant._fields)): card for card in sorted(scorecards, key=_latest_ts)}
    series = [
        variant._asdict()
        | _from_scorecard(cards.get(variant))
        | _columns(history.get(variant, _NO_ROWS))
        | {"alerts": [place for place, entry in enumerate(alerts) if entry.concerns(variant)]}
        for variant in sorted({**cards, **history}, key=lambda variant: reading_order(variant._asdict()))
    ]
    return {"series": series, "alerts": [entry.plain() for entry in alerts]}


def _latest_ts(card: dict[str, Any]) -> float:
    """After a change of method, the retired series lingers under the same name as its successor."""
    return card["latest"]["ts"] if card["latest"] else -np.inf


def _from_scorecard(card: dict[str, Any] | None) -> dict[str, Any]:
    if card is None:
        return {"figures": None, "latest": None, "labels_needed": 0, "joint": None}
    joint = card["joint"] and card["joint"] | joint_figures(card["joint"])
    return {"figures": figures(card), "latest": card["latest"], "labels_needed": card["labels_needed"], "joint": joint}


def _columns(rows: np.ndarray) -> dict[str, np.ndarray]:
    rows = rows[np.argsort(rows["ts"], kind="stable")]
    numbers = {name: np.ascontiguousarray(rows[name]) for name in ("label", "value", "lower", "upper")}
    counts = {name: rows[name].astype(np.uint32) for name in ("outcomes", "judged", "misses", "covered", "warmup")}
    places = {"gaps": np.flatnonzero(rows["before_gap"]), "region_misses": np.flatnonzero(rows["region_missed"])}
    return {"ts": rows["ts"] // 1_000 / 1_000, **numbers, **counts, **places}
