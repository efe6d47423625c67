"""Avro, Protobuf and JSON Schema, in and out, through a real registry that enforces BACKWARD compatibility."""

import json
import uuid
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import message_factory
from pydantic import BaseModel, create_model

from driftband.errors import UserError
from driftband.formats.encoding import Encoder
from driftband.formats.layout import OUTPUTS, protobuf_schema
from driftband.formats.protoc import describe
from driftband.schemas.notices import Alert
from driftband.schemas.settings import parse_settings
from tests.messages.registry import record_schema
from tests.messages.support import NOW, decode, decoder, pick, sample_results

RELEASED = json.loads(Path(__file__).with_name("schemas-0.1.0.json").read_text())
KINDS = {"avro": "AVRO", "protobuf": "PROTOBUF", "json-schema": "JSON"}
MONEY = 'syntax = "proto3"; package shop; message Money { double amount = 1; }'
ORDER = """syntax = "proto3";
import "google/protobuf/timestamp.proto";
import "shop/money.proto";
message Order { string stream = 1; google.protobuf.Timestamp ts = 2; shop.Money paid = 3; }
"""


class Subjects:
    """Fresh ones."""

    def __init__(self, url):
        self.client, name = SchemaRegistryClient({"url": url}), uuid.uuid4().hex
        self.topics = {role: f"{name}-{role}" for role in ("predictions", *OUTPUTS)}
        self.settings = {"registry": {"url": url}, "topics": self.topics, "outcomes": "all"}

    def context(self, role):
        return SerializationContext(self.topics[role], "value")

    def register(self, role, schema):
        return self.client.register_schema(f"{self.topics[role]}-value", schema)

    def enforce(self):
        for role in OUTPUTS:
            self.client.set_compatibility(f"{self.topics[role]}-value", "BACKWARD")

    def write(self, form, results=None):
        encoder = Encoder(parse_settings(self.settings | {"output": {"format": form}}))
        return {role: values for role, _, values in encoder.encode(results or sample_results())}

    def read(self, form, role, value, schema=None):
        """As a consumer does that knows only the registry, or only `schema`."""
        if form == "avro":
            return AvroDeserializer(self.client, schema)(value, self.context(role))
        if form == "json-schema":
            return JSONDeserializer(schema, None, self.client)(value, self.context(role))
        kind = message_class({"out": schema or self.client.get_schema(int.from_bytes(value[1:5])).schema_str})
        return {field.name: item for field, item in ProtobufDeserializer(kind)(value, self.context(role)).ListFields()}


def message_class(texts):
    return message_factory.GetMessageClass(*describe(texts)[1].message_types_by_name.values())


@pytest.fixture
def subjects(real_registry):
    return Subjects(real_registry)


def test_what_confluents_serializers_write_is_read(subjects):
    client, topic = subjects.client, subjects.context("predictions")
    kind = message_class({"row.proto": 'syntax = "proto3"; message Row { double value = 1; }'})
    messages = [
        AvroSerializer(client, record_schema(value="double"))({"value": 1}, topic),
        JSONSerializer('{"title": "Row", "type": "object", "properties": {}}', client)(
            {"value": 2}, subjects.context("alerts")
        ),
        ProtobufSerializer(kind, client)(kind(value=3), subjects.context("rejects")),
        b"\0\x7f\0\0\0unknown",
    ]
    found, rejects = decode(decoder(settings=subjects.settings), messages)
    assert pick(found, "value") == [(1,), (2,), (3,)]
    assert "has no schema" in rejects[0][1].reason


def test_protobuf_text_with_imports_is_read(subjects):
    subjects.register("alerts", Schema(MONEY, "PROTOBUF"))
    reference = SchemaReference("shop/money.proto", f"{subjects.topics['alerts']}-value", 1)
    schema_id = subjects.register("predictions", Schema(ORDER, "PROTOBUF", [reference]))
    order = message_class({"shop/money.proto": MONEY, "order.proto": ORDER})
    body = order(stream="a", ts={"seconds": NOW // 10**9 + 1}, paid={"amount": 2.5}).SerializeToString()
    reader = decoder(settings=subjects.settings, value="paid.amount")
    found, rejects = decode(reader, [b"\0" + schema_id.to_bytes(4) + b"\0" + body])
    assert (pick(found, "stream", "ts", "value"), rejects) == ([("a", NOW + 10**9, 2.5)], [])


class Corner(BaseModel):
    at: float


LATER = {
    "owners": (dict[str, str], {"team": "boilers"}),
    "rarity": (float, 0.25),
    "edges": (list[float], [1.0, 2.0]),
    "corners": (list[Corner], [Corner(at=1)]),
}


@pytest.mark.parametrize("form", KINDS)
@pytest.mark.parametrize("first_writer", ["0.1.0", "this version"])
def test_output_and_fields_added_later_reach_old_and_new_consumers(subjects, form, first_writer, monkeypatch):
    if first_writer == "0.1.0":
        for role, text in RELEASED[form].items():
            subjects.register(role, Schema(text, KINDS[form]))
        subjects.enforce()
    written = subjects.write(form)
    assert subjects.write(form) == written
    for schemas in ({}, RELEASED[form]):
        found = {role: subjects.read(form, role, values[0], schemas.get(role)) for role, values in written.items()}
        assert pick([found["intervals"]], "stream", "lower", "center") == [("pump", 1, 1.4)]
        assert pick([found["outcomes"]], "label", "covered") == [(2.5, False)]
        assert (found["alerts"]["message"], found["rejects"]["offset"]) == ("Look.", 2**40)

    subjects.enforce()
    later = create_model("Alert", __base__=Alert, **{name: (kind, ...) for name, (kind, _) in LATER.items()})
    monkeypatch.setitem(OUTPUTS, "alerts", later)
    results = sample_results()
    results.alerts = [later(**dict(results.alerts[0]), **{name: value for name, (_, value) in LATER.items()})]
    (value,) = subjects.write(form, results)["alerts"]
    assert subjects.read(form, "alerts", value, RELEASED[form]["alerts"])["message"] == "Look."
    alert = subjects.read(form, "alerts", value)
    assert (dict(alert["owners"]), alert["rarity"], list(alert["edges"])) == ({"team": "boilers"}, 0.25, [1, 2])
    if form == "json-schema":
        registered = json.loads(subjects.client.get_schema(int.from_bytes(value[1:5])).schema_str)
        assert ("rarity" in registered["properties"]) == (first_writer != "0.1.0")
    assert alert["corners"] == ([{"at": 1}] if form == "json-schema" else '[{"at":1.0}]')


def test_a_topic_with_another_schema_is_refused_with_the_way_on(subjects):
    for role in OUTPUTS:
        subjects.register(role, Schema(record_schema(other="double"), "AVRO"))
    subjects.enforce()
    with pytest.raises(UserError, match=r"intervals-value; give the output a new topic"):
        subjects.write("avro")


@pytest.mark.parametrize("role", OUTPUTS)
def test_protobuf_numbers_are_those_released(role):
    now, then = (describe({"out": text})[0] for text in (protobuf_schema(OUTPUTS[role]), RELEASED["protobuf"][role]))
    fields = [{(f.name, f.number, f.type, f.label) for f in file.message_type[0].field} for file in (now, then)]
    assert fields[0] >= fields[1]
