"""Puts the state of a test into one sentence and its figures."""

import math
from datetime import UTC, datetime

import numpy as np

from driftband.operators.monitors.anomaly import CAUSES, SPIKE, STUCK
from driftband.operators.monitors.budget import PAGE, QUIET
from driftband.operators.monitors.drift import SHIFT_SHARE
from driftband.operators.monitors.extremes import CHANGE, DAILY, READING
from driftband.operators.monitors.incidents import Finding
from driftband.operators.monitors.matching import FEW_MATCH, NEVER_JOINED
from driftband.schemas.batches import NS_PER_MS, NS_PER_SECOND

_COUNTED_BELOW = 10**15  # nanoseconds; a file without times has row numbers, which are not the first days of 1970


def _moment(ts: int) -> str:
    if abs(ts) < _COUNTED_BELOW:
        return f"ts {ts // NS_PER_MS}"
    return datetime.fromtimestamp(ts // NS_PER_SECOND, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def _span(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.3g} s"


def anomaly(watch: np.void, usual: np.void) -> Finding:
    reading, since, cause = float(watch["last"]), int(watch["since"]), CAUSES[watch["cause"]]
    if watch["alarm"] == QUIET:
        if watch["settled"]:
            return Finding(f"The readings have not returned but settled, now at {reading:.6g}.")
        return Finding(f"The readings are usual again, now at {reading:.6g}.")
    low, high = _usual_range(usual, READING)
    figures, ranged = {"reading": reading, "usual_low": low, "usual_high": high}, _between(low, high)
    if watch["cause"] == STUCK:
        runs = watch["runs"]
        since, figures["readings"] = int(runs["since"]), float(runs["length"])
        figures["usual_run"] = longest = float(runs["longest_rest" if reading == runs["rest"] else "longest"])
        message = (
            f"The reading has been stuck at {reading:.6g} for {runs['length']} readings since {_moment(since)}; "
            f"it is usually {ranged}, and the same for at most {max(longest, 1):.0f}."
        )
        return Finding(message, cause, since, figures)
    view = READING if watch["alarm"] == PAGE else watch["tail"] // 2
    if view == CHANGE:
        figures["change"] = change = float(usual["views"][CHANGE])
        changes = _between(*_usual_range(usual, CHANGE))
        message = f"The reading changed by {change:+.4g} to {reading:.6g}; a change is usually {changes}."
    elif view == DAILY:
        figures["usual_for_hour"] = expected = float(watch["expected"])
        message = f"The reading is {reading:.6g}; at this hour it is usually near {expected:.6g}."
    elif view != READING:
        figures["mean"] = mean = float(usual["views"][view])
        means = _between(*_usual_range(usual, view))
        message = f"The reading is {reading:.6g} and its recent mean {mean:.6g}; that mean is usually {means}."
    elif watch["cause"] == SPIKE:
        message = f"The reading jumped to {reading:.6g}; it is usually {ranged}."
    else:
        moved = "stepped" if cause == "step" else "crept"
        message = f"The readings have {moved} to {reading:.6g} since {_moment(since)}; they are usually {ranged}."
    return Finding(message, cause, since, figures)


def _usual_range(usual: np.void, view: int) -> tuple[float, float]:
    below, above = usual["peaks"][2 * view : 2 * view + 2, 0].tolist()
    return 0.0 - below, above


def _between(low: float, high: float) -> str:
    if not low <= high:
        return "changing"  # too few readings for a range
    return f"{low:.6g}" if low == high else f"between {low:.6g} and {high:.6g}"


def drift(state: np.void, usual: np.void) -> Finding:
    spread = float(usual["spread"])
    if state["alarm"] == QUIET:
        if not state["settled"]:
            return Finding("The model's errors are back to normal.")
        sizes = f"{state['stretch_size']:.3g} against {spread:.3g} before"
        return Finding(f"The model's errors have not returned but settled, at a typical size of {sizes}.")
    test = state["leader"]
    labels, since = float(state["run"][test]), int(state["since"][test])
    shift = float(state["sums"][test]) / labels
    size = math.sqrt(state["squares"][test] / labels)
    figures = {"labels": labels, "shift": shift, "size": size, "usual_size": spread}
    comparable = spread > size * 1e-12
    if comparable:
        figures["ratio"] = size / spread
    # The tests overlap, so the errors name the cause.
    if abs(shift) > SHIFT_SHARE * size:
        cause = "shifted"
        side = "up" if shift > 0 else "down"
        times = f" ({abs(shift) / spread:.3g} times their usual size)" if comparable else ""
        change = f"shifted {side} by {abs(shift):.3g}{times}"
    else:
        cause = "grew"
        times = f"to {size / spread:.3g} times their usual size" if comparable else "from nothing"
        change = f"grew {times} ({size:.3g} against {spread:.3g})"
    message = f"The model's errors {change} over the {labels:.0f} labels since {_moment(since)}."
    return Finding(message, cause, since, figures)


def coverage(watch: np.void, level: float, is_band: bool) -> Finding:
    subject = "The model's own band" if is_band else f"The {level * 100:g}% intervals"
    if watch["alarm"] == QUIET:
        return Finding(f"{subject} {'covers' if is_band else 'cover'} as promised again.")
    test = watch["leader"]
    labels, since = float(watch["run"][test]), int(watch["since"][test])
    covered = 1 - float(watch["losses"][test]) / labels
    message = (
        f"{subject} covered {covered:.1%} of the {labels:.0f} labels since {_moment(since)}, "
        f"against {level * 100:g}% promised."
    )
    figures = {"labels": labels, "coverage": covered, "level": level}
    return Finding(message, "band" if is_band else "intervals", since, figures)


def labels(stream: np.void, rhythm: np.void) -> Finding:
    if stream["alarm"] == QUIET:
        return Finding("Labels are matching predictions again.")
    if stream["cause"] == FEW_MATCH:
        share, usual = float(stream["share"]), float(stream["usual_share"])
        since = int(stream["poor_since"])
        message = f"Since {_moment(since)}, {share:.1%} of labels match a prediction, down from {usual:.1%}."
        return Finding(message, "few_match", since, {"match_rate": share, "usual_match_rate": usual})
    predictions, unmatched = stream["unmatched"].tolist()
    silence, since = float(stream["silence"]), int(stream["since"])
    figures = {"silence_seconds": silence, "predictions": predictions, "labels": unmatched}
    if stream["cause"] == NEVER_JOINED:
        message = (
            f"None of {unmatched:.0f} labels has matched any of {predictions:.0f} predictions: "
            "compare the ids on the two sides."
        )
        return Finding(message, "never_joined", since, figures)
    usual_gap = ""
    if rhythm["gaps"]:
        figures["usual_gap_seconds"] = float(rhythm["mean"])
        usual_gap = f", where the usual gap is {_span(rhythm['mean'])}"
    if unmatched > 1 and not predictions:
        message = f"No prediction has come for {_span(silence)}, so {unmatched:.0f} labels are unmatched."
        return Finding(message, "unmatched", since, figures)
    if unmatched > 1:
        message = f"None of the {unmatched:.0f} labels in {_span(silence)} has matched a prediction{usual_gap}."
        return Finding(message, "unmatched", since, figures)
    others = f"{predictions:.0f} more predictions did" if predictions > 1 else "predictions have stopped too"
    return Finding(f"No label has come for {_span(silence)}{usual_gap}; {others}.", "stopped", since, figures)
