"""How a file was read, in a line or two, so that a wrong reading is seen at once."""

from pathlib import Path

from driftband.formats.files.blocks import Format
from driftband.formats.files.cells import columns_at
from driftband.formats.files.header import listed
from driftband.formats.files.layout import Layout
from driftband.schemas.settings.formats import WHOLE, split_path

_COLUMNS_SHOWN = 6  # for each field


def notes_on(path: Path, file: Format, layout: Layout, delay: int | None) -> list[str]:
    """`delay` is `None` for a file with one side."""
    side, mapping = layout.request.side, layout.request.mapping
    value = "predictions" if side == "predictions" else "labels" if delay is None else "readings"
    fields = {value: layout.fields.get("value"), "labels" * bool(layout.label): layout.label and [layout.label]}
    fields |= {field: sources for field, sources in layout.fields.items() if field != "value"}
    parts = [
        f"{field} {listed(['.'.join(split_path(source)) or source for source in sources], _COLUMNS_SHOWN)}"
        for field, sources in fields.items()
        if sources
    ]
    assumed = {"stream": "no stream column"} if mapping.stream is None else {}
    assumed |= {} if layout.timed else {"ts": "rows taken in order"}
    parts += assumed.values()
    if len(file.header_lines) > 1:
        parts.append(f"header on lines {file.header_lines[0]} to {file.header_lines[-1]}")
    lines = [f"{path}: {'; '.join(parts)}."]

    more = [_when_known(layout, delay)] if layout.label and delay else []
    used = {name for path in layout.request.roles for name in columns_at(path, file.names)}
    used |= set(split_path(mapping.each or WHOLE)[:1])
    if (
        spare := listed([name for name in file.names if name not in used], _COLUMNS_SHOWN)
    ) and () not in layout.request.roles:
        settings = " or ".join(f"{side}.{field}" for field in assumed)
        more.append(f"Not used: {spare}{f'; {settings} may name one' if settings else ''}.")
    return lines + [" ".join(more)] * bool(more)


def _when_known(layout: Layout, delay: int) -> str:
    mapping = layout.request.mapping
    times = [
        source for source in (*layout.fields.get("target_ts", ()), layout.label_ts) if source not in (None, mapping.ts)
    ]
    waits = [f"{delay} rows of its series"] * (delay > 1)
    if times:
        waits += [f"its {source!r}" for source in dict.fromkeys(times)]
    elif "horizon" in layout.fields:
        counted = repr(mapping.horizon_unit) if mapping.horizon_unit else "rows, unless predictions.horizon_unit is set"
        waits.append(f"its horizon, where a number counts {counted}")
    return f"A label is known after {' and '.join(waits)}." if waits else "A label is known before the next row."
