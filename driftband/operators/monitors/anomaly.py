"""The anomaly test of one stream: are its readings unlike their history?

Quiet -> warning: a view passes its limit, or the reading sticks. Learning stops.
Warning -> page: readings stay *far* from the usual, or stay stuck.
Incident -> quiet: they are usual again, and the excursion is learnt only if it is a habit; or they have stayed
away long enough to be the new normal. A *dead* reading, one that is stuck or wild, never becomes that by itself.
"""

import math
from typing import Any

import numpy as np

from driftband.jit import part
from driftband.operators.monitors import extremes
from driftband.operators.monitors.budget import PAGE, QUIET, WARNING, page_evidence
from driftband.operators.monitors.extremes import BLOCK, CHANGE, FAST, OPENING, READING, SLOW, highest, lowest
from driftband.operators.monitors.habit import PERIODS_KEPT, RECURRENCE, YOUNG, is_habit, is_unproven
from driftband.operators.monitors.stuck import LEAST_RUN, MARGIN, RUNS, judge_run, learn_run
from driftband.operators.monitors.timing import DAY_NS, TIMING, is_uneven, note_time
from driftband.schemas.limits import MAX_NUMBER

CAUSES = ("spike", "step", "ramp", "stuck")
SPIKE, STEP, RAMP, STUCK = range(4)
# A reading's quality *flag*, which the tests of its series are told: nothing special; the same as the last few; soon
# after a lone spike; late, or soon after a late one; the first of a machine's other state; stuck or wild.
ORDINARY, RESTING, ECHO, DISORDERED, SWITCHED, DEAD = range(6)
RESTLESS = 8  # added to any of them: the level wanders and the readings come unevenly, as trades do

_RESTING_RUN = 8  # equal readings
# A stream with fewer changes, or a longer mean run, is a setpoint, which may be set to anything.
_LEAST_CHANGES, _LONGEST_MEAN_RUN = 16, 100
_FAR = 4.0  # times the range in which a steady stream's level has wandered
_WILD = 10.0  # times the largest usual reading: a reading so large that repeats is a code for a fault
_WILD_EVIDENCE = 4.0  # a reading that is merely far gives 1
_REPORTED_FOR = 1_000  # readings for which a brief excursion may be repeated without another warning
_FALSE_STARTS = 2  # then stray readings are taken to be the stream's nature
_LONGEST_FIRST_DAY = 2_048  # readings; a fast stream is not left unwatched for a whole day
_STEP_LEAD = 3.5  # how many times further than the slow mean the fast one has moved, soon after a step

ANOMALY = np.dtype(
    [
        ("readings", "i8"),
        ("varied", "i8"),  # readings since it had made enough changes
        ("last", "f8"),
        ("repeats", "i8"),  # of the last reading, time and all
        ("most_repeats", "i8"),
        ("timing", TIMING),
        ("wanders", "?"),
        ("sharp_change", "f8"),  # the last change, if it was far larger than usual
        ("spiked_at", "i8"),
        ("echo_until", "i8"),
        ("runs", RUNS),
        ("alarm", "i1"),
        ("stuck", "i1"),  # the alarm that the current run has earned
        ("acknowledged", "?"),  # of the current run
        ("false_starts", "i1"),
        ("cause", "i1"),  # this and the next thirteen: of the open incident, or the last
        ("tail", "i1"),
        ("sudden", "?"),
        ("leapt", "?"),
        ("wild", "?"),
        ("settled", "?"),
        ("since", "i8"),
        ("began_at", "i8"),
        ("odd_at", "i8"),
        ("dead_at", "i8"),
        ("odd", "i8"),
        ("far", "i8"),
        ("evidence", "f8"),
        ("expected", "f8"),
        ("past", RECURRENCE),
        ("past_spike", RECURRENCE),
        ("kept_for", "i8"),  # readings for which the latest habit is remembered
        ("known", "f8", 2),  # the tails of the reading in a habit, while they are allowed
        ("former", "f8", 2),  # the range of the reading before it settled elsewhere
        ("switched_at", "i8"),
        ("may_return", "?"),
        ("alternates", "?"),  # between the two ranges, as a habit
    ],
    align=True,
)


