"""Spots readings that come again, advances the stream of each other one, and forecasts from it."""

from typing import NamedTuple

import numpy as np

from driftband.jit import kernel, part
from driftband.operators.forecast import autoregression, theta
from driftband.schemas.settings.forecast import ForecastSettings

MODELS = ("last", "seasonal", "ar", "theta")
LAST, SEASONAL, AR, THETA = range(4)
MAX_STEPS = 10_000
REMEMBERED = 64  # readings of a stream, among which a repeat is looked for

# `fitted` counts the readings in the model, which starts again if it overflows; `readings` never does.
STREAM = np.dtype(
    [
        ("readings", "u8"),
        ("fitted", "i8"),
        ("ts", "i8"),
        ("ties", "i8"),
        ("last", "f8"),  # that the model has seen
        ("gap", "f8"),
        ("change", "f8"),  # the mean size of one, and how many that rests on
        ("changes", "i8"),
        ("held_back", "?"),  # the latest reading
    ],
    align=True,
)
_SPIKE, _LEAST_CHANGES = 30.0, 32  # mean changes, and how many are needed to know that mean


class Model(NamedTuple):
    kind: int
    lags: int  # the season, or the order
    memory: int
    size: int  # numbers kept for each stream

    @classmethod
    def of(cls, settings: ForecastSettings) -> "Model":
        kind, lags = MODELS.index(settings.model), settings.season or settings.order
        return cls(kind, lags, settings.memory, (0, lags, autoregression.size(lags), theta.SIZE)[kind])


@kernel
def find_repeats(
    recent: np.ndarray, counts: np.ndarray, slots: np.ndarray, keys: np.ndarray, repeated: np.ndarray
) -> None:
    """Sets `repeated` to the number of the reading that each row repeats. A key of 0 is no id.

    Each row has two keys: the one to remember, and another that also counts as a repeat.

    `recent[slot]` is a ring: how many readings it has taken, then the key of reading n at n modulo its size.
    `counts` is each row's stream's number of readings before this batch.
    """
    for row in range(len(slots)):
        ring = recent[slots[row]]
        taken = int(ring[0])
        while taken < counts[row]:  # readings in batches that had no ids
            taken = max(taken + 1, counts[row] - REMEMBERED)
            ring[1 + taken % REMEMBERED] = 0
        for age in range(min(taken, REMEMBERED) if keys[row, 0] else 0):
            if ring[1 + (taken - age) % REMEMBERED] in (keys[row, 0], keys[row, 1]):
                repeated[row] = taken - age
        if not repeated[row]:
            taken += 1
            ring[1 + taken % REMEMBERED] = keys[row, 0]
        ring[0] = taken


@kernel
def advance(
    model: Model,
    streams: np.ndarray,
    fits: np.ndarray,
    slots: np.ndarray,
    ts: np.ndarray,
    values: np.ndarray,
    horizons: np.ndarray,
    in_time: bool,
    numbers: np.ndarray,
    ties: np.ndarray,
    forecasts: np.ndarray,
) -> None:
    """Fills in each reading's number in its stream and among those at its time, from 1, and its forecasts."""
    for row in range(len(slots)):
        stream, fit = streams[slots[row]], fits[slots[row]]
        _learn(model, stream, fit, ts[row], values[row])
        numbers[row], ties[row] = stream.readings, stream.ties
        for column in range(len(horizons)):
            steps = _steps(horizons[column], stream.gap) if in_time else horizons[column]
            forecasts[row, column] = values[row] if stream.held_back else _forecast(model, stream, fit, steps)


@part
def _learn(model: Model, stream: np.record, fit: np.ndarray, ts: int, value: float) -> None:
    stream.ties = stream.ties + 1 if ts == stream.ts else 1
    stream.readings += 1
    # A leap would spoil a fit for as long as its memory. So a spike is left out, and a step moves the fit as it is.
    change = abs(value - stream.last)
    leap = model.kind >= AR and stream.changes >= _LEAST_CHANGES and change > _SPIKE * stream.change > 0
    stream.held_back = leap and not stream.held_back
    if stream.held_back:
        stream.ts = ts
        return
    if leap:
        if model.kind == AR:
            fit[autoregression.MEAN] += value - stream.last
        else:
            theta.shift(fit, value - stream.last)
        stream.last = value
    if stream.fitted == 0:
        stream.last, stream.change, stream.changes = value, 0.0, 0
    else:
        gap = max(float(ts) - float(stream.ts), 0.0)
        stream.gap += (gap - stream.gap) / min(stream.fitted, model.memory)
        stream.changes += 1
        stream.change += (change - stream.change) / min(stream.changes, model.memory)
    if model.kind == SEASONAL:
        fit[stream.fitted % model.lags] = value
    elif model.kind == AR:
        autoregression.learn(fit, model.lags, stream.fitted, stream.last, value, model.memory)
    elif model.kind == THETA:
        theta.learn(fit, stream.fitted, value, model.memory)
    stream.fitted += 1
    stream.ts, stream.last = ts, value
    if model.kind >= AR and not _is_finite(fit):
        for cell in range(len(fit)):
            fit[cell] = 0.0
        stream.fitted = 0


@part
def _is_finite(fit: np.ndarray) -> bool:
    total = 0.0
    for cell in range(len(fit)):
        total += fit[cell]
    return np.isfinite(total)


@part
def _steps(nanoseconds: int, gap: float) -> int:
    """A duration in readings, by the stream's mean gap."""
    return int(min(max(nanoseconds / gap + 0.5, 1.0), MAX_STEPS)) if gap > 0 else 1


@part
def _forecast(model: Model, stream: np.record, fit: np.ndarray, steps: int) -> float:
    value = stream.last
    if model.kind == SEASONAL:
        phase = (stream.fitted - 1 + steps) % model.lags
        if phase < stream.fitted:
            value = fit[phase]
    elif model.kind == AR:
        value = autoregression.forecast(fit, model.lags, stream.last, steps)
    elif model.kind == THETA and stream.fitted:
        value = theta.forecast(fit, stream.fitted, steps)
    return value if np.isfinite(value) else stream.last
