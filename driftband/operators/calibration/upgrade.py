"""Calibration that 0.1.0 stored, in today's layout. All that it learnt is kept, and new parts start as zeros."""

from typing import Any

import numpy as np

from driftband.operators.calibration.methods import auto
from driftband.operators.calibration.methods.auto import spread
from driftband.operators.calibration.methods.auto.common import record

_BAND_LOWER, _BAND_UPPER, _FACTS = 1, 2, 7  # of a ticket, which had no limits yet
_TERMS = 7  # of the centre's regression
_DISTANCE_SCALE = 0.7  # of the signs ABOVE, BELOW and MOVE


def _rhythm(longest: int) -> np.dtype:
    return record(period="i4", values=("f4", longest), correlations=("i2", longest + 1), marks=("i1", longest + 64))


def _numbers(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "f8")


# `auto`'s records in 0.1.0. Never edit these.
_CENTER = record(
    **_numbers("label fast medium slow residual bias label_stride residual_stride"),
    regression=record(equations=("f8", (_TERMS, _TERMS + 1)), coefficients=("f8", _TERMS)),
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
_TRACK = record(
    guard=record(**_numbers("debt burst")),
    weights=("f8", 5),
    steady=record(**_numbers("radius mean unit"), wild="i8"),
    blend=record(**_numbers("lead usual_loss")),
)
_MEMO = record(
    outlook=record(
        center=record(**_numbers("value scale forecast"), terms=("f4", _TERMS)),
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
        states = states | {"shared": _shared(states["shared"]), "tracks": _tracks(states["tracks"])}
        tickets["memo_shared"] = _memos(tickets["memo_shared"], facts, snapshot["settings"]["score"] == "band")
    return snapshot | {"states": states, "tickets": tickets}


def _shared(rows: np.ndarray) -> np.ndarray:
    stored, records = _recast(rows, _SHARED, auto.SHARED)
    old, new = stored["outlook"], records["outlook"]
    new["spread"]["changes"] = old["spread"]["errors"][..., spread.SLOW, None]
    equations = np.insert(old["center"]["regression"]["equations"], _TERMS, 0.0, axis=-1)  # the new term's column
    equations = np.insert(equations, _TERMS, 0.0, axis=-2)
    new["center"]["regression"]["sums"] = equations[..., *np.triu_indices(_TERMS + 1, m=_TERMS + 2)]
    return records.view(float)


def _tracks(rows: np.ndarray) -> np.ndarray:
    records = _recast(rows, _TRACK, auto.TRACK)[1]
    weights = records["weights"]
    # The second sign was the slow mean itself, and is now its lead over the first.
    weights[..., spread.EXPECTED] += weights[..., spread.LULL]
    weights[..., [spread.ABOVE, spread.BELOW, spread.MOVE]] *= _DISTANCE_SCALE / np.array([1, 1, spread.MOVE_SCALE])
    return records.view(float)


def _memos(rows: np.ndarray, facts: np.ndarray, banded: bool) -> np.ndarray:
    records = _recast(rows, _MEMO, auto.MEMO)[1]
    loudness, signs = records["outlook"]["loudness"], records["outlook"]["spread"]["signs"]
    signs[..., spread.LULL] -= signs[..., spread.EXPECTED]
    loudness["factor"] = 1.0
    if banded:
        loudness["half_width"] = np.nan_to_num(facts[:, [_BAND_UPPER]] / 2 - facts[:, [_BAND_LOWER]] / 2)
    return records.view(float)


def _recast(rows: np.ndarray, old: np.dtype, new: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The rows as old records, and new ones with the fields that both have."""
    stored = np.ascontiguousarray(rows).view(old)
    records = np.zeros(stored.shape, new)
    _copy(stored, records)
    return stored, records


def _copy(old: np.ndarray, new: np.ndarray) -> None:
    """Field by field, by name. An array that has grown keeps its first entries."""
    if old.dtype.names is None:
        new[tuple(map(slice, old.shape))] = old
    for name in old.dtype.names or ():
        if name in (new.dtype.names or ()):
            _copy(old[name], new[name])
