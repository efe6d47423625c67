"""Writes docs/settings.md from the settings models: uv run docs/make_settings.py"""

import inspect
import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from driftband.schemas.settings import Settings

PAGE = Path(__file__).with_name("settings.md")
_INTRODUCTION = """# Settings

<!-- Generated from the models by `uv run docs/make_settings.py`. Edit the models, not this page. -->

Settings are one TOML file, given with `--config`. Every key is optional unless marked required, and an unknown key is
an error that suggests the nearest. The environment overrides the file, and flags override both:

| Where | Example |
| --- | --- |
| File | `timeout = "7d"` under `[join]` |
| Environment, the place for secrets | `DRIFTBAND_JOIN__TIMEOUT=7d`, `DRIFTBAND_KAFKA__CLIENT__SASL_PASSWORD=...` |
| Flag | `--set join.timeout=7d` |

A duration has a unit: `us`, `ms`, `s`, `m`, `h`, `d` or `w`. A key with no default shown is unset.
"""
_TYPES = {"string": "text", "boolean": "true or false", "object": "table"}
_BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


def _section(field: FieldInfo) -> type[BaseModel] | None:
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _kind(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        options = [_kind(option) for option in schema["anyOf"] if option.get("type") != "null"]
        if len(options) == 2 and options[1] == f"list of {options[0]}":
            return f"{options[0]}, or a list"
        return " or ".join(dict.fromkeys(options))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum") or [schema["const"]])
    if "500ms" in schema.get("examples", []):
        return "duration"
    if schema["type"] == "array":
        return f"list of {_kind(schema['items'])}"
    bounds = [f"{sign} {schema[key]:,}" for key, sign in _BOUNDS.items() if key in schema]
    return " ".join([_TYPES.get(schema["type"], schema["type"]), " and ".join(bounds)]).strip()


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
        unit = next((unit for unit, size in _UNITS.items() if seconds and seconds % size == 0), "s")
        value = f"{seconds / _UNITS[unit]:g}{unit}"
    return "" if value in (None, [], {}, ()) else f"`{json.dumps(to_jsonable_python(value))}`"


def _tables(model: type[BaseModel], path: str, seen: dict[type[BaseModel], str]) -> Iterator[str]:
    schemas = model.model_json_schema()["properties"]
    yield "| Key | Type | Default | Meaning |\n| --- | --- | --- | --- |"
    for name, field in model.model_fields.items():
        if not _section(field):
            if not field.description:
                raise ValueError(f"{path}{name} has no description")
            cells = f"`{name}`", _kind(schemas[name]), _default(field), " ".join(field.description.split())
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
    for name, field in model.model_fields.items():
        if section := _section(field):
            title = f"`[[{path}{name}]]`" if get_origin(field.annotation) in (list, tuple) else f"`[{path}{name}]`"
            yield f"\n## {title}\n"
            if section in seen:
                yield f"The same keys as {seen[section]}."
                continue
            seen[section] = title
            if about := inspect.cleandoc(section.__doc__ or "") or field.description:
                yield f"{about}\n"
            yield from _tables(section, f"{path}{name}.", seen)


def page() -> str:
    return "\n".join([_INTRODUCTION, "## Top level\n", *_tables(Settings, "", {}), ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
