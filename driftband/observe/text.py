"""Text for a terminal."""

from collections.abc import Collection
from typing import Any

_WIDEST_COLUMN = 48  # a longer name is printed whole, and pushes its row aside
_SCORES = {"coverage": ".1%", "mean_width": ".4g", "mean_error": ".4g", "interval_score": ".4g", "judged": ","}


def printable(text: str) -> str:
    """Spell out control characters, so that a name can neither break a line nor command a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def cell(value: Any, style: str = "") -> str:
    return "-" if value is None else printable(format(value, style))


def table(rows: list[list[str]], left: Collection[str]) -> list[str]:
    """The first row has the headings. Columns align to the right, but for those headed by one of `left`."""
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    aligns = [str.ljust if heading in left else str.rjust for heading in rows[0]]
    return ["  ".join(a(text, w) for a, text, w in zip(aligns, row, widths, strict=True)).rstrip() for row in rows]


def joint_coverage(row: dict[str, Any]) -> str:
    return (
        f"; {row['joint_coverage']:.1%} of {row['regions']:,} joint regions held all their labels"
        if row["regions"]
        else ""
    )


def score_table(rows: list[dict[str, Any]]) -> list[str]:
    """One line for each model, horizon and level. A row's `note` is its latest interval."""
    names = [name for name in ("model", "horizon", "level") if any(row[name] is not None for row in rows)]
    noted = any("note" in row for row in rows)
    headings = [*map(str.upper, names), "COVERAGE", "WIDTH", "ERROR", "SCORE", "JUDGED", "LATEST INTERVAL" * noted]
    cells = [
        [
            *(cell(row[n]) for n in names),
            *(cell(row.get(n), style) for n, style in _SCORES.items()),
            row.get("note", ""),
        ]
        for row in rows
    ]
    return table([headings, *cells], left=("MODEL", "LATEST INTERVAL"))
