"""The drift test of one series: three CUSUMs on the scores of its errors, for growth and a shift either way.

Learning -> watching: the reference has enough errors.
Watching -> incident: a CUSUM passes its threshold, and the change is one that a person would care about.
Incident -> watching: the errors return. Their block is dropped, unless such incidents are a habit.
Incident -> learning: the errors have held steady at their new size, which becomes the reference.
It hears from the anomaly test of readings whose errors say nothing of the model, and stands still for those.
"""

import math
from typing import Any

import numpy as np

from driftband.jit import part
from driftband.operators.monitors import reference
from driftband.operators.monitors.anomaly import ECHO, RESTING, SWITCHED
from driftband.operators.monitors.budget import PAGE, QUIET, WARNING, page_evidence, severity
from driftband.operators.monitors.habit import PERIODS_KEPT, RECURRENCE, is_habit, is_unproven
from driftband.operators.monitors.timing import HOUR_NS
from driftband.schemas.limits import MAX_NUMBER

# The changes that the tests are best at, in standard deviations of the score.
_GROWTH, _SHIFT = 2.1, 1.5
_LOG_GROWTH = math.log(_GROWTH)
# The test for growth passes its threshold in leaps, and so by chance far less often than the bound allows.
_OVERSHOOT = 1.2
_SUSPECT = 4.0  # evidence at which learning pauses
# Dependence explains less of an error, the more bins it lies beyond the usual ones.
_MOST_DEPENDENCE = np.array([np.inf, 16.0, 4.0, 1.5, 1.0])
SHIFT_SHARE = 0.77  # of the errors' size: a shift that large explains most of their squares
# An incident ends once squared scores, whose usual mean is 1, have run below the first by the second in all.
_CALM_POWER, _CALM_NEEDED = 1.4, 25.0
_SLIGHT_GROWTH, _SLIGHT_SHIFT = 1.5, 0.6  # times the usual size: no person would care
_SAME_SIZE, _STEADY = 1.2, 1.5  # factors within which a size is the usual one, and that of the stretch before
_LEAST_MOVING = 64  # labels, fewer than which do not show a machine at work
_TIES_MEMORY, _TIED = 256, 0.02  # labels, and the share of ties at which errors count as discrete
_RETURN_LABELS = 64  # in each look at whether settled errors are back
_HABIT_REACH = 4.0  # times the size of errors: hardly any is larger
_BEYOND_VOLATILITY = 100.0  # times the usual size; a price's errors grow thirtyfold after an ordinary close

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
        ("restless", "?"),
        ("since", "i8", 3),
        ("run", "f8", 3),
        ("sums", "f8", 3),
        ("squares", "f8", 3),
        ("calm", "f8"),
        ("fired_ts", "i8"),
        ("began_at", "i8"),  # in labels, as is the next
        ("loud_at", "i8"),
        ("past", RECURRENCE),
        ("habit_size", "f8"),  # of the errors in incidents that are a habit, and the label at which that is forgotten
        ("habit_until", "i8"),
        ("former_bias", "f8"),  # from before the errors settled; the spread is 0 once they are back
        ("former_spread", "f8"),
        ("moving", "i8"),  # labels whose reading was not at rest
        ("last_error", "f8"),
        ("last_distance", "f8"),
        ("ties", "f4"),  # the share of errors that are as large as the one before, zeros apart
        ("recovery", "i4"),  # labels for which `coverage` still stands still, after a dead reading
        ("stretch_labels", "f8"),
        ("stretch_squares", "f8"),
        ("stretch_size", "f8"),
        ("by_hour", "f4", 24),  # log size of the errors at each hour of recent days; 0 when unknown
        ("days", "i1", 24),  # on which they were about that large, less those on which they were not
    ],
    align=True,
)
DAYS_NEEDED = 3  # two more are counted, to last through a weekend
_ALIKE = math.log(2)
_DAILY_FADING = 0.15  # in log size; a seventh a day carries a weekday's size across the weekend
_LEAST_IN_HOUR = 4  # labels
_LOUD_HOUR, _HOUR_REACH = (
    1.15,
    2.5,
)  # an hour this much above the usual size excuses errors up to this much above its own
_LOG_OFFSET = 1000.0  # keeps a known log size above 0


@part
def label_gap(drift: Any) -> float:
    """The mean time between labels, up to the one before this, which alone may be far in the future."""
    return (float(drift.last_ts) - float(drift.first_ts)) / max(drift.labels - 2, 1)


