import json

import pytest
from confluent_kafka.admin import AdminClient

from driftband.cli.check.suggest import suggest_mapping
from tests.messages.support import NOW_MS, as_bytes, decode, decoder
from tests.messages.topics import Pipeline


def loaded(kafka, folder, prediction, label, count=200):
    pipeline = Pipeline(kafka, folder)
    for topic, make in (("predictions", prediction), ("labels", label)):
        pipeline.produce(topic, [as_bytes(make(at)) for at in range(count)], "pump")
    return pipeline


def test_healthy_topics_are_described_and_nothing_is_written(kafka, tmp_path, capsys):
    pipeline = loaded(
        kafka, tmp_path, lambda at: {"id": at, "value": 1}, lambda at: {"id": at, "value": 2} if at % 4 else b"\x1b[2J"
    )
    before = pipeline.existing_topics()
    assert pipeline.command("check") == 0
    shown = capsys.readouterr().out
    assert "prediction: stream='pump' id='0' ts=2026-01-01T00:00:00.001Z value=1.0" in shown
    assert "50 rejected: Invalid JSON" in shown
    assert "100.0% of 150 labels and 75.0% of 200 predictions join" in shown
    assert "\x1b" not in shown
    assert pipeline.existing_topics() == before
    admin = AdminClient(pipeline.client)
    assert pipeline.name not in {group.group_id for group in admin.list_consumer_groups().result().valid}
    assert not (tmp_path / "state").exists()
    assert pipeline.command("check", "--sample", "20") == 0
    assert "21 messages sampled" in capsys.readouterr().out


def test_ids_that_differ_are_shown_side_by_side(kafka, tmp_path, capsys):
    pipeline = loaded(kafka, tmp_path, lambda at: {"id": at, "value": 1}, lambda at: {"id": f"p-{at}", "value": 2})
    assert pipeline.command("check") == 2
    shown = capsys.readouterr()
    mismatch = shown.out.partition("Nothing joins")[2]
    assert "id='0'" in mismatch and "id='p-0'" in mismatch
    assert "no label in the sample joins" in shown.err


@pytest.mark.parametrize(
    ("prediction", "label"),
    [
        (
            lambda at: {"request": f"r{at}", "device": "d", "out": {"yhat": at / 7}, "time": NOW_MS + at},
            lambda at: {"ref": f"r{at}", "device": "d", "actual": "1.5", "time": NOW_MS + at + 9},
        ),
        (
            lambda at: {"stream": "ETH", "ts": NOW_MS + 10 * at, "value": 1},
            lambda at: {"stream": "eth@trade", "data": {"s": "ETH", "t": at, "p": "2", "T": NOW_MS + 10 * at + 3}},
        ),
    ],
    ids=["by id", "by time"],
)
def test_the_suggested_settings_work_as_printed(prediction, label, kafka, tmp_path, capsys):
    pipeline = loaded(kafka, tmp_path, prediction, label)
    assert pipeline.command("check") == 2
    (tmp_path / "driftband.toml").write_text(capsys.readouterr().out.partition("check each field:")[2])
    assert pipeline.command("check") == 0
    assert "100.0% of 200 predictions join" in capsys.readouterr().out


def test_a_missing_topic_is_named_and_not_created(kafka, tmp_path, capsys):
    pipeline = Pipeline(kafka, tmp_path)
    assert pipeline.command("check") == 2
    assert "does not exist" in capsys.readouterr().err
    assert pipeline.existing_topics() == set()


