"""The drift test of one series: three CUSUMs on the scores of its errors, for growth and a shift either way.

Learning -> watching: the reference has enough errors.
Watching -> incident: a CUSUM passes its threshold, and the change is one that a person would care about.
Incident -> watching: the errors return. Their block is dropped, unless the last incident was recent too.
Incident -> learning: the errors have held steady at their new size, which becomes the reference.
"""

import math
from typing import Any

import numpy as np

from driftband.jit import part
from driftband.operators.monitors import reference
from driftband.operators.monitors.budget import PAGE, QUIET, page_evidence, severity

# The changes that the tests are best at, in standard deviations of the score.
_GROWTH, _SHIFT = 2.1, 1.5
_LOG_GROWTH = math.log(_GROWTH)
# The test for growth passes its threshold in leaps, and so by chance far less often than the bound allows.
_OVERSHOOT = 1.2
_SUSPECT = 4.0  # evidence at which learning pauses
# Dependence explains less of an error, the more bins it lies beyond the usual ones.
_MOST_DEPENDENCE = np.array([np.inf, 16.0, 4.0, 1.5, 1.0])
_CALM_POWER, _CALM_NEEDED = 1.4, 25.0
_HOUR_NS = 3_600_000_000_000

DRIFT = np.dtype(
    [
        ("labels", "i8"),
        ("first_ts", "i8"),
        ("last_ts", "i8"),
        ("hour", "i8"),
        ("hour_labels", "f8"),
        ("hour_squares", "f8"),
        # For each test, its evidence and the run of errors that gave it, measured from the usual bias.
        ("evidence", "f4", 3),
        ("alarm", "i1"),
        ("leader", "i1"),
        ("settled", "?"),
        ("recurring", "?"),
        ("since", "i8", 3),
        ("run", "f8", 3),
        ("sums", "f8", 3),
        ("squares", "f8", 3),
        ("calm", "f8"),
        ("fired_ts", "i8"),
        ("ended_at", "i8"),  # in labels; 0 before any incident
        ("stretch_labels", "f8"),
        ("stretch_squares", "f8"),
        ("stretch_size", "f8"),
        ("by_hour", "f4", 24),  # log size of the errors at each hour of recent days; 0 when unknown
    ],
    align=True,
)
_LOG_OFFSET = 1000.0  # keeps a known log size above 0


@part
def label_gap(drift: Any) -> float:
    """The mean time between labels, up to the one before this, which alone may be far in the future."""
    return (float(drift.last_ts) - float(drift.first_ts)) / max(drift.labels - 2, 1)


@part
def watch_drift(drift: Any, usual: Any, error: float, ts: int, rules: Any) -> None:
    error = min(max(error, -1e100), 1e100)  # so that squares stay finite
    if reference.open_with(usual, error):
        return
    step = reference.locate(usual, error)
    score = reference.note(usual, step)
    offset = error - usual.bias
    _note_hour(drift, offset, ts)
    strongest = 0.0
    if reference.is_ready(usual):
        beyond = max(abs(step) - usual.reach, 0)
        most = _MOST_DEPENDENCE[min(beyond, len(_MOST_DEPENDENCE) - 1)] + usual.doubt / (1 << beyond)
        weight = 1 / min(usual.dependence, most)
        strongest = _weigh(drift, score, weight, offset, ts)
    if drift.alarm != QUIET and _has_ended(drift, usual, score, offset, ts, rules):
        _end(drift, usual)
    elif strongest >= rules.warning and drift.alarm != PAGE:
        _judge(drift, usual, strongest, ts, rules)
    elif drift.alarm == QUIET and reference.is_due(usual, strongest > _SUSPECT):
        reference.learn_block(usual)


@part
def _weigh(drift: Any, score: float, weight: float, offset: float, ts: int) -> float:
    """Advance the three CUSUMs, and return the largest."""
    ratios = (
        (1 - 1 / _GROWTH**2) / 2 * score * score - _LOG_GROWTH,
        _SHIFT * (score - _SHIFT / 2),
        _SHIFT * (-score - _SHIFT / 2),
    )
    for test in range(3):
        # A product, where a branch would be mispredicted half the time.
        going = drift.evidence[test] > 0
        drift.since[test] = ts + going * (drift.since[test] - ts)
        drift.run[test] = going * drift.run[test] + 1
        drift.sums[test] = going * drift.sums[test] + offset
        drift.squares[test] = going * drift.squares[test] + offset * offset
        drift.evidence[test] = max(drift.evidence[test] + weight * ratios[test], 0.0)
    return max(drift.evidence[0] + _OVERSHOOT, drift.evidence[1], drift.evidence[2])


