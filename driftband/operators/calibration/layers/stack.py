"""A bank's layers, in the order in which they apply."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftband.jit import long_kernel
from driftband.operators.calibration import scores
from driftband.operators.calibration.layers.base import Batch, Layer, SeriesName
from driftband.operators.calibration.layers.groups import Groups
from driftband.operators.calibration.layers.joint import Joint
from driftband.operators.calibration.layers.pool import Pools
from driftband.operators.calibration.state import CEILING, FLOOR, LOWER, STATUS, UPPER, CalibrationState
from driftband.operators.steps import Issued, Judged, Steps
from driftband.schemas.batches import REGION_COUNTED, REGION_MISSED, Events
from driftband.schemas.columns import objects
from driftband.schemas.settings.calibration import Rule

# By an ellipsoid's verdict: missed, covered, and the -1 of none.
_ALL_COVERED = objects([False, True, None])
_REGION_BITS = np.array([REGION_COUNTED | REGION_MISSED, REGION_COUNTED, 0], np.uint8)


class Stack:
    def __init__(self, rule: Rule, state: CalibrationState) -> None:
        self._state, numeric = state, state.scoring.shape != scores.Shape.CLASSES
        self._pools = Pools(rule.levels) if rule.pool and numeric else None
        self._groups: Groups | None = None  # until a prediction has a group
        self._joint = Joint(rule.levels, rule.joint) if rule.joint and numeric else None
        self.needs_names = bool(self._pools or self._joint)

    def open(self, slots: np.ndarray, names: Sequence[SeriesName]) -> None:
        for layer in self._reserved():
            layer.open(slots, names)

    def close(self, slots: np.ndarray) -> np.ndarray:
        return np.concatenate([slots[:0], *(layer.close(slots) for layer in self._reserved())])

    def joint_sets(self, slots: np.ndarray) -> np.ndarray:
        return self._joint.row_of[slots] if self._joint else np.full(len(slots), -1)

    def snapshot(self, slots: np.ndarray, tickets: np.ndarray) -> dict[str, Any]:
        return {layer.name: layer.snapshot(slots, tickets) for layer in self._reserved()}

    def restore(self, slots: np.ndarray, tickets: np.ndarray, stored: dict[str, Any]) -> None:
        if Groups.name in stored and not self._groups:
            self._groups = Groups(self._state.levels)
        for layer in self._reserved():
            layer.restore(slots, tickets, stored.get(layer.name))

    def advance(
        self, steps: Steps, labels: np.ndarray, events: Events, issued: Issued, judged: Judged, tables: Any
    ) -> None:
        """Rewrite what the method issued, and judge labels by that."""
        if events.group is not None and not self._groups:
            self._groups = Groups(self._state.levels)
        if not self._reserved():
            return
        state, issuing = self._state, (~steps.learn).nonzero()[0]
        rows, tickets, facts = steps.row[issuing], steps.ticket[issuing], state.tickets.facts
        by_step = steps.learn, steps.slot, steps.ticket, labels
        by_issue = events.ts[rows], issued.center, issued.lower, issued.upper, issued.status
        limits = facts[:, FLOOR : CEILING + 1][tickets]
        batch = Batch(state.scoring, np.array(state.levels), facts, *by_step, *by_issue, limits)
        if self._pools:
            self._pools.advance(batch)
        if self._groups:
            self._groups.advance(batch, issuing, None if events.group is None else events.group[rows], tables)
        if self._joint:
            judged.region = regions = np.zeros(judged.status.shape, np.uint8)
            if ellipsoids := self._joint.advance(batch, regions):
                issued.ellipsoid = ellipsoids.columns
                judged.all_covered, judged.region = _ALL_COVERED[ellipsoids.verdicts], _REGION_BITS[ellipsoids.verdicts]
        _publish(
            batch, state.tickets.published, (judged.lower, judged.upper, judged.status, judged.covered, judged.loss)
        )

    def _reserved(self) -> list[Layer]:
        layers: list[Layer] = [layer for layer in (self._pools, self._groups, self._joint) if layer]
        for layer in layers:
            layer.reserve(self._state.slots_used, self._state.tickets_used)
        return layers


@long_kernel
def _publish(batch: Batch, published: np.ndarray, judged: tuple[np.ndarray, ...]) -> None:
    """Keep the last layer's bounds under their tickets, and judge each label again by its ticket's."""
    lower, upper, status, covered, loss = judged
    out = seen = 0
    for step in range(len(batch.learn)):
        kept, label = published[batch.ticket[step]], batch.label[step]
        if batch.learn[step]:
            for level in range(len(kept)):
                low, high = kept[level, LOWER], kept[level, UPPER]
                lower[seen, level], upper[seen, level], status[seen, level] = low, high, kept[level, STATUS]
                covered[seen, level] = inside = low <= label <= high
                loss[seen, level] = 0.0 if inside else 1.0
                if batch.scoring.loss == scores.DISTANCE and (label < low or label > high):
                    loss[seen, level] = min(max(low - label, label - high) / batch.scoring.cap, 1.0)
            seen += 1
        else:
            for level in range(len(kept)):
                kept[level, LOWER], kept[level, UPPER] = batch.lower[out, level], batch.upper[out, level]
                kept[level, STATUS] = batch.status[out, level]
            out += 1