DECIMAL = {"field": "amount", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
SCHEMA = json.dumps({"fields": [{"field": "after", "fields": [DECIMAL]}]})


@pytest.mark.parametrize(
    ("side", "message", "expected"),
    [
        (
            "labels",
            '{"sensorId":"p","timestamp":1767225600123,"value":41.7}',
            {"stream": "sensorId", "ts": "timestamp"},
        ),
        (
            "labels",
            '{"metrics":[{"name":"b","fields":{"temp":81.2,"bar":2.4},"timestamp":1767225600}]}',
            {"each": "metrics", "stream": "name", "ts": "timestamp", "value": ["fields.temp", "fields.bar"]},
        ),
        (
            "labels",
            '[{"T":"t","S":"MSFT","i":5512,"p":431.2,"t":"2026-01-02T14:30:00.123456789Z"}]',
            {"stream": "S", "ts": "t", "value": "p"},
        ),
        (
            "labels",
            '{"schema":' + SCHEMA + ',"payload":{"after":{"order_id":77,"amount":"BOI="},"op":"c"}}',
            {"id": "payload.after.order_id", "value": "payload.after.amount", "decimals": {"payload.after.amount": 2}},
        ),
        (
            "predictions",
            '{"unique_id":"s","cutoff":"2026-01-01 00:00:00","ds":"2026-01-01 03:00:00","LGBM":52.1}',
            {"stream": "unique_id", "ts": "cutoff", "target_ts": "ds", "horizon": "$ahead", "value": "LGBM"},
        ),
        ("labels", "21.5", {"value": "$"}),
    ],
)
def test_guesses(side, message, expected):
    assert suggest_mapping([json.loads(message)], side, True, []) == expected


def sparkplug(at):
    metrics = [{"name": "Flow", "floatValue": at / 7}, {"name": "Temp", "doubleValue": 80.5, "alias": 3}]
    return {"timestamp": NOW_MS + at, "seq": at, "metrics": [*metrics, {"name": "Mode", "stringValue": "AUTO"}]}


def kepware(at):
    values = [{"id": "Flow", "v": at / 7, "q": True}, {"id": "Temp", "v": 80.5 * (at % 2), "q": bool(at % 2)}]
    return {"timestamp": NOW_MS + at, "values": [one | {"t": NOW_MS + at} for one in values]}


def opc_ua(at):
    temp = {"Value": 80.5} if at % 2 else {"Value": 0, "StatusCode": {"Symbol": f"Bad{at % 4}"}}
    return {
        "Messages": [{"Timestamp": NOW_MS + at, "SequenceNumber": at, "Payload": {"Flow": {"Value": 1}, "Temp": temp}}]
    }


def flat_opc_ua(at):
    bad = {"Value": 0, "StatusCode": {"Symbol": "Bad", "Code": 2**31}}
    readings = {"Flow": {"Value": at}, "Temp": {"Value": 80.5} if at % 2 else bad}
    return [{"NodeId": name, "Value": one | {"SourceTimestamp": NOW_MS + at}} for name, one in readings.items()]


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("message", [sparkplug, kepware, opc_ua, flat_opc_ua])
def test_industrial_messages_give_their_tags_and_no_bad_reading(message, keyed):
    messages = list(map(message, range(40)))
    found, rejects = decode(decoder("labels", **suggest_mapping(messages, "labels", keyed, [])), messages)
    tags = [(row["stream"].rpartition("/")[2], row["value"], row["id_given"]) for row in found]
    assert ({name for name, *_ in tags}, rejects) == ({"Flow", "Temp"}, [])
    assert {tuple(rest) for name, *rest in tags if name == "Temp"} == {(80.5, False)}


@pytest.mark.parametrize(
    "message",
    [
        lambda at: {"seq": at, "metrics": [{"name": "Mode", "stringValue": "AUTO"}]},
        lambda at: {"value": at, "quality": at % 3},
        lambda at: {"value": at, "line": "ab"[at % 2]},
        lambda at: {"gps": {"lat": 1.5}, "battery": 0.5},
    ],
)
def test_nothing_is_proposed_without_a_reason(message):
    assert suggest_mapping(list(map(message, range(40))), "labels", False, []) == {}


def test_times_in_1970_are_pointed_out(kafka, tmp_path, capsys):
    pipeline = loaded(kafka, tmp_path, *[lambda at: {"ts": 20_454 + at, "value": 1}] * 2)
    assert pipeline.command("check") == 0
    assert 'set labels.time_unit = "d"' in capsys.readouterr().out