@part
def watch_reading(watch: Any, usual: Any, reading: float, ts: int, rules: Any) -> int:
    reading = min(max(reading, -MAX_NUMBER), MAX_NUMBER)  # so that squares stay finite
    if watch.readings == 0:
        extremes.start(usual, reading)
        watch.last, watch.runs.since = reading, ts
    if watch.readings and ts == watch.timing.last and reading == watch.last:
        watch.repeats, paused = watch.repeats + 1, False
        if not _is_frozen(watch):
            return _flag(watch)
    else:
        if watch.stuck == QUIET:
            watch.most_repeats = max(watch.most_repeats, watch.repeats)
        watch.repeats = 0
        late, paused = note_time(watch.timing, ts, watch.readings + 1)
        if late:
            return DISORDERED
    watch.readings += 1
    runs, change = watch.runs, reading - watch.last
    # Over a pause, or while a dead sensor was replaced, anything may have moved.
    paused |= watch.acknowledged
    if change:
        _end_run(watch, ts)
    runs.length += 1
    watch.varied += runs.changes >= _LEAST_CHANGES
    watch.last = reading
    if runs.length >= LEAST_RUN and watch.stuck != PAGE and _has_lasted(watch, ts, rules):
        watch.stuck = judge_run(runs, reading, rules.warning, _page_evidence(watch, rules))
    if not watch.acknowledged:
        _judge(watch, usual, reading, math.nan if paused else change, ts, rules)
    return _flag(watch)


@part
def _is_frozen(watch: Any) -> bool:
    """Whether a device keeps sending its last message, so that each repeat counts as a reading.

    Fewer repeats are one reading given for each of several models or horizons, or one trade in several parts.
    """
    unusual = watch.repeats >= max(LEAST_RUN, MARGIN * watch.most_repeats)
    return unusual and watch.readings >= OPENING and not is_uneven(watch.timing)


@part
def _has_lasted(watch: Any, ts: int, rules: Any) -> bool:
    """Readings that come unevenly may come in a rush, so their run must be long in time as well."""
    return not is_uneven(watch.timing) or float(ts) - float(watch.runs.since) >= rules.settle_ns


@part
def _flag(watch: Any) -> int:
    if watch.acknowledged or (watch.alarm != QUIET and (watch.stuck != QUIET or watch.wild)):
        return DEAD
    if watch.readings == watch.switched_at:
        return SWITCHED
    if watch.timing.disorder:
        return DISORDERED
    if watch.readings < watch.echo_until:
        return ECHO
    return RESTING if watch.runs.length >= _RESTING_RUN else ORDINARY


@part
def _note_spike(watch: Any, usual: Any, change: float) -> bool:
    """A model that has seen a lone spike errs for a while by its own fault. Returns whether the change is sharp."""
    if 2 * change * watch.sharp_change < -(watch.sharp_change**2):
        lone = watch.readings > watch.spiked_at + OPENING
        watch.echo_until, watch.spiked_at, watch.sharp_change = lone * (watch.readings + BLOCK), watch.readings, 0.0
        return False
    widths = highest(usual, CHANGE) - lowest(usual, CHANGE), highest(usual, READING) - lowest(usual, READING)
    sharp = usual.seen >= OPENING and abs(change) > min(widths)
    # Only the larger kind has an echo, or noise that has merely doubled would keep pausing the drift test.
    watch.sharp_change = change if sharp and abs(change) > widths[0] else 0.0
    return sharp


@part
def is_restless(watch: Any) -> bool:
    return watch.wanders and is_uneven(watch.timing)


@part
def _page_evidence(watch: Any, rules: Any) -> float:
    return page_evidence(rules.warning, rules.false_pages, rules.watched, watch.timing.gap)


@part
def _end_run(watch: Any, ts: int) -> None:
    runs, learn = watch.runs, watch.stuck == QUIET or watch.acknowledged
    # A glitch in a dead reading makes no recurrence, so only an incident's first run is judged.
    if watch.stuck != QUIET and not watch.acknowledged and watch.past.ended_at <= watch.began_at:
        learn = is_habit(watch.past, runs.since, watch.readings - runs.length, watch.readings)
    if learn and not (watch.wild and (watch.alarm != QUIET or watch.acknowledged)):
        learn_run(runs, watch.last)
    runs.length, runs.since, watch.stuck, watch.acknowledged = 0, ts, QUIET, False


