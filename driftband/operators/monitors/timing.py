"""When a stream's readings come: which are late, which follow a pause, and whether they keep to a clock."""

from typing import Any

import numpy as np

from driftband.jit import part

HOUR_NS = 3_600_000_000_000
DAY_NS = 24 * HOUR_NS
_OUT_OF_STEP = 8.0  # usual gaps: behind by more, a reading is late, and after more it follows a pause
_CLOCK_WAS_SET = 1_024  # late readings in a row
_DISORDER_LASTS = 64  # readings, which is more than any autoregression looks back
_GAP_MEMORY, _EVENNESS_MEMORY = 32, 512  # readings
_UNEVEN = 0.25  # of gaps are short; random arrivals have 0.39, and a sensor's clock none

TIMING = np.dtype(
    [
        ("last", "i8"),
        ("latest", "i8", 2),  # the two latest, so that one wild time makes no other late
        ("gap", "f8"),
        ("short_gaps", "f4"),  # the share that are under half of the mean
        ("late", "i4"),
        ("disorder", "i4"),  # readings for which a forecast may still rest on a late one
    ],
    align=True,
)


@part
def is_uneven(timing: Any) -> bool:
    return timing.short_gaps >= _UNEVEN


@part
def note_time(timing: Any, ts: int, count: int) -> tuple[bool, bool]:
    """Whether reading number `count` comes from a device's buffer, and whether it is out of step with the last."""
    latest, most = timing.latest, _OUT_OF_STEP * timing.gap
    if count == 1:
        timing.last = latest[0] = latest[1] = ts
    elapsed, timing.last = float(ts) - float(timing.last), ts
    late = float(latest[1]) - float(ts) > most
    timing.disorder = _DISORDER_LASTS if late or -elapsed > most else max(timing.disorder - 1, 0)
    if late:
        timing.late += 1
        if timing.late < _CLOCK_WAS_SET:
            return True, True
        latest[0] = latest[1] = ts
    timing.late, before = 0, latest[1]
    latest[0], latest[1] = max(latest[0], ts), max(latest[1], min(latest[0], ts))
    step = float(latest[1]) - float(before)
    timing.short_gaps += ((2 * step < timing.gap) - timing.short_gaps) / min(count, _EVENNESS_MEMORY)
    if step > 0:
        timing.gap += (min(step, most) - timing.gap) / min(count, _GAP_MEMORY) if timing.gap else step
    return False, abs(elapsed) > most
