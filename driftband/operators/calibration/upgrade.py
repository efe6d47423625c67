"""Calibration that 0.1.0 stored, in today's layout. All that it learnt is kept, and new parts start as zeros."""

from typing import Any

import numpy as np

from driftband.operators.calibration.methods import auto
from driftband.operators.calibration.methods.auto.common import record
from driftband.operators.calibration.methods.auto.spread import SLOW

_BAND_LOWER, _BAND_UPPER, _FACTS = 1, 2, 7  # of a ticket, which had no limits yet


def _rhythm(longest: int) -> np.dtype:
    return record(period="i4", values=("f4", longest), correlations=("i2", longest + 1), marks=("i1", longest + 64))


def _numbers(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "f8")


# `auto`'s records in 0.1.0. Never edit these. Those of its tracks have not changed.
_CENTER = record(
    **_numbers("label fast medium slow residual bias label_stride residual_stride"),
    regression=record(sums=("f8", (7, 8)), coefficients=("f8", 7)),
    season=_rhythm(336),
)
_SPREAD = record(errors=("f8", 3), mix=("f8", 4), season=_rhythm(96))
_SHARED = record(
    outlook=record(count="i8", slack="f8", center=_CENTER, spread=_SPREAD),
    pace=record(**_numbers("delay slowdown")),
    issued="u4",
    answered="u4",
    **_numbers("largest largest_before"),
)
_MEMO = record(
    outlook=record(
        center=record(**_numbers("value scale forecast"), terms=("f4", 7)),
        spread=record(memories=("f4", 4), signs=("f4", 5)),
    ),
    number="i8",
)


def upgraded(snapshot: dict[str, Any]) -> dict[str, Any]:
    states, tickets = snapshot["states"], snapshot["tickets"]
    if (facts := tickets["facts"]).shape[1] != _FACTS:
        return snapshot
    tickets = tickets | {"facts": np.hstack([facts, np.tile([-np.inf, np.inf], (len(facts), 1))])}
    if snapshot["settings"]["method.name"] == "auto":
        shared, memos = (
            _recast(states["shared"], _SHARED, auto.SHARED),
            _recast(tickets["memo_shared"], _MEMO, auto.MEMO),
        )
        spread = shared["outlook"]["spread"]
        spread["changes"] = spread["errors"][..., SLOW, None]
        if snapshot["settings"]["score"] == "band":
            memos["outlook"]["half_width"] = np.nan_to_num(facts[:, [_BAND_UPPER]] / 2 - facts[:, [_BAND_LOWER]] / 2)
        states, tickets = states | {"shared": shared.view(float)}, tickets | {"memo_shared": memos.view(float)}
    return snapshot | {"states": states, "tickets": tickets}


def _recast(rows: np.ndarray, old: np.dtype, new: np.dtype) -> np.ndarray:
    records = np.zeros((len(rows), 1), new)
    _copy(np.ascontiguousarray(rows).view(old), records)
    return records


def _copy(old: np.ndarray, new: np.ndarray) -> None:
    """Field by field, by name. An array that has grown keeps its first entries."""
    if old.dtype.names is None:
        new[tuple(map(slice, old.shape))] = old
    for name in old.dtype.names or ():
        if name in (new.dtype.names or ()):
            _copy(old[name], new[name])