@part
def _judge(watch: Any, usual: Any, reading: float, change: float, ts: int, rules: Any) -> None:
    far = wild = leapt = False
    low, high, judged = lowest(usual, READING), highest(usual, READING), _varies(watch)
    if usual.seen >= OPENING and not low <= reading <= high:
        leapt = abs(change) > high - low
        far, wild = _is_far(watch, usual, reading, leapt or (watch.leapt and watch.alarm != QUIET), judged)
    passing = _note_spike(watch, usual, change) or far
    tail = extremes.look(usual, reading, usual.centers[CHANGE] if math.isnan(change) else change, ts, passing)
    if far or wild:
        tail = int(reading > high)
    elif not judged:
        tail = -1
    elif watch.wanders and _is_young(watch, usual) and watch.alarm == QUIET and not _has_jumped(usual):
        tail = -1  # a young stream has not shown how far it goes by degrees
    if watch.alarm == QUIET:
        if watch.may_return and _has_returned(watch, usual, reading, change, tail):
            watch.alternates = watch.alternates or is_habit(watch.past, watch.since, watch.began_at, watch.readings)
            watch.switched_at = watch.readings
            _move(watch, usual, reading, watch.alternates)
            return
        if tail < 0 and watch.stuck == QUIET:
            _learn(watch, usual, reading, ts, rules)
            return
        _open(watch, usual, tail, leapt or wild, ts)
    elif tail // 2 == CHANGE and watch.readings == watch.odd_at + 1:
        tail = -1  # the way back
    if tail >= 0 or watch.stuck != QUIET:
        watch.odd, watch.odd_at, watch.wild = watch.odd + 1, watch.readings, wild
    watch.far += far
    if wild or watch.stuck != QUIET:
        watch.dead_at = watch.readings
    watch.evidence = max(watch.evidence + (_WILD_EVIDENCE if wild else 1.0 if far else -1.0), 0.0)
    if watch.readings - watch.odd_at >= BLOCK:
        _recover(watch, usual, rules)
    elif watch.alarm != PAGE and _should_page(watch, usual, low <= reading <= high, rules):
        watch.alarm = PAGE
        watch.cause = STUCK if watch.stuck != QUIET else STEP if watch.sudden or wild else RAMP
    elif (
        watch.readings - max(watch.began_at, watch.dead_at) >= rules.settle_labels and watch.runs.length < _RESTING_RUN
    ):
        lasted = float(watch.timing.latest[1]) - float(watch.since)
        if lasted >= rules.settle_ns and watch.odd_at == watch.readings:
            accept(watch, usual, rules)


@part
def _is_young(watch: Any, usual: Any) -> bool:
    """Half of a daily cycle looks like a level, and the other half like a fault."""
    return usual.seen < YOUNG or (watch.readings < _LONGEST_FIRST_DAY and watch.readings * watch.timing.gap < DAY_NS)


@part
def _has_jumped(usual: Any) -> bool:
    return not -usual.limits[2 * CHANGE] <= usual.views[CHANGE] <= usual.limits[2 * CHANGE + 1]


@part
def _varies(watch: Any) -> bool:
    return watch.varied >= OPENING and watch.runs.readings < _LONGEST_MEAN_RUN * watch.runs.changes


@part
def _has_returned(watch: Any, usual: Any, reading: float, change: float, tail: int) -> bool:
    """To the level from before it settled elsewhere."""
    left = tail // 2 == READING or (usual.seen < OPENING and abs(change) > watch.former[1] - watch.former[0])
    return left and watch.former[0] <= reading <= watch.former[1]


@part
def _is_far(watch: Any, usual: Any, reading: float, leapt: bool, judged: bool) -> tuple[bool, bool]:
    """Whether a reading outside the usual range is far from it, and whether it is wild."""
    low, high = lowest(usual, READING), highest(usual, READING)
    side = int(reading > high)
    value, edge = reading if side else -reading, usual.peaks[side, 0]
    if usual.allowed_for[side]:
        edge = max(edge, watch.known[side])
    beyond, wander = value - edge, highest(usual, SLOW) - lowest(usual, SLOW)
    if not watch.wanders:
        far = beyond > max(_FAR * wander, 2 * usual.roughness, 2 * usual.resolution)
    else:
        # A level that wanders, as a price does, may go anywhere by degrees, and jump, but not halve at a stroke.
        far = leapt and beyond > max(high - low, abs(edge) / 2)
    size = max(abs(low), abs(high), abs(edge))
    # Readings around zero, as of an idle machine, say little of how large a true one can be.
    most = size * (_WILD if low * high > 0 or not judged else _WILD**3)
    wild = watch.runs.length > 1 and 0 < most < abs(reading)
    # A setpoint may rise from next to nothing, but no meaning makes it change sign as well.
    wild &= judged or reading * usual.centers[READING] < 0
    return (far and judged) or wild, wild