@part
def watch_drift(drift: Any, usual: Any, error: float, flag: int, ts: int, rules: Any) -> float:
    """Returns the error's p-value."""
    error = min(max(error, -MAX_NUMBER), MAX_NUMBER)  # so that squares stay finite
    if drift.alarm == QUIET and flag in (ECHO, SWITCHED):
        _clear(drift)
        if flag == SWITCHED:
            usual.seen = 0  # each state of a machine has its own errors
    if not reference.is_placed(usual):
        if flag <= RESTING:
            reference.open_with(usual, error)
        return math.nan
    step = reference.locate(usual, error)
    p_value = reference.p_value(usual, error, step, rules.one_sided, drift.ties > _TIED)
    # A machine that is off would make its running look like growth.
    off = flag == RESTING and error == drift.last_error and drift.moving >= _LEAST_MOVING
    if flag <= RESTING and not (off and drift.alarm == QUIET and _strongest(drift) < _SUSPECT):
        drift.moving += flag != RESTING
        _note_tie(drift, abs(error - usual.center))
        _test(drift, usual, error, step, ts, rules)
    drift.last_error = error
    return p_value


@part
def _note_tie(drift: Any, distance: float) -> None:
    if distance > 0:
        tie = abs(distance - drift.last_distance) < 1e-6 * distance
        drift.ties += (tie - drift.ties) / min(drift.moving + 1, _TIES_MEMORY)
        drift.last_distance = distance


@part
def _test(drift: Any, usual: Any, error: float, step: int, ts: int, rules: Any) -> None:
    score = reference.note(usual, step)
    offset = error - usual.bias
    _note_hour(drift, offset, ts)
    strongest = 0.0
    if reference.is_ready(usual):
        beyond = max(abs(step) - usual.reach, 0)
        most = _MOST_DEPENDENCE[min(beyond, len(_MOST_DEPENDENCE) - 1)] + usual.doubt / (1 << beyond)
        weight = 1 / min(usual.dependence, most)
        if drift.labels < drift.habit_until and usual.spread < abs(offset) < _HABIT_REACH * drift.habit_size:
            weight = 0.0
            if abs(offset) > max(drift.habit_size, _HABIT_REACH * usual.spread):
                drift.habit_until = drift.labels + PERIODS_KEPT * drift.past.period
        strongest = _weigh(drift, score, weight, offset, ts)
    if drift.alarm != QUIET and _has_ended(drift, usual, score, offset, ts, rules):
        _end(drift, usual)
    elif strongest >= rules.warning and drift.alarm != PAGE:
        _judge(drift, usual, strongest, ts, rules)
    elif drift.alarm == QUIET and reference.is_due(usual, strongest > _SUSPECT):
        reference.learn_block(usual)
    if drift.former_spread > 0 and drift.alarm == QUIET:
        _watch_for_return(drift, usual, error)


@part
def _watch_for_return(drift: Any, usual: Any, error: float) -> None:
    """Errors that settled and then return are learnt afresh, or the next such fault would hide in the last."""
    drift.stretch_labels += 1
    drift.stretch_squares += (error - drift.former_bias) ** 2
    if drift.stretch_labels >= _RETURN_LABELS:
        if math.sqrt(drift.stretch_squares / drift.stretch_labels) < _SAME_SIZE * drift.former_spread:
            drift.loud_at, drift.former_spread, usual.seen = drift.labels - _RETURN_LABELS, 0.0, 0
            _note_habit(drift, drift.stretch_size)
        drift.stretch_labels = drift.stretch_squares = 0.0


@part
def _note_habit(drift: Any, size: float) -> bool:
    habit = is_habit(drift.past, drift.fired_ts, drift.began_at, drift.loud_at)
    if habit:
        drift.habit_size, drift.habit_until = size, drift.labels + PERIODS_KEPT * drift.past.period
    return habit


@part
def _strongest(drift: Any) -> float:
    return max(drift.evidence[0] + _OVERSHOOT, drift.evidence[1], drift.evidence[2])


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
    return _strongest(drift)


