"""A floor or a ceiling that labels keep hitting, such as no sales or a full disk. Bounds stop there.

The candidate is the most extreme label of late. It is believed once it has been hit again and again, and has
held for long enough that breaking it would be as rare as a miss. A limit that breaks doubles that wait.
"""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto.common import Record, record

FEWEST_HITS = 3
STALE = 500  # labels without a hit, after which a candidate was only a stray label
MOST_DOUBLINGS = 20

# Of a floor. A ceiling is the floor of the negated labels.
STATE = record(
    label=np.float64,
    held=np.float32,  # labels since it became the candidate; stops growing at 2 ** 24
    idle=np.int16,  # labels since its last hit
    hits=np.int8,
    broken=np.int8,
)


@part
def _believed(state: Record, wait: int) -> bool:
    return state.hits >= FEWEST_HITS and state.held >= wait * 2.0**state.broken


@part
def is_zero(state: Record) -> bool:
    """Zero needs less proof, as a floor: counts, amounts and durations all stop there."""
    return state.label == 0 and state.hits > 1 and not state.broken


@part
def floor(state: Record, value: float, wait: int) -> float:
    """A model that predicts a `value` beyond the limit may know better."""
    return state.label if _believed(state, wait) and value >= state.label else -np.inf


@part
def observe(state: Record, label: float, wait: int) -> None:
    if state.hits and label == state.label:
        state.hits, state.idle = min(state.hits + 1, FEWEST_HITS), 0
    elif state.hits and label > state.label and state.idle < STALE:
        state.idle += 1
    else:
        if label < state.label and (_believed(state, wait) or is_zero(state)):
            state.broken = min(state.broken + 1, MOST_DOUBLINGS)
        state.label, state.hits, state.held, state.idle = label, 1, 0.0, 0
    state.held += 1
