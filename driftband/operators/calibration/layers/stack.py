"""A bank's layers, in the order in which they apply."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftband.operators.calibration import scores
from driftband.operators.calibration.layers.base import Batch, Layer, SeriesName
from driftband.operators.calibration.layers.groups import Groups
from driftband.operators.calibration.layers.joint import Joint
from driftband.operators.calibration.layers.pool import Pools
from driftband.operators.calibration.state import CEILING, FLOOR, LOWER, STATUS, UPPER, CalibrationState
from driftband.operators.steps import NOT_PUBLISHED, Issued, Judged, Steps
from driftband.schemas.batches import REGION_COUNTED, REGION_MISSED, Events
from driftband.schemas.columns import objects
from driftband.schemas.settings.calibration import Rule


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
        state, issuing = self._state, ~steps.learn
        rows, tickets, facts = steps.row[issuing], steps.ticket[issuing], state.tickets.facts
        by_step = steps.learn, steps.slot, steps.ticket, labels
        by_issue = events.ts[rows], issued.center, issued.lower, issued.upper, issued.status
        batch = Batch(
            state.scoring, np.array(state.levels), facts, *by_step, *by_issue, facts[tickets, FLOOR : CEILING + 1]
        )
        if self._pools:
            self._pools.advance(batch)
        if self._groups:
            self._groups.advance(batch, None if events.group is None else events.group[rows], tables)
        if self._joint:
            judged.region = regions = np.zeros(judged.status.shape, np.uint8)
        if self._joint and (ellipsoids := self._joint.advance(batch, regions)):
            columns = ellipsoids.columns.reshape(-1, ellipsoids.size)
            issued.ellipsoid = objects(columns.tolist(), len(columns))
            issued.ellipsoid[np.isnan(columns[:, 0])] = None
            issued.ellipsoid = issued.ellipsoid.reshape(issued.status.shape)
            judged.all_covered = objects([False, True, None])[ellipsoids.verdicts]
            regions[:] = np.array([REGION_COUNTED | REGION_MISSED, REGION_COUNTED, 0])[ellipsoids.verdicts]
        state.tickets.published[tickets] = np.stack([issued.lower, issued.upper, issued.status], axis=-1)
        self._judge(state.tickets.published[steps.ticket[steps.learn]], labels[steps.learn, None], judged)

    def _judge(self, published: np.ndarray, labels: np.ndarray, judged: Judged) -> None:
        judged.lower[:], judged.upper[:], judged.status[:] = (published[..., at] for at in (LOWER, UPPER, STATUS))
        judged.covered[:] = (judged.lower <= labels) & (labels <= judged.upper)
        judged.loss[:] = ~judged.covered
        if self._state.scoring.loss == scores.DISTANCE:
            missed = ~judged.covered & (judged.status != NOT_PUBLISHED)
            distances = np.maximum(judged.lower - labels, labels - judged.upper)[missed]
            judged.loss[missed] = np.minimum(distances / self._state.scoring.cap, 1.0)

    def _reserved(self) -> list[Layer]:
        layers: list[Layer] = [layer for layer in (self._pools, self._groups, self._joint) if layer]
        for layer in layers:
            layer.reserve(self._state.slots_used, self._state.tickets_used)
        return layers