@part
def _judge(drift: Any, usual: Any, evidence: float, ts: int, rules: Any) -> None:
    page = page_evidence(rules.warning, rules.false_pages, rules.watched, label_gap(drift))
    alarm = severity(evidence, rules.warning, page)
    if alarm <= drift.alarm:
        return
    for test in range(3):
        if drift.evidence[test] > drift.evidence[drift.leader]:
            drift.leader = test
    run = drift.run[drift.leader]
    shift, size = drift.sums[drift.leader] / run, math.sqrt(drift.squares[drift.leader] / run)
    began_at = drift.labels - int(run) if drift.alarm == QUIET else drift.began_at
    # The gap from one day's close to the next open is huge, but is one error.
    volatile = drift.restless and (size < _BEYOND_VOLATILITY * usual.spread or run < _LEAST_MOVING)
    if is_unproven(drift.past, began_at, drift.labels) or volatile:
        alarm = WARNING
    if drift.alarm == QUIET:
        squared_error = size**2 + usual.bias * (usual.bias + 2 * shift)
        improved = squared_error < 0.5 * (usual.spread**2 + usual.bias**2)
        slight = size < _SLIGHT_GROWTH * usual.spread and abs(shift) < _SLIGHT_SHIFT * usual.spread
        started = usual.spread == 0 and drift.moving - run < _LEAST_MOVING and abs(shift) < SHIFT_SHARE * size
        if improved or slight or started or _is_daily(drift, usual, size):
            _clear(drift)
            reference.learn_block(usual)
            if started or (improved and abs(shift) > usual.spread):
                usual.seen = 0
            return
        drift.began_at, drift.loud_at, drift.former_spread = began_at, drift.labels, 0.0
        drift.fired_ts = min(ts, drift.last_ts)
        drift.calm = drift.stretch_labels = drift.stretch_squares = 0.0
        drift.stretch_size = -1.0
    drift.alarm = alarm


@part
def _has_ended(drift: Any, usual: Any, score: float, offset: float, ts: int, rules: Any) -> bool:
    drift.calm = max(drift.calm + (_CALM_POWER - score * score) / math.sqrt(usual.dependence), 0.0)
    if drift.calm == 0:
        drift.loud_at = drift.labels
    if drift.calm >= _CALM_NEEDED:
        drift.settled = False
        return True
    drift.stretch_labels += 1
    drift.stretch_squares += offset * offset
    if 2 * drift.stretch_labels < rules.settle_labels:
        return False
    size, before = math.sqrt(drift.stretch_squares / drift.stretch_labels), drift.stretch_size
    drift.stretch_size, drift.stretch_labels, drift.stretch_squares = size, 0.0, 0.0
    drift.settled = size > _SAME_SIZE * usual.spread
    steady = before / _STEADY <= size <= before * _STEADY
    return steady and float(min(ts, drift.last_ts)) - float(drift.fired_ts) >= rules.settle_ns


@part
def _end(drift: Any, usual: Any) -> None:
    drift.alarm = QUIET
    _clear(drift)
    size = math.sqrt(drift.stretch_squares / drift.stretch_labels) if drift.stretch_labels else drift.stretch_size
    drift.stretch_labels = drift.stretch_squares = 0.0
    if drift.settled:
        drift.former_bias, drift.former_spread, usual.seen = usual.bias, usual.spread, 0
    elif _note_habit(drift, max(size, drift.stretch_size)):
        reference.learn_block(usual)
    else:
        reference.drop_block(usual)


@part
def _clear(drift: Any) -> None:
    for test in range(3):
        drift.evidence[test] = 0.0


@part
def _note_hour(drift: Any, offset: float, ts: int) -> None:
    hour = ts // HOUR_NS
    if hour != drift.hour:
        if drift.hour_labels >= _LEAST_IN_HOUR:
            # Shrunk by about two standard errors, so that chance makes no hour loud.
            size = math.sqrt(drift.hour_squares / drift.hour_labels) / (1 + 1.5 / math.sqrt(drift.hour_labels))
            at, log_size = drift.hour % 24, math.log(size) + _LOG_OFFSET
            faded, days = drift.by_hour[at] - _DAILY_FADING, drift.days[at]
            days = 1 if log_size > faded + _ALIKE else days + 1 if log_size > faded - _ALIKE else days - 1
            drift.by_hour[at], drift.days[at] = max(faded, log_size), min(max(days, 0), DAYS_NEEDED + 2)
        drift.hour, drift.hour_labels, drift.hour_squares = hour, 0.0, 0.0
    drift.hour_labels += 1
    drift.hour_squares += offset * offset


@part
def _is_daily(drift: Any, usual: Any, size: float) -> bool:
    """Whether the errors rose about as far at this time of most recent days."""
    then = 0.0
    for at in (drift.hour % 24, (drift.hour + 1) % 24):
        if drift.days[at] >= DAYS_NEEDED:
            then = max(then, math.exp(drift.by_hour[at] - _LOG_OFFSET))
    return then > _LOUD_HOUR * usual.spread and size < _HOUR_REACH * then
