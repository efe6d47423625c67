"""From the sums on scorecards to the figures that people read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from driftband.observe.variants import Variant
from driftband.operators.processor.scorecards import COUNTS, SUMS

Plain = dict[str, Any]


def figures(sums: Plain) -> Plain:
    """Width and score leave out the intervals for which they are infinite."""

    def mean(total: str, count: str) -> float | None:
        return sums[total] / sums[count] if sums[count] else None

    return {
        "judged": sums["judged"],
        "covered": sums["covered"],
        "coverage": mean("covered", "judged"),
        "mean_width": mean("widths", "bounded"),
        "mean_error": None if sums.get("classes") else mean("errors", "judged"),
        "interval_score": mean("scores", "scored"),
        "unbounded": sums["judged"] - sums["bounded"],
        "warmup": sums["warmup"],
    }


def joint_figures(sums: Plain) -> Plain:
    """The counts of a part that was evicted are gone, so the misses could outnumber the regions."""
    regions = sums["regions"]
    return {"regions": regions, "joint_coverage": max(1 - sums["regions_missed"] / regions, 0) if regions else None}


def by_level(tallies: Iterable[Plain]) -> list[Plain]:
    return _pooled(tallies, ("level",), lambda sums: figures(sums) | joint_figures(sums))


def breakdown(tallies: Iterable[Plain]) -> list[Plain]:
    return _pooled(tallies, Variant._fields, figures)


def _pooled(tallies: Iterable[Plain], by: tuple[str, ...], read: Callable[[Plain], Plain]) -> list[Plain]:
    """The figures of the tallies that agree in the fields `by`, in reading order."""
    groups: dict[tuple, Counter[str]] = defaultdict(Counter)
    numeric = set()
    for tally in tallies:
        groups[key := tuple(tally[name] for name in by)].update({name: tally[name] for name in (*COUNTS, *SUMS)})
        numeric |= set() if tally["classes"] else {key}
    rows = (
        dict(zip(by, key, strict=True)) | read({**sums, "classes": key not in numeric}) for key, sums in groups.items()
    )
    return sorted(rows, key=reading_order)


def reading_order(row: Plain) -> tuple:
    """Models come last, so that those to be compared lie side by side."""
    horizon = row.get("horizon")
    return row["level"], isinstance(horizon, str), -1 if horizon is None else horizon, row.get("model") or ""
