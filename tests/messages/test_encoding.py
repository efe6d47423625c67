import io
import json
import math
import random
import re

import fastavro
import jsonschema
import numpy as np
import pyarrow as pa
import pytest
from google.protobuf.json_format import MessageToDict

from driftband.cli import main
from driftband.formats.encoding import Encoder, json_lines, plain_events
from driftband.formats.encoding.arrow import arrow_streams
from driftband.formats.encoding.bundles import MAX_BYTES
from driftband.formats.encoding.framed import AvroWriter, ProtobufWriter
from driftband.formats.encoding.json import json_messages, json_objects
from driftband.formats.layout import EVENTS, OUTPUTS
from driftband.schemas.columns import objects
from driftband.schemas.settings import parse_settings
from driftband.schemas.texts import Texts
from driftband.schemas.texts.lists import of_numbers
from tests.brokers import ROOT
from tests.messages.support import NOW_MS, sample_results, some_texts


def encode(results, form="json", outcomes="all"):
    encoder = Encoder(parse_settings({"outcomes": outcomes, "output": {"format": form}}))
    return {role: list(zip(keys, values, strict=True)) for role, keys, values in encoder.encode(results)}


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_json_is_strict_and_has_only_the_fields_that_apply():
    messages = encode(sample_results())
    band, unbounded, classes = (strict(value) for _, value in messages["intervals"])
    assert band == {
        **{"stream": "pump", "id": "1", "ts": NOW_MS, "value": 1.5, "level": 0.9, "lower": 1, "upper": 2},
        **{"center": 1.4, "status": "ok", "model": "m", "horizon": 3, "carried": {"site": 7}},
    }
    assert (unbounded["lower"], unbounded["upper"], unbounded["status"]) == (None, None, "unbounded")
    assert not unbounded.keys() & {"model", "horizon", "classes", "carried"}
    assert (classes["classes"], classes["value"], "lower" in classes) == (["cat", "3"], None, False)
    assert [strict(value)["label"] for _, value in messages["outcomes"]] == [2.5, 0, "3"]
    for role, model in OUTPUTS.items():
        for key, value in messages[role]:
            jsonschema.validate(event := strict(value), model.model_json_schema())
            assert event.keys() <= model.model_fields.keys()
            assert key == event.get("stream")


def test_lines_and_plain_events_equal_the_messages():
    results = sample_results()
    for role in ("intervals", "outcomes"):
        (batch,) = getattr(results, role)
        events = [strict(value) for _, value in encode(results)[role]]
        assert plain_events(batch) == events == list(map(strict, bytes(json_lines(batch)).splitlines()))
        assert json_lines(batch.take(slice(0))) == b""


def test_which_outcomes_are_published():
    counts = [len(encode(sample_results(), outcomes=o).get("outcomes", [])) for o in ("all", "misses", "none")]
    assert counts == [3, 1, 0]


@pytest.mark.parametrize("form", ["json-array", "arrow"])
def test_bundles_keep_each_streams_order_in_small_messages(form):
    results = sample_results()
    many = results.intervals[0].take(np.random.default_rng(0).integers(0, 3, 5000))
    many.id = objects(map(str, range(5000)))
    many.carried = objects({"note": "x" * (at % 999)} for at in range(5000))
    results.intervals = [many.take(slice(100)), many.take(slice(100, None))]
    messages, ids = encode(results, form), {}
    for key, value in messages["intervals"]:
        events = strict(value) if form == "json-array" else pa.ipc.open_stream(value).read_all().to_pylist()
        assert len(value) <= MAX_BYTES
        assert {event["stream"] for event in events} == {key}
        ids.setdefault(key, []).extend(event["id"] for event in events)
    assert ids == {stream: many.id[many.stream == stream].tolist() for stream in set(many.stream)}
    assert messages == encode(results, form)
    assert strict(messages["alerts"][0][1])["kind"] == "drift"


@pytest.mark.parametrize("role", ["intervals", "outcomes"])
def test_an_arrow_message_does_not_grow_with_the_batch_that_it_was_cut_from(role):
    (batch,) = getattr(sample_results(), role)
    batch.classes = batch.model = batch.horizon = batch.carried = None
    first, second, _, last = arrow_streams(batch.take(np.zeros(20_000, int)), [0, 1, 2, 19_999, 20_000])
    assert max(map(len, (first, second, last))) < 4_000


