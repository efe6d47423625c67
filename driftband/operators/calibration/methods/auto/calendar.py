"""How much louder than usual a series is at a time: by the hour of the day, and by the day of the week.

The first reading after a gap counts as an hour of its own, so a market's opening needs no time zone. Each cell
holds a logarithm, which every label moves towards making its error the expected one.
"""

import math

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto.common import Record, record

HOUR, WEEKDAY, CALENDARS = range(3)
SECONDS = (3600.0, 86_400.0)  # in a cell of each
AFTER_GAP, FIRST_WEEKDAY, CELLS = 24, 25, 32
GAP = 3.0  # a wait of more than this many usual ones
WAIT_RATE, LONGEST_WAIT = 0.05, 3.0  # a longer wait counts as this many usual ones
# A cell's rate starts at FIRST_RATE / (visits + PRIOR_VISITS), and falls to RATE.
FIRST_RATE, PRIOR_VISITS, RATE = 1.8, 4.0, 0.01

STATE = record(
    latest=np.float64,  # the time of the last prediction
    wait=np.float32,  # the usual seconds from one to the next
    loudness=(np.float32, CELLS),
    visits=(np.float32, CELLS),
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
def learn(state: Record, calendar: int, cell: int, surprise: float) -> float:
    """An error was `1 + surprise` times what this cell foretold. Returns the label's weight.

    The labels of one hour or day share a weight of 1, or a fast series would only learn what it is doing now.
    """
    weight = 1.0 if cell == AFTER_GAP else min(state.wait / SECONDS[calendar], 1.0)
    state.visits[cell] += weight
    state.loudness[cell] += weight * max(RATE, FIRST_RATE / (state.visits[cell] + PRIOR_VISITS)) * surprise
    return weight