@part
def _learn(watch: Any, usual: Any, reading: float, ts: int, rules: Any) -> None:
    if not extremes.learn_reading(usual, ts):
        return
    for tail in range(extremes.TAILS):
        # A habit is remembered for as long as it is kept up.
        if usual.allowed_for[tail] and usual.block[tail] > (usual.allowed[tail] + usual.peaks[tail, 1]) / 2:
            usual.allowed_for[tail] = max(usual.allowed_for[tail], watch.kept_for // BLOCK)
    extremes.learn_block(usual, rules.sensitivity)
    # Averaging a few readings shrinks the range of noise, but not that of a level that moves.
    level_range = highest(usual, FAST) - lowest(usual, FAST)
    watch.wanders = 2 * level_range >= highest(usual, READING) - lowest(usual, READING)
    if usual.seen == OPENING and watch.false_starts < _FALSE_STARTS and extremes.has_stray(usual):
        watch.false_starts += 1
        extremes.start(usual, reading)


@part
def _open(watch: Any, usual: Any, tail: int, leapt: bool, ts: int) -> None:
    view = tail // 2
    watch.alarm, watch.tail, watch.leapt, watch.settled = WARNING, tail, leapt, False
    watch.since, watch.began_at, watch.odd, watch.far, watch.evidence = ts, watch.readings, 0, 0, 0.0
    watch.expected = usual.by_hour[extremes.hour_of(ts)]
    fast, slow = usual.views[FAST] - usual.centers[READING], usual.views[SLOW] - usual.centers[READING]
    record = not lowest(usual, CHANGE) <= usual.views[CHANGE] <= highest(usual, CHANGE)
    watch.sudden = leapt or record or (abs(fast) > _STEP_LEAD * abs(slow) and not watch.wanders)
    if tail < 0:
        watch.cause, watch.since = STUCK, watch.runs.since
    elif view == CHANGE or (view == READING and watch.sudden):
        watch.cause = SPIKE
    else:
        watch.cause = STEP if watch.sudden else RAMP


@part
def _should_page(watch: Any, usual: Any, in_range: bool, rules: Any) -> bool:
    if watch.stuck != PAGE and (watch.evidence < rules.warning or watch.evidence < _page_evidence(watch, rules)):
        return False
    frozen = watch.stuck == PAGE and in_range and watch.last != 0
    return frozen or watch.wild or not is_unproven(watch.past, watch.began_at, watch.readings)


@part
def _recover(watch: Any, usual: Any, rules: Any) -> None:
    lasting = watch.far > 1 or watch.alarm == PAGE
    if watch.past.ended_at > watch.began_at:
        # It was stuck, and was judged when the run ended.
        habit = watch.runs.longest_rest >= watch.odd_at - watch.began_at
    elif watch.odd > 1:
        habit = is_habit(watch.past, watch.since, watch.began_at, watch.odd_at + 1) and not watch.wild
    else:
        habit = is_habit(watch.past_spike, watch.since, watch.began_at, watch.odd_at + 1) and not watch.wild
    if habit:
        watch.kept_for = min(PERIODS_KEPT * (watch.past if watch.odd > 1 else watch.past_spike).period, 2**34)
    for side in range(2):
        if usual.block[side] > usual.limits[side] and (habit or not usual.allowed_for[side]):
            watch.known[side] = usual.block[side] if habit else -math.inf
    extremes.excuse_block(usual, watch.kept_for if habit else 0 if lasting else _REPORTED_FOR, habit)
    extremes.learn_block(usual, rules.sensitivity)
    watch.alarm = QUIET


@part
def accept(watch: Any, usual: Any, rules: Any) -> None:
    """End the incident, and take what is happening as the new normal."""
    if watch.stuck != QUIET or watch.wild:
        watch.acknowledged = True
    if watch.acknowledged:
        extremes.excuse_block(usual, 0, not watch.wild)
        extremes.learn_block(usual, rules.sensitivity)
    elif watch.evidence > 0:
        watch.alternates = False
        _move(watch, usual, watch.last, True)
    else:
        extremes.learn_block(usual, rules.sensitivity)
    watch.alarm, watch.settled = QUIET, True


@part
def _move(watch: Any, usual: Any, reading: float, may_return: bool) -> None:
    """Learn a new level afresh, so that it is watched as closely as the old."""
    margin = (highest(usual, READING) - lowest(usual, READING)) / 2
    watch.former[0], watch.former[1] = lowest(usual, READING) - margin, highest(usual, READING) + margin
    watch.may_return = may_return
    extremes.start(usual, reading)