def test_arrow_outcomes():
    pump, other = (pa.ipc.open_stream(v).read_all() for _, v in encode(sample_results(), "arrow")["outcomes"])
    assert pump.select(["lower", "label", "label_classes", "horizon", "covered"]).to_pylist() == [
        {"lower": 1, "label": 2.5, "label_classes": None, "horizon": "3", "covered": False},
        {"lower": None, "label": None, "label_classes": ["3"], "horizon": "3h", "covered": True},
    ]
    assert other["upper"].to_pylist() == [None]


@pytest.mark.parametrize("subject", [*EVENTS, "settings"])
def test_schema_command(subject, capsys):
    assert main(["schema", subject]) == 0
    schema = json.loads(capsys.readouterr().out)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert ("kafka" if subject == "settings" else "stream") in schema["properties"]
    assert main(["schema", subject, "--format", "avro"]) == (2 if subject == "settings" else 0)
    if subject != "settings":
        assert fastavro.parse_schema(json.loads(capsys.readouterr().out))["name"].lower().endswith(subject)


def test_the_examples_in_the_manual_are_valid():
    examples = re.findall(r"```json (\w+)\n(.*?)```", (ROOT / "docs/events.md").read_text(), re.DOTALL)
    assert len(examples) == 6
    for name, text in examples:
        jsonschema.validate(event := strict(text), EVENTS[name].model_json_schema())
        assert EVENTS[name].model_validate(event).model_fields_set == event.keys()


def test_an_ellipsoid_and_its_verdict_are_written_in_every_format():
    results = sample_results()
    results.intervals[0].ellipsoid = of_numbers(np.array([[0.5, -1.0], [np.nan] * 2, [np.nan] * 2]))
    results.outcomes[0].all_covered = objects([None, False, True])
    assert len(encode(results, outcomes="misses")["outcomes"]) == 2
    for role, field, wanted in (
        ("intervals", "ellipsoid", [[0.5, -1.0], None, None]),
        ("outcomes", "all_covered", [None, False, True]),
    ):
        (batch,), avro, protobuf = getattr(results, role), AvroWriter(OUTPUTS[role]), ProtobufWriter(OUTPUTS[role])
        schema = json.loads(avro.schemas[0])
        for events in (
            plain_events(batch),
            pa.ipc.open_stream(arrow_streams(batch, [0, 3])[0]).read_all().to_pylist(),
            [fastavro.schemaless_reader(io.BytesIO(message), schema) for message in avro.write(b"", batch)],
            [
                MessageToDict(protobuf.message.FromString(message[1:]), preserving_proto_field_name=True)
                for message in protobuf.write(b"", batch)
            ],
        ):
            assert [event.get(field) for event in events] == wanted


@pytest.mark.parametrize("seed", range(8))
def test_objects_equal_those_of_the_json_library(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    size = [0, 1, 300, 300][seed % 4]
    floats = np.frombuffer(numbers.bytes(8 * size)).copy()
    floats[::7] = rng.choice([math.inf, math.nan, -0.0, 5e-324])
    columns = {
        "text": Texts.of(some_texts(rng, size)),
        "float": floats,
        "integer": numbers.integers(-(2**63), 2**63 - 1, size),
        "constant": Texts.of([rng.choice(['",', "x" * 500])]).repeat(size),
        "zero": np.where(np.arange(size) == seed, -0.0, 0.0),
        "vector": of_numbers(numbers.choice([-1.5e-9, 0.0, 9.25], (size, 3))),
        "flag": numbers.random(size) < 0.5,
        "anything": objects(
            rng.choice([text, [text, []], {text: {"a": [10**30]}}, None]) for text in some_texts(rng, size)
        ),
    }
    omitted = {name: numbers.random(size) < 0.3 for name in ("float", "anything")}
    text, ends = json_objects(columns, omitted, b"\n")
    plain = {name: column.tolist() for name, column in columns.items()}
    plain["float"] = [number if math.isfinite(number) else None for number in plain["float"]]
    lines = text.tobytes().splitlines(keepends=True)
    assert np.cumsum(list(map(len, lines))).tolist() == ends.tolist()
    assert json_messages(columns, omitted) == [line[:-1] for line in lines]
    assert [b'"zero":-0.0' in line for line in lines] == [row == seed for row in range(size)]
    assert list(map(json.loads, lines)) == [
        {name: column[row] for name, column in plain.items() if not (name in omitted and omitted[name][row])}
        for row in range(size)
    ]
