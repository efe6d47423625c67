"""Made-up sensors, through the whole processor. `bench/alerts.py` measures the same ones at length."""

import numpy as np

from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Events
from driftband.schemas.settings import parse_settings
from driftband.schemas.texts import Texts
from driftband.schemas.times import time_ids
from tests.monitors.feed import SECOND, START
from tests.monitors.streams import autoregressive

MINUTE = 60 * SECOND


def cycle(size, on, off, first=0):
    return (np.arange(size) + first) % (on + off) < on


def _duty(rng, size, idle_noise):
    on = cycle(size, length := rng.integers(60, 240), length, rng.integers(480))
    return 30.0 * on, np.where(on, 0.5, idle_noise) * rng.normal(size=size)


def _meter(rng, size):
    use = rng.gamma(9, size=size)
    return use.cumsum() - use + 9, use - 9


def _walk(rng, size):
    steps = rng.standard_t(4, size)
    return 10_000 + steps.cumsum() - steps, steps


def _setpoint(rng, size):
    return rng.choice([16.0, 18.0, 21.0, 22.5], size // 700 + 1).repeat(700)[:size], np.zeros(size)


def _level(value, draw):
    return lambda rng, size: (np.full(size, float(value)), draw(rng, size))


# Each gives what a good model would predict, and its errors.
SENSORS = {
    "normal noise": _level(80, lambda rng, size: rng.normal(0, 0.5, size)),
    "coarse": _level(80, lambda rng, size: rng.normal(0, 0.3, size).round()),
    "sparse counts": _level(0, lambda rng, size: rng.poisson(0.02, size)),
    "setpoint": _setpoint,
    "meter": _meter,
    "daily cycle": lambda rng, size: (80 + 10 * np.sin(np.arange(size) * np.pi / 720), rng.normal(0, 0.5, size)),
    "on and off": lambda rng, size: _duty(rng, size, 0.0),
    "on and idle": lambda rng, size: _duty(rng, size, 0.05),
    "heavy tails (t, 3 degrees)": _level(80, lambda rng, size: rng.standard_t(3, size)),
    "AR(1), 0.9": _level(80, lambda rng, size: autoregressive(rng, size, 0.9)),
    "random walk": _walk,
}


def events(streams, times, readings, predictions=None):
    """`readings` has a row for each time and a column for each stream. Each follows its prediction, if any."""
    readings = np.asarray(readings, float).reshape(len(times), len(streams))
    sides = [readings] if predictions is None else [np.reshape(predictions, readings.shape), readings]
    values, copies = np.stack(sides, axis=1).ravel(), len(sides) * len(streams)
    return Events(
        is_label=np.tile(np.arange(copies) >= copies - len(streams), len(times)),
        stream=Texts.of(list(streams))[np.tile(np.arange(len(streams)), len(times) * len(sides))],
        id=time_ids(times).repeat(copies),
        id_given=np.full(len(values), predictions is not None),
        ts=times.repeat(copies),
        value=values,
        position=np.arange(len(values)),
    )


def processor(modelled=False, replaying=False, **table):
    table = ({} if modelled else {"forecast": {}}) | table
    return StreamProcessor(parse_settings(table), replaying=replaying)


def minutes(count, first=0):
    return START + MINUTE * np.arange(first, first + count)


def alerts_of(readings, predictions=None, times=None, **table):
    """Of one stream."""
    rows = events(["s"], minutes(len(readings)) if times is None else times, readings, predictions)
    return processor(predictions is not None, **table).process(rows).alerts


def story(alerts):
    return [(alert.kind, alert.cause, alert.severity, alert.state) for alert in alerts]


def pages(alerts):
    return [alert for alert in alerts if (alert.severity, alert.state) == ("page", "firing")]
