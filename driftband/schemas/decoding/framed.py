"""Messages that name their schema in the Schema Registry. Each is read by its writer's schema and then
mapped by name, so fields may come and go between versions. JSON needs no schema to be read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from driftband.schemas.decoding.avro import avro_loader
from driftband.schemas.decoding.json import PREFIX_BYTES, JsonParser, load_json
from driftband.schemas.decoding.parser import Messages, Parser, UnreadableError
from driftband.schemas.decoding.protobuf import protobuf_loader
from driftband.schemas.decoding.tables import Path, Refusal, Table
from driftband.schemas.registry import Registry, UnknownSchemaError
from driftband.schemas.settings.formats import InputSettings, RegistrySettings

Loader = Callable[[bytes], Any]
_UNFRAMED = b"{"


def _refuse(reason: str, _message: bytes) -> None:
    raise UnreadableError(reason)


def _groups(values: Sequence[Any]) -> dict[bytes, list[int]]:
    groups = defaultdict(list)
    for row, value in enumerate(values):
        framed = value and value[0] == 0 and len(value) >= PREFIX_BYTES
        groups[value[:PREFIX_BYTES] if framed else _UNFRAMED].append(row)
    return groups


class FramedParser(JsonParser):
    def __init__(self, settings: InputSettings, paths: Collection[Path], registry: RegistrySettings) -> None:
        super().__init__(settings, paths)
        self._registry = Registry(registry)
        # An unknown id raises, so it is not kept and is asked for again with the next batch.
        self._known = lru_cache(1_000)(self._fetch)

    def _fetch(self, schema_id: int) -> Loader | None:
        schemas = self._registry.schemas(schema_id)
        kind = schemas[-1][1].schema_type or "AVRO"
        texts = {name: schema.schema_str or "" for name, schema in schemas}
        try:
            return None if kind == "JSON" else (avro_loader if kind == "AVRO" else protobuf_loader)(texts)
        except Exception as error:  # the libraries raise many kinds
            return partial(_refuse, f"schema {schema_id} cannot be used: {str(error)[:200]}")

    def _loader(self, prefix: bytes) -> Loader | None:
        """`None` for JSON."""
        schema_id = int.from_bytes(prefix[1:], signed=True)
        try:
            if prefix != _UNFRAMED and schema_id < 0:
                raise UnknownSchemaError
            return None if prefix == _UNFRAMED else self._known(schema_id)
        except UnknownSchemaError:
            return partial(_refuse, f"the Schema Registry has no schema {schema_id}")

    def parse(self, messages: Messages, refusals: list[Refusal]) -> list[Table]:
        if min(messages.values)[0] != 0:
            return super().parse(messages, refusals)
        tables = []
        for prefix, rows in _groups(messages.values).items():
            group = messages if len(rows) == len(messages.values) else messages.take(np.array(rows))
            load = self._loader(prefix)
            tables += [self.load_all(load, group, refusals)] if load else super().parse(group, refusals)
        return tables

    def read_keys(self, keys: list[Any]) -> list[Any]:
        """A key written through the registry names the stream if it is one plain value, or holds one."""
        for prefix, rows in _groups(keys).items():
            if prefix != _UNFRAMED:
                load = self._loader(prefix) or load_json
                names = {key: _key_name(load, key) for key in {keys[row] for row in rows}}
                for row in rows:
                    keys[row] = names[keys[row]]
        return keys

    def _loader_of(self, message: bytes) -> Loader | None:
        return self._loader(*_groups([message]))

    def load(self, message: bytes) -> Any:
        return (self._loader_of(message) or load_json)(message)

    def quote_elements(self, message: bytes) -> Sequence[bytes]:
        return (Parser if self._loader_of(message) else JsonParser).quote_elements(self, message)


def _key_name(load: Loader, key: bytes) -> Any:
    try:
        name = load(key)
    except UnreadableError:
        return key
    return next(iter(name.values())) if isinstance(name, dict) and len(name) == 1 else name
