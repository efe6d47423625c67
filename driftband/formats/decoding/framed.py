"""Messages that name their schema in the Schema Registry. Each is read by its writer's schema and then
mapped by name, so fields may come and go between versions. JSON needs no schema to be read."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from driftband.formats.decoding.avro import avro_loader
from driftband.formats.decoding.json import JsonParser, load_json
from driftband.formats.decoding.keys import sole_value
from driftband.formats.decoding.mapping import Mapping
from driftband.formats.decoding.messages import Messages
from driftband.formats.decoding.parser import CAUSE_CHARACTERS, PREFIX_BYTES, Parser, UnreadableError
from driftband.formats.decoding.protobuf import never_zero, protobuf_loader
from driftband.formats.decoding.scanning import avro
from driftband.formats.decoding.tables import Path, Refusal, Table
from driftband.formats.registry import Registry, UnknownSchemaError
from driftband.schemas.settings.formats import RegistrySettings

Loader = Callable[[bytes], Any]
_UNFRAMED = b"{"  # stands for the prefix of messages that have none
_KEPT_SCHEMAS = 1_000


class _Format(NamedTuple):
    load: Loader | None  # `None` for JSON
    plan: avro.Plan | None = None


def _refuse(reason: str, _message: bytes) -> None:
    raise UnreadableError(reason)


def _groups(values: Sequence[Any]) -> dict[bytes, list[int]]:
    groups = defaultdict(list)
    for row, value in enumerate(values):
        framed = value and value[0] == 0 and len(value) >= PREFIX_BYTES
        groups[value[:PREFIX_BYTES] if framed else _UNFRAMED].append(row)
    return groups


class FramedParser(JsonParser):
    def __init__(
        self, mappings: Sequence[Mapping], paths: Collection[Path], registry: RegistrySettings, topic: str
    ) -> None:
        super().__init__(mappings[0].settings, paths)
        self._unset = never_zero(mappings)
        self._registry, self._topic = Registry(registry), topic
        # An unknown id raises, so it is not kept and is asked for again with the next batch.
        self._known = lru_cache(_KEPT_SCHEMAS)(self._fetch)

    def _fetch(self, schema_id: int, part: str) -> _Format:
        schemas = self._registry.schemas(schema_id, f"{self._topic}-{part}")
        kind = schemas[-1][1].schema_type or "AVRO"
        texts = {name: schema.schema_str or "" for name, schema in schemas}
        try:
            if kind != "AVRO":
                return _Format(
                    None if kind == "JSON" else protobuf_loader(texts, self._unset if part == "value" else {})
                )
            by_field = all(len(path) == 1 for path in self.paths) and not self.settings.each
            return _Format(avro_loader(texts), avro.plan(json.loads(texts[schemas[-1][0]])) if by_field else None)
        except OSError:  # the machine's fault, for which no message should be rejected
            raise
        except Exception as error:  # the libraries raise many kinds
            return _Format(partial(_refuse, f"schema {schema_id} cannot be used: {str(error)[:CAUSE_CHARACTERS]}"))

    def _format(self, prefix: bytes, part: str = "value") -> _Format:
        schema_id = int.from_bytes(prefix[1:], signed=True)
        try:
            if prefix != _UNFRAMED and schema_id < 0:
                raise UnknownSchemaError
            return _Format(None) if prefix == _UNFRAMED else self._known(schema_id, part)
        except UnknownSchemaError:
            return _Format(partial(_refuse, f"the Schema Registry has no schema {schema_id}"))

    def parse(self, messages: Messages, refusals: list[Refusal]) -> list[Table]:
        # All others lie between these two, so they have any prefix that the two share.
        first, last = min(messages.values), max(messages.values)
        if first[0] != 0:
            return super().parse(messages, refusals)
        if len(first) >= PREFIX_BYTES and last.startswith(first[:PREFIX_BYTES]):
            return self._parse_alike(first[:PREFIX_BYTES], messages, refusals)
        groups = ((prefix, messages.take(np.array(rows))) for prefix, rows in _groups(messages.values).items())
        return [table for prefix, group in groups for table in self._parse_alike(prefix, group, refusals)]

    def _parse_alike(self, prefix: bytes, messages: Messages, refusals: list[Refusal]) -> list[Table]:
        load, plan = self._format(prefix)
        if load is None:
            return super().parse(messages, refusals)
        if plan is None:
            return [self.load_all(load, messages, refusals)]
        table, unfit = avro.apply(plan, messages, self.paths)
        return [table, self.load_all(load, messages.take(unfit), refusals)]

    def read_keys(self, keys: list[Any]) -> list[Any]:
        """A key written through the registry names the stream if it is one plain value, or holds one."""
        for prefix, rows in _groups(keys).items():
            if prefix != _UNFRAMED and any(prefix):  # no schema is 0, so that is the start of a long
                load = self._format(prefix, "key").load or load_json
                names = {key: _key_name(load, key) for key in {keys[row] for row in rows}}
                for row in rows:
                    keys[row] = names[keys[row]]
        return keys

    def _loader_of(self, message: bytes) -> Loader | None:
        return self._format(next(iter(_groups([message])))).load

    def load(self, message: bytes) -> Any:
        return (self._loader_of(message) or load_json)(message)

    def quote_elements(self, message: bytes) -> Sequence[bytes]:
        return (Parser if self._loader_of(message) else JsonParser).quote_elements(self, message)


def _key_name(load: Loader, key: bytes) -> Any:
    try:
        return sole_value(load(key))
    except UnreadableError:
        return key
