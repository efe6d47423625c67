import base64
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest

from driftband.errors import UserError
from driftband.formats.decoding import Decoder
from driftband.formats.encoding import json_lines
from driftband.schemas.events import Prediction
from driftband.schemas.limits import MAX_DEPTH, MAX_EVENTS
from driftband.schemas.settings import parse_settings
from tests.messages.support import NOW, NOW_MS, decode, decoder, pick, reasons, rows

GOOD = {"stream": "pump", "id": 42, "ts": NOW_MS, "value": 1.5}


def nested(depth):
    return b'{"value":1,"other":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (None, "a tombstone"),
        (b"", "the message is empty"),
        (b"null", "the record is null"),
        (b"21.5", 'for a bare value set value = "$"'),
        (b'{"value":1}{"value":2}', "Invalid JSON: trailing characters"),
        (b"\0\0\0\0\1\2\xff", "set registry.url"),
        (b'{"value":1,"stream":"\\ud800"}', "Invalid JSON"),
        (b'{"value":NaN}', "value: Input should be a finite number"),
        (b'{"value":1e999}', "value: Input should be a finite number"),
        ({"id": 1}, "value: Field required"),
        (GOOD | {"value": True}, "value: Input should be a number"),
        (GOOD | {"stream": "x" * 257}, "stream: String should have at most 256 characters"),
        (GOOD | {"id": 1.5}, "id: Input should be a valid string"),
        (GOOD | {"ts": "soon"}, "ts: Input should be an epoch number or an ISO 8601 time"),
        (GOOD | {"scale": 0}, "scale: Input should be greater than 0"),
        (GOOD | {"probs": [0] * 1001}, "probs: Input should have at most 1000 classes"),
        (GOOD | {"other": "\0" * 200_000}, "over max_bytes = 1048576"),
        (nested(MAX_DEPTH + 1), "nested more than 128 deep"),
        (nested(400_000), "nested more than 128 deep"),
        (b'{"value":1,"a":"' + b"]" * 999 + b'\\"",' + nested(500)[1:], "nested more than 128 deep"),
        ([{"value": 1}] * (MAX_EVENTS + 1), "more than 65535 events"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_told_why_and_harms_no_other(message, reason):
    reader = decoder()
    decode(reader, [GOOD | {"other": 1}])
    found, [(at, reject)] = decode(reader, [GOOD, message, GOOD])
    assert pick(found, "position", "id") == [(0, "42"), (2, "42")]
    assert at == 1
    assert reason in reject.reason
    assert len(json_lines([reject])) < 120_000


def test_input_at_the_limits_is_read():
    messages = [nested(MAX_DEPTH), {"value": 1, "other": "[" * 999}, [{"value": 1}] * MAX_EVENTS]
    events, rejects = decoder().decode(
        [m if isinstance(m, bytes) else json.dumps(m).encode() for m in messages], ([b"k"] * 3).copy, np.ones(3).copy
    )
    assert (len(events), rejects) == (MAX_EVENTS + 2, [])


def test_series_count_towards_the_events_of_a_message():
    flood = [{"a": 1, "b": 2}] * (MAX_EVENTS // 2 + 1)
    found, rejects = decode(decoder(value=["a", "b"]), [flood, {"a": 1}])
    assert (len(found), reasons(rejects)) == (1, ["the message holds more than 65535 events"])


def test_what_records_share_cannot_multiply_without_bound():
    messages = [{"value": "1" * 500_000, "all": [{}] * 100}, {"value": 1, "all": [{}] * 100}]
    found, rejects = decode(decoder(each="all"), messages)
    assert (len(found), reasons(rejects)) == (100, ["the message would expand to more than 33554432 bytes"])
    messages = [{"ts": NOW_MS} | dict.fromkeys(map(str, range(count)), 1) for count in (1001, 1000)]
    found, rejects = decode(decoder(value="*"), messages)
    assert (len(found), reasons(rejects)) == (1000, ["value (*): Input should have at most 1000 series"])


def test_kafka_supplies_what_is_left_out_and_only_that():
    assert pick(decode(decoder(), [{"value": 0}])[0], "stream", "id", "id_given", "ts") == [
        ("key", str(NOW_MS), False, NOW)
    ]
    found, rejects = decode(decoder(), [GOOD, {"value": 1}], key=None)
    assert (len(found), reasons(rejects)) == (1, ["stream: Field required, as the message has no key"])
    found, rejects = decode(decoder(), [GOOD, {"value": 1}], key=b"\xff")
    assert len(found) == len(rejects) == 1
    assert reasons(decode(decoder(stream="sensor"), [GOOD])[1]) == ["stream (sensor): Field required"]
    events, _ = decoder().decode([json.dumps(GOOD).encode()], [None].copy, pytest.fail)
    assert len(events) == 1


@pytest.mark.parametrize("text", ["-0", "0.1", "1e-400", "9007199254740993", "1" * 30, "+1", ".5"])
@pytest.mark.parametrize("side", ["predictions", "labels"])
def test_a_number_in_text_is_read_to_the_last_bit(side, text):
    [row], _ = decode(decoder(side), [GOOD | {"value": text}])
    assert repr(row["value"]) == repr(float(text))


def test_a_bad_element_is_rejected_alone():
    found, [(_, reject)] = decode(decoder(), [[GOOD, {"value": "x"}, GOOD | {"id": 43}]])
    assert pick(found, "id") == [("42",), ("43",)]
    assert (reject.reason, reject.record) == ("element 1: value: Input should be a number", '{"value": "x"}')


def test_records_inherit_from_their_envelope():
    message = {"device": "d", "body": {"readings": [{"v": 1}, {"v": 2, "device": "e"}, 3]}}
    found, rejects = decode(decoder(each="body.readings", stream="device", value="v"), [message, {}])
    assert pick(found, "stream", "value") == [("d", 1), ("e", 2)]
    assert [reject.record for _, reject in rejects] == ["3", "{}"]


def test_paths_reach_dotted_names_and_array_places():
    reader = decoder(stream="host\\.name", value="outputs.1", carry=["meta", "gone"], model="=m")
    found, _ = decode(reader, [{"host.name": "h", "outputs": [1, 2], "meta": {"n": 2**63}}])
    assert pick(found, "stream", "value", "model", "carried") == [("h", 2, "m", {"meta": {"n": 2**63}})]
    _, rejects = decode(reader, [{"host.name": "h", "outputs": [1, 2], "meta": "x" * 20_000}])
    assert reasons(rejects) == ["carry: Input should be JSON of at most 16384 bytes"]


def test_debezium_decimals_and_deletes():
    digits = base64.b64encode((-1250).to_bytes(2, signed=True)).decode()
    amounts = [digits, {"scale": 1, "value": digits}, 12.5]
    messages = [{"after": {"amount": amount}} for amount in amounts] + [{"after": None, "op": "d"}, None]
    found, rejects = decode(decoder("labels", value="after.amount", decimals={"after.amount": 2}), messages)
    assert pick(found, "value") == [(-12.5,), (-125,), (12.5,)]
    assert ["Debezium delete" in reason for reason in reasons(rejects)] == [True, False]


def test_both_sides_in_one_topic():
    def both(**sides):
        return Decoder(parse_settings(sides), ["predictions", "labels"])

    reader = both(predictions={"value": "guess"}, labels={"value": "truth"})
    found, rejects = decode(reader, [{"guess": 1}, {"guess": 2, "truth": 3}, {}, {"truth": 4}])
    assert pick(found, "position", "is_label", "value") == [(0, 0, 1), (1, 1, 3), (1, 0, 2), (3, 1, 4)]
    assert [at for at, _ in rejects] == [2]
    reader = both(predictions={"when": {"type": "p"}}, labels={"when": {"type": ["l", 7]}})
    found, rejects = decode(reader, [{"type": kind, "value": 1} for kind in ("l", "ping", "p", 7)])
    assert (pick(found, "position", "is_label"), rejects) == ([(0, True), (2, False), (3, True)], [])
    with pytest.raises(UserError, match="nothing tells them apart"):
        both()
    assert pick(decode(both(forecast={}), [GOOD])[0], "is_label") == [(True,)]


@pytest.mark.parametrize("side", ["predictions", "labels"])
def test_no_python_object_harms_its_neighbour(side):
    cycle = {}
    cycle["a"] = cycle
    odd = [10**5000, np.array(1.0), np.zeros((2, 2)), np.datetime64("NaT", "ns"), Decimal("sNaN"), datetime.max, b"1"]
    odd += [["\ud800"], {"\ud800": 1}, {"a": 0.5, 1: 0.5}, {1}, object(), 1j, cycle]
    items = [GOOD | {field: value} for field in [*Prediction.model_fields, "note"] for value in odd]
    events, rejects = decoder(side, carry=["note"]).from_objects([*items, GOOD])
    assert len(events) + len(rejects) == len(items) + 1
    assert events.position[-1] == len(items)
    assert json.dumps(rows(events), ensure_ascii=False).encode() and json_lines([r for _, r in rejects])


def test_plain_events_of_every_kind():
    @dataclass
    class Reading:
        stream: str
        ts: datetime
        value: float

    moment = datetime(2026, 1, 1, tzinfo=UTC)
    numpy = {"stream": np.str_("pump"), "id": np.int64(42), "ts": np.int64(NOW), "value": np.float32(1.5)}
    items = [GOOD, Prediction(**GOOD), Reading("pump", moment, 1.5), numpy]
    events, rejects = decoder().from_objects([*items, GOOD | {"stream": "\ud800"}, {"stream": "a", "value": 1}, 3])
    assert pick(rows(events), "stream", "ts", "value") == [("pump", NOW, 1.5)] * 4
    assert {type(stream) for stream in events.stream} == {str}
    assert json_lines([reject for _, reject in rejects]).count(b"\n") == 3
