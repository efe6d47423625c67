"""The coverage test of one level of one series, or of the model's own band: two CUSUMs on the loss.

Each tests whether the odds of a miss have risen above the tolerated odds, one slightly and one sharply. Both stay
valid for any loss between 0 and 1. An incident starts with a debt of misses, and ends when labels that miss less
often than is tolerated have paid it off: far below where it fires, so it does not flap.
"""

import math
from typing import Any

import numpy as np

from driftband.jit import part
from driftband.operators.monitors.budget import PAGE, QUIET, page_evidence, severity

_LOG_ODDS = (math.log(1.4), math.log(4.0))  # of a miss, over the tolerated odds
# A slight shortfall takes long to prove, and as long to disprove.
_DEBTS = (40.0, 10.0)

TARGET = np.dtype([("tolerated", "f8"), ("log_normalizers", "f8", 2)])
COVERAGE = np.dtype(
    [
        ("evidence", "f4", 2),
        ("since", "i8", 2),
        ("run", "f8", 2),
        ("losses", "f8", 2),
        ("debt", "f4"),
        ("alarm", "i1"),
        ("leader", "i1"),
        ("cause", "i1"),  # the test that opened the incident
    ],
    align=True,
)


def targets(levels: list[float], tolerance: float) -> np.ndarray:
    """For each level, the loss that is tolerated, and what gives each likelihood ratio a mean of 1 at that loss."""
    promised = 1 - np.array(levels)
    found = np.zeros(len(levels), TARGET)
    found["tolerated"] = np.minimum(promised * (1 + tolerance), (1 + promised) / 2)
    found["log_normalizers"] = np.log1p(found["tolerated"][:, None] * np.expm1(_LOG_ODDS))
    return found


@part
def watch_coverage(watch: Any, target: Any, loss: float, dependence: float, ts: int, gap: float, rules: Any) -> None:
    for test in range(2):
        going = watch.evidence[test] > 0
        watch.since[test] = ts + going * (watch.since[test] - ts)
        watch.run[test] = going * watch.run[test] + 1
        watch.losses[test] = going * watch.losses[test] + loss
        ratio = _LOG_ODDS[test] * loss - target.log_normalizers[test]
        watch.evidence[test] = max(watch.evidence[test] + ratio / dependence, 0.0)
    if watch.alarm != QUIET:
        watch.debt = min(watch.debt + (loss - target.tolerated) / math.sqrt(dependence), _DEBTS[watch.cause])
        if watch.debt <= 0:
            watch.alarm = QUIET
            watch.evidence[0] = watch.evidence[1] = 0.0
    strongest = max(watch.evidence[0], watch.evidence[1])
    if strongest >= rules.warning and watch.alarm != PAGE:
        page = page_evidence(rules.warning, rules.false_pages, rules.watched, gap)
        alarm = severity(strongest, rules.warning, page)
        if alarm > watch.alarm:
            watch.leader = watch.evidence[1] > watch.evidence[0]
            if watch.alarm == QUIET:
                watch.cause, watch.debt = watch.leader, _DEBTS[watch.leader]
            watch.alarm = alarm
