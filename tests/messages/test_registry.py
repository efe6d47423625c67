"""confluent-kafka's serializers write what we read, and its deserializers read what we write."""

import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from driftband.cli import main
from driftband.errors import RegistryUnavailable, UserError
from driftband.formats.decoding import Decoder
from driftband.formats.encoding import Encoder
from driftband.formats.encoding.framed import ProtobufWriter
from driftband.formats.layout import OUTPUTS
from driftband.formats.protoc import describe
from driftband.schemas.settings import load_settings, parse_settings
from tests.messages.registry import FakeRegistry, record_schema
from tests.messages.support import NOW, NOW_MS, decode, decoder, pick, reasons, sample_results

TOPIC = SerializationContext("predictions", "value")
MOMENT = datetime(2026, 1, 1, tzinfo=UTC)
UNITS = [("millis", 10**6), ("micros", 10**3), ("nanos", 1)]
DEBEZIUM_DATE = {"type": "int", "connect.name": "io.debezium.time.Date"}
PROTO = """
name: "ticks.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Unused" }
message_type { name: "Feed" nested_type { name: "Tick"
  field { name: "stream" number: 1 type: TYPE_STRING }
  field { name: "id" number: 2 type: TYPE_UINT64 }
  field { name: "value" number: 3 type: TYPE_DOUBLE }
  field { name: "ts" number: 4 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
} }
"""


@pytest.fixture
def registry():
    with FakeRegistry() as server:
        server.client = SchemaRegistryClient({"url": server.url})
        server.settings = {"registry": {"url": server.url}}
        yield server


def avro(registry, record, **fields):
    return AvroSerializer(registry.client, record_schema(**fields))(record, TOPIC)


def tick(registry, **fields):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.AddSerializedFile(text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto()).SerializeToString())
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("Feed.Tick"))
    return ProtobufSerializer(kind, registry.client)(kind(**fields), TOPIC)


