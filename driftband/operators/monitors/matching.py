"""The `labels` test of one stream.

Silence since the last match is measured two ways. *Watched* time is wall time with every input at its end, so
it runs in total silence, and stands still in a backlog and across a restart. *Event* time runs only as the
stream's own unmatched records advance it, so it works in a replay, and no other stream's clock can harm it.
Separately, the share of labels that match is compared with its past, a round of labels at a time.
"""

import math
from typing import Any

import numpy as np

from driftband.jit import part
from driftband.operators.monitors.budget import PAGE, QUIET, WARNING, page_evidence
from driftband.operators.monitors.rhythm import note_match, silence_limit, start_rhythm

SILENT, NEVER_JOINED, FEW_MATCH = range(3)

_ROUND = 50  # matches expected in a round
_POOR, _RECOVERED = 1 / 3, 2 / 3  # of the usual share
_SHARE_MEMORY = 8  # rounds
_LEAST_PREDICTIONS = 10  # unmatched, which show that the model is at work
_JOIN_WAIT = 5.0  # seconds
_LONG_PAST, _SILENCES_PAST = 86_400.0, 10  # a match is long past after both: seconds, and silences that would page

MATCHING = np.dtype(
    [
        ("records", "i8"),
        ("alarm", "i1"),
        ("cause", "i1"),
        ("started", "i1", 2),  # this and the next four: for predictions, then for labels
        ("last_time", "f8", 2),
        ("unmatched", "f8", 2),  # records since the last match
        ("waited", "f8", 2),  # event time since the last match
        ("widest_step", "f8", 2),
        ("since", "i8"),  # the last match's time, in nanoseconds
        ("since_watched", "f8"),
        ("silence", "f8"),
        ("round_labels", "f8"),
        ("round_matches", "f8"),
        ("round_start", "f8"),
        ("share", "f8"),
        ("usual_share", "f8"),
        ("poor_time", "f8"),
        ("poor_since", "i8"),
        ("acknowledged", "?"),  # this and the next: of the silence since the last match
        ("historic", "?"),  # that match was long past when a first start read it
    ],
    align=True,
)


@part
def note_record(stream: Any, rhythm: Any, ts: int, time: float, is_label: bool, matched: bool, rules: Any) -> None:
    side = int(is_label)
    if stream.records == 0:
        rules.watched += 1
    stream.records += 1
    if not stream.started[0] and not is_label:
        # Labels from before the first prediction had nothing to match.
        stream.since, stream.since_watched = ts, rules.now
        stream.started[1], stream.unmatched[1], stream.waited[1] = False, 0.0, 0.0
    if not stream.started[side]:
        stream.started[side], stream.widest_step[side], stream.last_time[side] = True, 0.0, time
    step, stream.last_time[side] = time - stream.last_time[side], time
    stream.round_labels += is_label
    if matched:
        _note_match(stream, rhythm, ts, time, rules)
        return
    stream.unmatched[side] += 1
    limit = silence_limit(rhythm, rules.warning, rules)
    if rhythm.matches == 0:
        # With no rhythm to limit the step, the widest is left out, since it may come from a wild time.
        stream.waited[side] += min(max(step, 0.0), stream.widest_step[side])
        stream.widest_step[side] = max(step, stream.widest_step[side])
    elif step > limit and stream.unmatched[side] == 1 and not is_label:
        # All was paused, and labels may take as long to start as they first did.
        stream.waited[side] = -rhythm.first_wait
    else:
        stream.waited[side] += min(max(step, 0.0), max(rhythm.longest, limit / 4))


@part
def _note_match(stream: Any, rhythm: Any, ts: int, time: float, rules: Any) -> None:
    fresh = rhythm.matches == 0
    if fresh:
        start_rhythm(rhythm, rules.now, stream.waited[0], rules.now - stream.since_watched)
    note_match(rhythm, time, rules.now, rules)
    stream.round_matches += 1
    if fresh or (stream.alarm != QUIET and stream.cause != FEW_MATCH):
        stream.alarm = QUIET
        _start_round(stream, rhythm)
    elif not rules.forecast and stream.round_labels * (stream.usual_share or 1.0) >= _ROUND:
        _judge_round(stream, rhythm, ts, rules)
    stream.since, stream.since_watched, stream.acknowledged = ts, rules.now, False
    age = (float(rules.wall) - float(ts)) / 1e9 if rules.wall and not rules.now else 0.0
    stream.historic = age > _LONG_PAST and age > _SILENCES_PAST * _page_silence(rhythm, rules)
    stream.unmatched[0] = stream.unmatched[1] = stream.waited[0] = stream.waited[1] = 0.0


@part
def _start_round(stream: Any, rhythm: Any) -> None:
    stream.round_labels = stream.round_matches = 0.0
    stream.round_start = rhythm.span


@part
def _judge_round(stream: Any, rhythm: Any, ts: int, rules: Any) -> None:
    length = rhythm.span - stream.round_start
    if length < silence_limit(rhythm, rules.warning, rules):
        return
    stream.share = min(stream.round_matches / stream.round_labels, 1.0)
    _start_round(stream, rhythm)
    if stream.share >= stream.usual_share * (_POOR if stream.alarm == QUIET else _RECOVERED):
        stream.alarm, stream.poor_time, stream.poor_since = QUIET, 0.0, ts
        stream.usual_share += (stream.share - stream.usual_share) / (_SHARE_MEMORY if stream.usual_share else 1)
        return
    # One poor round may be predictions running late; a second confirms it.
    if stream.poor_time > 0:
        lasting = stream.alarm != QUIET and stream.poor_time >= rules.page_silence
        stream.alarm, stream.cause = PAGE if lasting else max(stream.alarm, WARNING), FEW_MATCH
    stream.poor_time += length


@part
def _page_silence(rhythm: Any, rules: Any) -> float:
    page = page_evidence(rules.warning, rules.false_pages, rules.watched, rhythm.mean * 1e9)
    return max(2 * silence_limit(rhythm, page, rules), rules.page_silence)


@part
def judge_silence(stream: Any, rhythm: Any, rules: Any) -> float:
    """Raise the alarm if the silence is too long. Return the watched time at which to look again."""
    if stream.alarm == PAGE or stream.acknowledged or not stream.started[0]:
        return math.inf
    limit, alarm, cause = silence_limit(rhythm, rules.warning, rules), WARNING, SILENT
    plenty = stream.unmatched[0] >= _LEAST_PREDICTIONS and stream.unmatched[1] >= rules.unmatched_labels
    if rhythm.matches == 0 and plenty and not rules.forecast:
        limit, cause = min(_JOIN_WAIT, rules.min_silence), NEVER_JOINED
    if stream.alarm != QUIET:
        if stream.historic and stream.unmatched[0] < _LEAST_PREDICTIONS:
            return math.inf  # it ended long before anyone could be told
        limit, alarm = _page_silence(rhythm, rules), PAGE
    watched = rules.now - stream.since_watched
    stream.silence = max(stream.waited[0], stream.waited[1], watched)
    if stream.silence < limit:
        return stream.since_watched + limit
    # Live, nothing holds back the topic that is ahead, so event time alone may show a silence that is none.
    least = min(limit, rules.min_silence)
    if rules.live and watched < least:
        return stream.since_watched + least
    stream.alarm, stream.cause = alarm, cause
    return rules.now
