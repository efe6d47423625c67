"""How far to trust the forecast radius over the steady one, from their discounted pinball losses.

The two sides' pinball losses add up to the interval score, up to a constant factor.
"""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto.common import Record, clip, record, toward

RATE, LEAD_RATE = 0.005, 0.0015  # of the usual loss, and of the lead
FIRST_TRUST = 0.65
GAIN = 3.0  # the trust that a lasting lead of one whole usual loss would earn
MOST_LEAD = 4.0  # in trust: a longer record of wins would delay the switch when fortunes turn
MOST_EVIDENCE = 300.0  # from one label, in usual losses

STATE = record(lead=np.float64, usual_loss=np.float64)


@part
def trust(state: Record) -> float:
    """0 before any evidence, and after enough: any share of a radius that a spike blew up is too much."""
    return min(max(FIRST_TRUST + state.lead, 0.0), 1.0) if state.lead else 0.0


@part
def _pinball(excess: float, miss_rate: float) -> float:
    return ((excess > 0) - miss_rate) * excess


@part
def learn(
    state: Record, past_forecast: float, past_steady: float, miss_rate: float, count: int, slowdown: float
) -> None:
    """The score was so far past each of the two radii."""
    forecast_loss, steady_loss = _pinball(past_forecast, miss_rate), _pinball(past_steady, miss_rate)
    loss, saved = min(forecast_loss, steady_loss), steady_loss - forecast_loss
    if state.usual_loss > 0:
        loss = min(loss, MOST_EVIDENCE * state.usual_loss)
    state.usual_loss = toward(state.usual_loss, loss, RATE, count)
    unit = max(state.usual_loss, abs(saved) / MOST_EVIDENCE)
    evidence = saved / unit if unit > 0 else 0.0
    state.lead = clip(state.lead + LEAD_RATE * (GAIN * evidence / slowdown - state.lead), MOST_LEAD)


@part
def confine(state: Record, largest: float) -> None:
    """The forecast starts afresh, so must earn trust again. No score was beyond `largest`."""
    state.lead, state.usual_loss = -FIRST_TRUST, min(state.usual_loss, 0.1 * largest)