@part
def _judge(drift: Any, usual: Any, evidence: float, ts: int, rules: Any) -> None:
    page = page_evidence(rules.warning, rules.false_pages, rules.watched, label_gap(drift))
    alarm = severity(evidence, rules.warning, page)
    if alarm <= drift.alarm:
        return
    for test in range(3):
        if drift.evidence[test] > drift.evidence[drift.leader]:
            drift.leader = test
    if drift.alarm == QUIET:
        run = drift.run[drift.leader]
        shift, size = drift.sums[drift.leader] / run, math.sqrt(drift.squares[drift.leader] / run)
        squared_error = size**2 + usual.bias * (usual.bias + 2 * shift)
        improved = squared_error < 0.5 * (usual.spread**2 + usual.bias**2)
        slight = size < 1.5 * usual.spread and abs(shift) < 0.6 * usual.spread
        if improved or slight or _is_daily(drift, usual, size):
            _clear(drift)
            reference.learn_block(usual)
            if improved and abs(shift) > usual.spread:
                usual.seen = 0
            return
        drift.recurring = drift.ended_at > 0 and drift.labels - drift.ended_at < reference.MEMORY
        drift.fired_ts = min(ts, drift.last_ts)
        drift.calm = drift.stretch_labels = drift.stretch_squares = 0.0
        drift.stretch_size = -1.0
    drift.alarm = alarm


@part
def _has_ended(drift: Any, usual: Any, score: float, offset: float, ts: int, rules: Any) -> bool:
    drift.calm = max(drift.calm + (_CALM_POWER - score * score) / math.sqrt(usual.dependence), 0.0)
    if drift.calm >= _CALM_NEEDED:
        drift.settled = False
        return True
    drift.stretch_labels += 1
    drift.stretch_squares += offset * offset
    if 2 * drift.stretch_labels < rules.settle_labels:
        return False
    size, before = math.sqrt(drift.stretch_squares / drift.stretch_labels), drift.stretch_size
    drift.stretch_size, drift.stretch_labels, drift.stretch_squares = size, 0.0, 0.0
    drift.settled = size > 1.2 * usual.spread
    steady = before / 1.5 <= size <= before * 1.5
    return steady and float(min(ts, drift.last_ts)) - float(drift.fired_ts) >= rules.settle_ns


@part
def _end(drift: Any, usual: Any) -> None:
    drift.alarm = QUIET
    drift.ended_at = drift.labels
    _clear(drift)
    if drift.settled:
        usual.seen = 0
    elif drift.recurring:
        reference.learn_block(usual)
    else:
        reference.drop_block(usual)


@part
def _clear(drift: Any) -> None:
    for test in range(3):
        drift.evidence[test] = 0.0


@part
def _note_hour(drift: Any, offset: float, ts: int) -> None:
    hour = ts // _HOUR_NS
    if hour != drift.hour:
        if drift.hour_labels >= 4:
            size = math.sqrt(drift.hour_squares / drift.hour_labels) / (1 + 1.5 / math.sqrt(drift.hour_labels))
            # Fading by a seventh a day carries a weekday's size across the weekend.
            faded = drift.by_hour[drift.hour % 24] - 0.15
            drift.by_hour[drift.hour % 24] = max(faded, math.log(size) + _LOG_OFFSET)
        drift.hour, drift.hour_labels, drift.hour_squares = hour, 0.0, 0.0
    drift.hour_labels += 1
    drift.hour_squares += offset * offset


@part
def _is_daily(drift: Any, usual: Any, size: float) -> bool:
    """Whether the errors rose about as far at this time of recent days."""
    then = math.exp(max(drift.by_hour[drift.hour % 24], drift.by_hour[(drift.hour + 1) % 24]) - _LOG_OFFSET)
    return then > 1.15 * usual.spread and size < 2.5 * then
