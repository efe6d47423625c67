"""How much evidence a warning and a page need.

Evidence is a log-likelihood ratio. A CUSUM of them passes `h` by chance at most once in `exp(h)` labels,
however often it is looked at.
"""

import math

from driftband.jit import part
from driftband.operators.monitors.timing import DAY_NS

QUIET, WARNING, PAGE = 0, 1, 2
EXCUSED = 3  # an alarm that a person has acknowledged, and that can rise no further

_KINDS = 4  # of alert, which share the budget evenly
_LEAST_SHARES = 2
_LEAST_LEAD = 3.5  # a warning closer than this to the page would be followed by it within a few labels
_SHORTEST_GAP_NS = 1e3  # taken for labels that share a time
_MONTH_NS = 30 * DAY_NS


def warning_evidence(false_alarms_per_million: float) -> float:
    return math.log(1e6 / false_alarms_per_million)


@part
def page_evidence(warning: float, false_pages_per_month: float, watched: int, gap_ns: float) -> float:
    """One kind's part of a pattern's budget is split evenly between the `watched`.

    Their count is rounded up to a power of two, so that the order in which they appeared rarely matters.
    """
    shares = _LEAST_SHARES
    while shares < watched:
        shares *= 2
    labels_per_month = _MONTH_NS / max(gap_ns, _SHORTEST_GAP_NS)
    return max(warning, math.log(_KINDS * shares * labels_per_month / false_pages_per_month))


@part
def severity(evidence: float, warning: float, page: float) -> int:
    if evidence >= page:
        return PAGE
    return WARNING if evidence >= warning and page > warning + _LEAST_LEAD else QUIET
