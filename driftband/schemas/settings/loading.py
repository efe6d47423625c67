"""Settings from a TOML file, the environment and flags, each overriding the one before."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from driftband.errors import UserError
from driftband.schemas.settings.root import Settings, overlay

_PREFIX = "DRIFTBAND_"


def load_settings(path: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """`flags` has dotted keys, such as `kafka.brokers`; a `None` value is a flag that was not given."""
    table = _read_file(path) if path else {}
    for name, text in os.environ.items():
        keys = name.removeprefix(_PREFIX).lower().split("__")
        if name.startswith(_PREFIX) and (len(keys) > 1 or keys[0] in Settings.model_fields):
            table = overlay(table, _from_text(keys, text))
    for key, value in (flags or {}).items():
        if value is not None:
            table = overlay(table, (_from_text if isinstance(value, str) else _nest)(key.split("."), value))
    for section in (table.get("kafka"), table.get("registry")):
        if isinstance(section, dict) and isinstance(section.get("client"), dict):
            section["client"] = _flatten(section["client"])
    return parse_settings(table)


def parse_settings(table: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(table)
    except ValidationError as error:
        raise UserError(_explain(error.errors()[0])) from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read the settings file {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None


def _nest(keys: list[str], value: Any) -> Any:
    return {keys[0]: _nest(keys[1:], value)} if keys else value


def _from_text(keys: list[str], text: str) -> Any:
    """Scalars stay text for pydantic to convert, so that a password of digits survives."""
    if keys[1:2] == ["client"] and keys[2:]:
        return _nest([*keys[:2], ".".join(keys[2:]).replace("_", ".")], text)
    if text.startswith(("[", "{")):
        try:
            return _nest(keys, tomllib.loads(f"value = {text}")["value"])
        except tomllib.TOMLDecodeError:
            pass
    return _nest(keys, text)


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `sasl.username` as nested tables; librdkafka wants the dotted name."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _keys(model: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        keys.append(prefix + name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel) and kind is not model:
                keys += _keys(kind, f"{prefix}{name}.")
    return keys


def _explain(error: Mapping[str, Any]) -> str:
    key, known = ".".join(map(str, error["loc"])), _keys(Settings)
    if error["type"] == "extra_forbidden":
        misplaced = [other for other in known if other.rpartition(".")[2] == error["loc"][-1]]
        nearest = difflib.get_close_matches(key, misplaced or known, n=1, cutoff=0)
        return f"unknown setting {key}; did you mean {nearest[0]}?"
    # pydantic appends the names of a union's members to the key.
    while key and key not in known:
        key = key.rpartition(".")[0]
    return f"bad setting{' ' if key else ''}{key}: {error['msg'].removeprefix('Value error, ')}"
