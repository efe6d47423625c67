"""Each recipe of docs/recipes.md, from its text, through `driftband run` on a real broker."""

import json
import re
import tomllib

import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import SerializationContext

from tests.brokers import ROOT
from tests.messages.registry import FakeRegistry, record_schema
from tests.messages.support import ipc
from tests.messages.topics import Pipeline

SECTIONS = (ROOT / "docs/recipes.md").read_text().split("\n## ")[1:]


@pytest.fixture
def registry():
    with FakeRegistry() as server:
        yield server


def codec(form, url):
    """Functions from the page's JSON to a message, and from a message to its events."""
    if form == "arrow":
        return (
            lambda text: ipc(pa.Table.from_pylist(json.loads(text))),
            lambda value: pa.ipc.open_stream(value).read_all().to_pylist(),
        )
    if form == "avro":
        client, topic = SchemaRegistryClient({"url": url}), SerializationContext("any", "value")
        write = AvroSerializer(client, record_schema(stream="string", id="long", value="double"))
        return lambda text: write(json.loads(text), topic), lambda value: [AvroDeserializer(client)(value, topic)]
    return str.encode, json.loads if form == "json-array" else lambda value: [json.loads(value)]


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.partition("\n")[0])
def test_recipe(section, kafka, request, tmp_path):
    settings, traffic = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    table = tomllib.loads(settings)
    pipeline = Pipeline(kafka, tmp_path, settings, table.get("topics"))
    if url := "registry" in table and request.getfixturevalue("real_registry"):
        pipeline.set({"registry.url": url})
    write, read = codec(table.get("output", {}).get("format"), url)
    expected = {"intervals": [], "outcomes": [], "rejects": []}
    for line in traffic.splitlines():
        topic, direction, key, text = re.fullmatch(r"(\S+) +([<>]) (?:(\S+) \| )?(.*)", line).groups()
        if direction == "<":
            pipeline.produce(topic, [write(text)], key)
        else:
            expected[topic].append(json.loads(text))

    assert pipeline.command("run", "--until-caught-up") == 0
    for topic, wanted in expected.items():
        found = [event for value in pipeline.read(topic) for event in read(value)]
        assert len(found) == len(wanted), found
        for fields in wanted:
            assert fields in [{name: event.get(name) for name in fields} for event in found]


def test_run_waits_out_a_registry_outage(kafka, registry, tmp_path):
    pipeline = Pipeline(kafka, tmp_path, f'registry.url = "{registry.url}"\noutput.format = "avro"')
    write, _ = codec("avro", registry.url)
    for topic in ("predictions", "labels"):
        pipeline.produce(topic, [write('{"stream":"a","id":1,"value":2}')])
    answer, failures = registry.answer, {"schemas": 2, "subjects": 2}

    def flaky(path, *rest):
        failures[path[0]] -= 1
        return (503, {}) if failures[path[0]] >= 0 else answer(path, *rest)

    registry.answer = flaky
    assert pipeline.command("run", "--until-caught-up") == 0
    assert max(failures.values()) < 0
    assert [len(pipeline.read(topic)) for topic in ("intervals", "outcomes", "rejects")] == [1, 1, 0]
