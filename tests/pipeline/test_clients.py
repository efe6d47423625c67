"""The user's client settings fit our tuning, and a wait says what it is for."""

import random

import pytest

from driftband.dataflows.kafka import retry
from driftband.dataflows.kafka.clients import BULK, GATHERING, Clients
from driftband.dataflows.kafka.topics import GIVING_UP, append
from driftband.errors import DriftbandError, RegistryUnavailable
from driftband.schemas.settings import load_settings


@pytest.mark.parametrize("fetching", [None, BULK, GATHERING])
@pytest.mark.parametrize("setting", [{"message.max.bytes": "5000000"}, {"fetch.max.bytes": "500000"}])
def test_a_size_of_the_users_is_accepted(broker, setting, fetching):
    flags = {f"kafka.client.{key}": value for key, value in setting.items()} | {"kafka.brokers": broker.address}
    consumer = Clients(load_settings(flags=flags)).consumer(fetching=fetching)
    assert consumer.list_topics(timeout=30).brokers
    consumer.close()


@pytest.mark.parametrize(("brokers", "codec"), [("ns.servicebus.windows.net:9093", "none"), ("kafka:9092", "lz4")])
def test_event_hubs_gets_no_lz4(monkeypatch, brokers, codec):
    monkeypatch.setattr("driftband.dataflows.kafka.clients.Producer", dict)
    assert Clients(load_settings(flags={"kafka.brokers": brokers})).producer()["compression.type"] == codec


def test_a_wait_logs_its_cause(monkeypatch):
    logged, answers = [], iter([RegistryUnavailable("HTTP 500 when asked for schema 7")])
    monkeypatch.setattr(retry.log, "warning", lambda text, *values, **_: logged.append(text % values))
    monkeypatch.setattr(retry, "_QUIET_SECONDS", 0)

    def call():
        for error in answers:
            raise error
        return "answer"

    assert retry.Retry().with_registry(call) == "answer"
    assert logged == ["waiting for the schema registry; nothing is lost meanwhile: HTTP 500 when asked for schema 7"]


def test_a_write_outside_a_transaction_arrives_or_says_why_not(rig):
    rig.create("small", 2, **{"max.message.bytes": "1000"})
    topic, clients = f"{rig.name}.small", Clients(load_settings(rig.config))
    append(clients.producer(**GIVING_UP), topic, [("a", b"1"), (None, b"2"), ("a", None)])
    # The broker refuses the first, and the client the second.
    for size, waiting in ((10**4, retry.Retry()), (10**7, None)):
        with pytest.raises(DriftbandError, match=f"cannot write to {topic}: .*too large"):
            append(clients.producer(**GIVING_UP), topic, [("b", random.Random(0).randbytes(size))], waiting)
    assert [(m.partition(), m.value()) for m in rig.messages(topic)] == [(0, b"1"), (0, b"2"), (0, None)]
