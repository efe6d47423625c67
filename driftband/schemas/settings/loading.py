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
_TYPO, _RESEMBLANCE = 0.8, 0.6  # how alike two names are, from 0 to 1


def load_settings(path: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """`Settings` as the commands read them: from a TOML file, then the environment, then `flags`.

    Each overrides the one before. `flags` has dotted keys, and a `None` value is a flag that was not given. A mistake
    raises `UserError`.

    >>> from pathlib import Path
    >>> from driftband import load_settings
    >>> _ = Path("example.toml").write_text("level = 0.8")
    >>> settings = load_settings(Path("example.toml"), {"method.name": "cop"})
    >>> settings.level, settings.method.name
    (0.8, 'cop')
    """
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
        raise UserError(_explain(error, _pattern_at_fault(table))) from None


def _pattern_at_fault(table: Mapping[str, Any]) -> str | None:
    """An error in `[[streams]]` is found once it is laid over the top level, and so has lost its place."""
    overrides = table.get("streams")
    if isinstance(overrides, list) and _is_valid({**table, "streams": []}):
        for override in overrides:
            if isinstance(override, dict) and "match" in override and not _is_valid({**table, "streams": [override]}):
                return str(override["match"])
    return None


def _is_valid(table: Mapping[str, Any]) -> bool:
    try:
        return bool(Settings.model_validate(table))
    except ValidationError:
        return False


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


def _explain(failure: ValidationError, pattern: str | None) -> str:
    errors, known = failure.errors(), _keys(Settings)
    place = "" if pattern is None else f" for the streams {pattern!r}"
    key = _known_part(errors[0]["loc"], known)
    # Each member of a union has its say. One that took the value's type knows more than the others.
    rivals = [error for error in errors if _known_part(error["loc"], known) == key]
    error = next((error for error in rivals if not error["type"].endswith("_type")), rivals[0])
    inside = [other.rpartition(".")[2] for other in known if other.rpartition(".")[0] == key]
    if error["type"] == "extra_forbidden" and ".".join(map(str, error["loc"])) == key:
        return f"{key} cannot be set{place}; set it at the top level, for all streams"
    if error["type"] == "extra_forbidden" and inside:
        name = str(error["loc"][-1])
        return f"unknown setting {key}{'.' * bool(key)}{name}{place}; {_meant(key, name, inside, known)}"
    if error["type"] == "model_type" and inside:
        return f"bad setting {key}{place}: it is a table; set one of its keys, such as {key}.{inside[0]}"
    return f"bad setting{' ' if key else ''}{key}{place}: {error['msg'].removeprefix('Value error, ')}"


def _known_part(location: tuple[Any, ...], known: list[str]) -> str:
    """pydantic appends places in lists, and the names of a union's members."""
    key = ".".join(part for part in location if isinstance(part, str))
    while key and key not in known:
        key = key.rpartition(".")[0]
    return key


def _meant(section: str, name: str, inside: list[str], known: list[str]) -> str:
    def like(names: list[str], cutoff: float) -> list[str]:
        close = difflib.get_close_matches(name.lower(), [other.rpartition(".")[2] for other in names], 1, cutoff)
        return [other for other in names if other.rpartition(".")[2] in close]

    beside = [f"{section}.{other}".lstrip(".") for other in inside]
    if meant := like(beside, _TYPO) or like(known, _TYPO) or like(beside, _RESEMBLANCE):
        return f"did you mean {' or '.join(meant)}?"
    return f"{f'[{section}]' if section else 'the top level'} has {', '.join(inside)}"
