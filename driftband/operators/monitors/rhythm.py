"""How long a stream usually goes between matches, and so how long a silence means trouble.

A gap is the longer of two: in event time, and in the time for which the pipeline watched it live. The second
catches labels that are stamped evenly but delivered in bursts. Times are seconds, without quiet hours.
"""

import math
from typing import Any

import numpy as np

from driftband.jit import part

_LEAST_GAPS = 4
_LEAST_SPAN = 1.0  # matches that span less are one burst, and show no rhythm
_MEMORY = 1000  # gaps
_MARGIN = 3.0  # times the longest usual gap
_FADING = 300  # the longest gap shrinks by one part in this many of the time that passes
_RECURRING = 12.0  # a silence that comes back within this many of its own lengths is part of the rhythm

RHYTHM = np.dtype(
    [
        ("matches", "i8"),
        ("last_time", "f8"),
        ("time_before", "f8"),
        ("steady_time", "f8"),
        ("last_watched", "f8"),
        ("watched_gap", "f8"),
        ("span", "f8"),  # the sum of the gaps
        ("gaps", "f8"),
        ("mean", "f8"),
        ("variance", "f8"),
        ("longest", "f8"),
        ("odd_gap", "f8"),  # the last gap too long to be learnt, and the span at its end
        ("odd_at", "f8"),
        ("first_wait", "f8"),  # from the first prediction to the first match
        ("began_live", "?"),
        ("flowed", "f8"),  # time since the first match: watched if it began live, else event time
    ],
    align=True,
)


@part
def start_rhythm(rhythm: Any, watched: float, waited: float, watched_wait: float) -> None:
    rhythm.last_watched, rhythm.first_wait = watched, max(waited, watched_wait)
    rhythm.began_live = watched_wait > waited / 2


@part
def note_match(rhythm: Any, time: float, watched: float, rules: Any) -> None:
    # The middle of the last three times: one match behind, but deaf to a single wild time.
    low, high = min(rhythm.time_before, rhythm.last_time), max(rhythm.time_before, rhythm.last_time)
    steady = min(max(time, low), high)
    gap = max(steady - rhythm.steady_time if rhythm.matches >= 3 else 0.0, rhythm.watched_gap)
    if gap > 0:
        _learn(rhythm, gap, silence_limit(rhythm, rules.warning, rules))
    rhythm.flowed += rhythm.watched_gap if rhythm.began_live else gap
    rhythm.steady_time, rhythm.time_before, rhythm.last_time = steady, rhythm.last_time, time
    rhythm.watched_gap, rhythm.last_watched = watched - rhythm.last_watched, watched
    rhythm.matches += 1


@part
def _learn(rhythm: Any, gap: float, limit: float) -> None:
    if gap > limit:
        recurring = rhythm.span - rhythm.odd_at < _RECURRING * min(gap, rhythm.odd_gap)
        if not (recurring and gap < _MARGIN * rhythm.odd_gap):
            rhythm.odd_gap, rhythm.odd_at = gap, rhythm.span
            return
        # The rest of the rhythm is as it was.
        rhythm.longest = gap
        return
    rhythm.span += gap
    rhythm.gaps = min(rhythm.gaps + 1, _MEMORY)
    surprise = gap - rhythm.mean
    rhythm.mean += surprise / rhythm.gaps
    rhythm.variance += (surprise * (gap - rhythm.mean) - rhythm.variance) / rhythm.gaps
    rhythm.longest = max(gap, rhythm.longest - gap / _FADING)


@part
def silence_limit(rhythm: Any, evidence: float, rules: Any) -> float:
    """The silence that chance gives once in `exp(evidence)` gaps; infinite until a rhythm is known."""
    if rhythm.gaps < _LEAST_GAPS or rhythm.span < _LEAST_SPAN:
        return rules.max_silence
    # The bound for random arrivals whose rate is estimated from the gaps, narrowed for steadier ones.
    unevenness = min(math.sqrt(rhythm.variance), rhythm.mean)
    share = evidence / rhythm.gaps
    growth = math.expm1(share) if share > 0.1 else share * (1 + share / 2)  # the same, and cheaper
    by_chance = unevenness * rhythm.gaps * growth
    # Until labels have flowed for a tenth of the first one's wait, they may be one delivery of many.
    longest = max(rhythm.longest, rhythm.first_wait if 10 * rhythm.flowed < rhythm.first_wait else 0.0)
    return min(max(rules.min_silence, _MARGIN * longest, by_chance), rules.max_silence)