def test_formats_and_versions_mix_in_one_topic(registry):
    micros = {"type": "long", "logicalType": "timestamp-micros"}
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    messages = [
        avro(registry, {"value": 1, "gone": "x"}, value="int", gone="string"),
        avro(registry, {"id": 2**62 + 1, "ts": 5, "value": Decimal("2.25")}, id="long", ts=micros, value=money),
        tick(registry, id=2**64 - 1, value=0.0, ts={"seconds": NOW // 10**9, "nanos": 1}),
        JSONSerializer('{"title": "Row"}', registry.client)({"value": 4}, TOPIC),
        {"value": 5},
    ]
    found, rejects = decode(decoder(settings=registry.settings), messages)
    assert rejects == []
    assert pick(found, "value", "ts") == [(1, NOW), (2.25, 5_000), (0, NOW + 1), (4, NOW), (5, NOW)]
    assert pick(found[1:3], "stream", "id") == [("key", str(2**62 + 1)), ("key", str(2**64 - 1))]


def test_avro_references_and_keys(registry):
    registry.client.register_schema("row", Schema(record_schema(amount="double"), "AVRO"))
    envelope = Schema(record_schema("Envelope", after=["null", "Row"]), "AVRO", [SchemaReference("Row", "row", 1)])
    write = AvroSerializer(registry.client, envelope)
    messages = [write({"after": {"amount": 12.5}}, TOPIC), write({"after": None}, TOPIC)]
    key = avro(registry, {"shop": 7}, shop="int")
    found, rejects = decode(decoder("labels", registry.settings, value="after.amount"), messages, key)
    assert pick(found, "stream", "value") == [("7", 12.5)]
    assert "Debezium delete" in reasons(rejects)[0]


def test_what_cannot_be_read_is_rejected(registry):
    good, rng = avro(registry, {"stream": "a", "value": 1}, stream="string", value="double"), random.Random(0)
    messages = [
        b"\0\0\0\0\x63rest",
        good[:-1],
        good + b"!",
        avro(registry, {"next": None}, next=["null", "Row"]),
        avro(registry, {"many": []}, many={"type": "array", "items": "null"}),
    ]
    reader = decoder(settings=registry.settings)
    found, rejects = decode(reader, [*messages, good])
    assert pick(found, "position") == [(5,)]
    for reason, expected in zip(
        reasons(rejects), ["no schema 99", "Avro", "longer", "recursive", "empty"], strict=True
    ):
        assert expected in reason
    noise = [prefix[:5] + rng.randbytes(rng.randrange(20)) for prefix in (good, tick(registry)) for _ in range(300)]
    assert sum(map(len, decode(reader, noise))) == len(noise)


def test_an_outage_rejects_nothing(registry):
    message, reader = avro(registry, {"value": 1}, value="int"), decoder(settings=registry.settings)
    encoder = Encoder(parse_settings(registry.settings | {"output": {"format": "avro"}}))
    for registry.failing, error in ((503, RegistryUnavailable), (404, RegistryUnavailable), (401, UserError)):
        with pytest.raises(error):
            decode(reader, [message])
        with pytest.raises(error):
            encoder.encode(sample_results())
    registry.failing = None
    assert len(decode(reader, [message])[0]) == 1
    assert len(list(encoder.encode(sample_results()))) == 4


def test_a_registry_that_is_gone_is_named_without_its_password():
    with FakeRegistry() as server:
        url = server.url.replace("//", "//user:hunter2@")
    with pytest.raises(RegistryUnavailable) as raised:
        decode(decoder(settings={"registry": {"url": url}}), [b"\0\0\0\0\1x"])
    assert "hunter2" not in str(raised.value)


def written(registry, form, reader_for):
    encoder = Encoder(parse_settings(registry.settings | {"outcomes": "all", "output": {"format": form}}))
    found = {
        role: [reader_for(role)(value, SerializationContext(role, "value")) for value in values]
        for role, _, values in encoder.encode(sample_results())
    }
    assert set(registry.subjects) == {f"{role}-value" for role in OUTPUTS}
    return found


def test_avro_out(registry):
    found = written(registry, "avro", lambda _: AvroDeserializer(registry.client))
    assert {name: value for name, value in found["intervals"][0].items() if value is not None} == {
        **{"stream": "pump", "id": "1", "ts": MOMENT, "value": 1.5, "level": 0.9, "lower": 1, "upper": 2},
        **{"status": "ok", "model": "m", "horizon": "3", "carried": '{"site":7}', "center": 1.4},
    }
    assert [event["ts"].timestamp() * 1000 for event in found["intervals"]] == [NOW_MS, 0, -NOW_MS]
    assert pick(found["outcomes"], "stream", "upper", "label", "label_classes", "covered") == [
        ("pump", 2, 2.5, None, False),
        ("é\n", None, 0, None, True),
        ("pump", None, None, ["3"], True),
    ]
    assert pick(found["alerts"], "ts", "figures") == [(MOMENT, {"ratio": 3})]
    assert pick(found["rejects"], "offset", "ids", "stream") == [(2**40, ["1"], None)]


def test_protobuf_out(registry):
    def reader_for(role):
        return ProtobufDeserializer(ProtobufWriter(OUTPUTS[role]).message, None, registry.client)

    found = written(registry, "protobuf", reader_for)
    band, unbounded, classes = found["intervals"]
    assert (band.ts, band.lower, band.horizon, list(classes.classes)) == (NOW_MS, 1, "3", ["cat", "3"])
    assert (unbounded.HasField("value"), unbounded.HasField("lower")) == (True, False)
    assert dict(found["alerts"][0].figures) == {"ratio": 3}


def test_json_schema_out(registry):
    found = written(registry, "json-schema", lambda _: JSONDeserializer(None, None, registry.client))
    assert pick(found["outcomes"], "label") == [(2.5,), (0,), ("3",)]


def test_credentials_that_only_read_suffice_once_the_schemas_are_registered(registry, capsys):
    settings, registry.read_only = parse_settings(registry.settings | {"output": {"format": "protobuf"}}), True
    with pytest.raises(UserError, match=r"intervals-value.*driftband schema EVENT --format protobuf"):
        Encoder(settings).encode(sample_results())
    registry.read_only = False
    for role in OUTPUTS:
        main(["schema", role.removesuffix("s"), "--format", "protobuf"])
        registry.client.register_schema(f"{role}-value", Schema(capsys.readouterr().out, "PROTOBUF"))
    registry.read_only = True
    assert len(list(Encoder(settings).encode(sample_results()))) == 4


def test_a_lookup_names_its_subject(registry):
    key, message = avro(registry, {"shop": 7}, shop="int"), avro(registry, {"value": 1}, value="int")
    registry.asked.clear()
    decode(decoder(settings=registry.settings), [message], key)
    assert [query["subject"] for _, query in registry.asked] == [["predictions-value"], ["predictions-key"]]


@pytest.mark.parametrize("registry_says", ["ignored", 422, 500])
def test_protobuf_is_read_from_a_registry_that_has_only_its_text(registry, registry_says):
    registry.on_format = registry_says
    registry.client.register_schema("row", Schema('syntax = "proto3"; message Row { int32 value = 1; }', "PROTOBUF"))
    registry.client.register_schema("bad", Schema("message Row { oops }", "PROTOBUF"))
    found, rejects = decode(decoder(settings=registry.settings), [b"\0\0\0\0%c\0\x08\x07" % at for at in (1, 2)])
    assert pick(found, "value") == [(7,)]
    assert "schema 2 cannot be used: this-schema:1:" in reasons(rejects)[0]


def test_the_clients_numbers_may_be_given_as_text(registry):
    flags = {f"registry.client.{key}": "30" for key in ("timeout", "max.retries", "cache.capacity")}
    settings = load_settings(flags=flags | {"registry.url": registry.url})
    assert len(decode(Decoder(settings, ["labels"]), [avro(registry, {"value": 1}, value="int")])[0]) == 1


def logical(base, name):
    return {"type": base, "logicalType": name}


def raw_avro(registry, record, **fields):
    """Writes the numbers and texts as they are, whatever their logical types."""
    plain = {name: kind["type"] if isinstance(kind, dict) else kind for name, kind in fields.items()}
    schema_id = registry.client.register_schema("raw", Schema(record_schema(**fields), "AVRO"))
    return b"\0" + schema_id.to_bytes(4) + avro(registry, record, **plain)[5:]


def test_avros_logical_types_are_read_as_json_would_be(registry):
    kinds = {"site": logical("string", "uuid"), "id": logical("long", "timestamp-millis"), "value": "double"}
    kinds |= {
        "unused": logical("string", "uuid"),
        "never": logical("int", "date"),
        "odd": logical("int", "time-millis"),
    }
    site = "123e4567-e89b-12d3-a456-426614174000"
    record = {"site": site, "id": NOW_MS, "value": 1, "unused": "", "never": -719_528, "odd": -1}
    hour = 3_600 * 10**9
    times = [(logical("long", f"local-timestamp-{name}"), (NOW + hour) // unit, NOW) for name, unit in UNITS]
    times += [(kind, 20_454, NOW - hour) for kind in (logical("int", "date"), DEBEZIUM_DATE)]
    messages = [raw_avro(registry, record | {"ts": count}, ts=kind, **kinds) for kind, count, _ in times]
    found, rejects = decode(decoder(settings=registry.settings, when={"site": site}, timezone="Europe/Paris"), messages)
    assert (pick(found, "id", "ts"), rejects) == ([(str(NOW_MS), time) for *_, time in times], [])


def test_flat_avro_with_a_time_for_an_id_and_a_debezium_date(registry):
    messages = [
        raw_avro(registry, {"id": NOW_MS, "value": 1}, id=logical("long", "timestamp-millis"), value="int"),
        raw_avro(registry, {"ts": 20_454, "value": 1}, ts=DEBEZIUM_DATE, value="int"),
    ]
    assert pick(decode(decoder(settings=registry.settings), messages)[0], "id", "ts") == [(str(NOW_MS), NOW)] * 2


@pytest.mark.parametrize(
    ("top", "body", "values"),
    [
        ('["Other", "Row"]', b"\2\x0e", [7]),
        ('{"type": "array", "items": "Row"}', b"\4\2\4\0", [1, 2]),
        ('"Row"', b"\2", [1]),
    ],
)
def test_avro_with_referenced_types_at_top_level(registry, top, body, values):
    for name in ("Other", "Row"):
        registry.client.register_schema(name, Schema(record_schema(name, value="int"), "AVRO"))
    references = [SchemaReference(name, name, 1) for name in ("Other", "Row")]
    schema_id = registry.client.register_schema("top", Schema(top, "AVRO", references))
    found, rejects = decode(decoder(settings=registry.settings), [b"\0" + schema_id.to_bytes(4) + body])
    assert ([row["value"] for row in found], rejects) == (values, [])


def protobuf(registry, text, **fields):
    schema_id = registry.client.register_schema("text", Schema(f'syntax = "proto3"; {text}', "PROTOBUF"))
    kind = describe({"a": f'syntax = "proto3"; {text}'})[1].message_types_by_name["Row"]
    return b"\0" + schema_id.to_bytes(4) + b"\0" + message_factory.GetMessageClass(kind)(**fields).SerializeToString()


@pytest.mark.parametrize("each", [None, "rows"])
def test_a_proto3_zero_is_absent_where_zero_means_nothing(registry, each):
    text = """message Row { double value = 1; int64 ts = 2; double weight = 3; double scale = 4; double lower = 5;
        double upper = 6; repeated Row rows = 7; }"""
    given = [{}, {"upper": 2}]
    messages = [protobuf(registry, text, **({"rows": [one]} if each else one)) for one in given]
    messages.append(protobuf(registry, text.replace("double weight", "optional double weight"), weight=0, rows=[{}]))
    found, rejects = decode(decoder(settings=registry.settings, each=each), messages)
    assert rejects == []
    assert pick(found, "value", "ts", "weight", "scale", "lower", "upper") == [
        (0, NOW, None, None, None, None),
        (0, NOW, None, None, 0, 2),
        (0, NOW, 0, None, None, None),
    ]


def test_confluents_protobuf_decimal(registry):
    text = 'import "confluent/type/decimal.proto"; message Row { confluent.type.Decimal value = 1; }'
    message = protobuf(registry, text, value={"value": (-1250).to_bytes(2, signed=True), "scale": 2})
    assert pick(decode(decoder(settings=registry.settings), [message])[0], "value") == [(-12.5,)]


def test_a_long_key_is_no_schema_id(registry):
    for number in (7, 2**24 + 1, NOW_MS):
        found, _ = decode(decoder(settings=registry.settings), [{"value": 1}], number.to_bytes(8))
        assert pick(found, "stream") == [(str(number),)]
