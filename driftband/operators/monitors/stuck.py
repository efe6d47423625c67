"""How long a stream's reading usually stays the same, and so when it is stuck.

The value with the longest run is the stream's *rest*, such as the zero of a machine that is off. It is judged
apart, so that a long rest does not hide a sensor that freezes while the machine runs.
"""

import math
from typing import Any

import numpy as np

from driftband.jit import part
from driftband.operators.monitors.budget import PAGE, QUIET, WARNING
from driftband.operators.monitors.extremes import MEMORY

LEAST_RUN = 16  # readings
MARGIN = 4  # times the longest usual run for a warning, and as many again for a page

RUNS = np.dtype(
    [
        ("length", "i8"),
        ("since", "i8"),
        ("changes", "f8"),  # this and the next three fade
        ("readings", "f8"),
        ("longest", "f8"),
        ("longest_rest", "f8"),
        ("rest", "f8"),
    ],
    align=True,
)


@part
def usual_run(runs: Any, value: float) -> float:
    return runs.longest_rest if value == runs.rest else runs.longest


@part
def learn_run(runs: Any, value: float) -> None:
    # Slow enough that a daily rest is remembered at a reading a second.
    kept = 1 - 1 / (16 * MEMORY)
    runs.longest *= kept
    runs.longest_rest *= kept
    runs.changes = kept * runs.changes + 1
    runs.readings = kept * runs.readings + runs.length
    if value == runs.rest:
        runs.longest_rest = max(runs.longest_rest, runs.length)
    elif runs.length > runs.longest_rest:
        runs.longest, runs.longest_rest, runs.rest = runs.longest_rest, runs.length, value
    else:
        runs.longest = max(runs.longest, runs.length)


@part
def judge_run(runs: Any, value: float, warning: float, page: float) -> int:
    longest = usual_run(runs, value)
    if runs.length < max(LEAST_RUN, MARGIN * longest) or not runs.changes:
        return QUIET
    # The chance of such a run if changes come at random, at a rate known only from those seen. A setpoint,
    # with its few changes, never gives enough.
    evidence = runs.changes * math.log1p(runs.length / runs.readings)
    switched_off = value == 0 and longest >= LEAST_RUN
    if evidence >= page and runs.length >= MARGIN * max(LEAST_RUN, MARGIN * longest) and not switched_off:
        return PAGE
    return WARNING if evidence >= warning else QUIET
