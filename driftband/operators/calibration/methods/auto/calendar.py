"""What a series is like at a time: its usual label by the hour, and how loud it is by the hour and the weekday.

The first reading after a gap counts as an hour of its own, so a market's opening needs no time zone. A cell's
loudness is a logarithm, which every label moves towards making its error the expected one.
"""

import math

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto.common import Record, record, toward

HOUR, WEEKDAY, CALENDARS = range(3)
SECONDS = (3600.0, 86_400.0)  # in a cell of each
AFTER_GAP, FIRST_WEEKDAY, CELLS = 24, 25, 32
GAP = 3.0  # a wait of more than this many usual ones
WAIT_RATE, LONGEST_WAIT = 0.05, 3.0  # a longer wait counts as this many usual ones
# The rate of a cell's loudness starts at FIRST_RATE / (visits + PRIOR_VISITS), and falls to RATE.
FIRST_RATE, PRIOR_VISITS, RATE = 1.8, 4.0, 0.01
NEIGHBOUR_SHARE = 0.3  # of an hour's step, taken by the hours on either side: most days change gradually
LABEL_RATE = 0.2
FREQUENT = 600.0  # seconds. Labels that come this often say more of the next than earlier days do
MOST_LABELS = 255  # counted in a byte

STATE = record(
    latest=np.float64,  # the time of the last prediction
    wait=np.float32,  # the usual seconds from one prediction to the next
    loudness=(np.float32, CELLS),
    visits=(np.float32, CELLS),
    usual_labels=(np.float32, FIRST_WEEKDAY),
    labels_seen=(np.uint8, FIRST_WEEKDAY),
)


@part
def locate(state: Record, time: float, cells: np.ndarray) -> None:
    """Find the cells of a new prediction."""
    wait, state.latest = time - state.latest if state.latest else 0.0, time
    hours = math.floor(time / SECONDS[HOUR])
    cells[HOUR] = AFTER_GAP if wait > GAP * state.wait > 0 else hours % 24
    cells[WEEKDAY] = FIRST_WEEKDAY + hours // 24 % 7
    if wait > 0:
        state.wait += WAIT_RATE * (min(wait, LONGEST_WAIT * state.wait) - state.wait) if state.wait else wait


@part
def _weight(state: Record, calendar: int, cell: int) -> float:
    """The labels of one hour or day share a weight of 1, or a fast series would only learn what it is doing now."""
    return 1.0 if cell == AFTER_GAP else min(state.wait / SECONDS[calendar], 1.0)


@part
def usual_label(state: Record, hour: int, otherwise: float) -> float:
    return state.usual_labels[hour] if state.wait > FREQUENT and state.labels_seen[hour] else otherwise


@part
def learn_label(state: Record, hour: int, label: float) -> None:
    if state.wait > FREQUENT:
        state.labels_seen[hour] = seen = min(state.labels_seen[hour] + 1, MOST_LABELS)
        rate = LABEL_RATE * _weight(state, HOUR, hour)
        state.usual_labels[hour] = toward(state.usual_labels[hour], label, rate, seen)


@part
def learn_loudness(state: Record, calendar: int, cell: int, surprise: float) -> float:
    """An error was `1 + surprise` times what this cell foretold. Returns the label's weight."""
    weight = _weight(state, calendar, cell)
    state.visits[cell] += weight
    step = weight * max(RATE, FIRST_RATE / (state.visits[cell] + PRIOR_VISITS)) * surprise
    state.loudness[cell] += step
    if cell < AFTER_GAP:
        state.loudness[(cell + 1) % 24] += NEIGHBOUR_SHARE * step
        state.loudness[(cell + 23) % 24] += NEIGHBOUR_SHARE * step
    return weight
