"""A state folder of version 0.1.0 is taken in whole. The sample in `stored/` is never remade."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from confluent_kafka import TopicCollection

from driftband.dataflows import upgrade
from tests.pipeline.rig import Rig, eventually, traffic

SAMPLES = Path(__file__).with_name("stored")
METHODS = {"sensor-1": "cop", "sensor-2": "aci", "sensor-3": "dtaci"}
STREAMS, STEPS = 4, 360


def prepare(brokers, folder):
    rig = Rig(brokers, folder, partitions=(1, 1), level=[0.8, 0.9])
    patterns = (f'[[streams]]\nmatch = "{stream}"\nmethod.name = "{name}"\n' for stream, name in METHODS.items())
    rig.config.write_text(rig.config.read_text() + "".join(patterns))
    return rig


def history():
    """It ends with an open alert, and a prediction of each stream waiting."""
    sides = traffic(0, STEPS, STREAMS, breaks_at=STEPS - 40)
    return sides | {"labels": sides["labels"][:-STREAMS]}, sides["labels"][-STREAMS:]


@pytest.fixture
def upgraded(kafka, tmp_path):
    with tarfile.open(SAMPLES / "format-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return prepare(kafka, tmp_path)


def write_old_journal(rig, places, **changes):
    """The sample's own topics are long gone, so its last entry is pointed at this test's."""
    (bookmark,) = upgrade._stored(rig.state, "read")
    described = rig.admin.describe_topics(TopicCollection([rig.topics[side] for side in places]))
    entry = json.loads(bookmark)["latest"] | {"offset": 0} | changes
    entry["positions"] = {rig.topics[side]: [place] for side, place in places.items()}
    entry["topic_ids"] = {topic: str(future.result().topic_id) for topic, future in described.items()}
    rig.create("journal", 1)
    rig.producer().produce(f"{rig.name}.journal", json.dumps(entry))
    assert rig.producer().flush(30) == 0


def test_it_goes_on_as_it_would_have_even_from_within_a_message(upgraded):
    """What follows the stored state: the awaited labels, a duplicate, and enough calm to resolve the alert."""
    (past, awaited), more = history(), traffic(STEPS, STEPS + 300, STREAMS)
    done = [event | {"id": "done"} for event in past["predictions"][:3]]
    message = json.dumps(done + past["predictions"][-1:] + more["predictions"][:20]).encode()
    upgraded.send({"predictions": [message, *more["predictions"][20:-8]], "labels": awaited + more["labels"][:-8]})
    write_old_journal(upgraded, {"predictions": (len(done), 1), "labels": (0, 0)})
    upgraded.catch_up("--workers", "2")
    shutil.rmtree(upgraded.state)
    upgraded.send({side: events[-8:] for side, events in more.items()})
    upgraded.catch_up()

    expected, intervals = json.loads((upgraded.folder / "expected.json").read_text()), upgraded.read("intervals")
    assert {role: len(upgraded.read(role)) for role in ("intervals", "outcomes")} == expected["counts"]
    resolved = [alert["alert_id"] for alert in upgraded.read("alerts") if alert["state"] == "resolved"]
    assert set() < set(expected["resolved"]) <= set(resolved)
    assert {event["status"] for event in intervals} == {"ok"}
    # The first stream is under `auto`, which may be retuned. The others' methods are their papers'.
    last = [e for e in intervals if e["id"] in (str(STEPS), str(STEPS + 299)) and e["stream"] in METHODS]
    last.sort(key=lambda e: (e["stream"], e["id"], e["level"]))
    bounds = [event[side] for event in last for side in ("lower", "upper")]
    assert bounds == pytest.approx(expected["bounds"][len(expected["bounds"]) // STREAMS :], rel=1e-4)


def test_what_cannot_be_taken_in_is_refused_with_a_way_on(upgraded):
    assert "does not belong" in upgraded.refusal()
    upgraded.admin.delete_topics([journal := f"{upgraded.name}.journal"])[journal].result()
    eventually(lambda: journal not in upgraded.admin.list_topics(timeout=30).topics)
    write_old_journal(upgraded, {"predictions": (0, 0), "labels": (0, 0)}, last=False)
    assert "did not stop cleanly" in upgraded.refusal()
    assert "missing or empty" in upgraded.refusal("--state-dir", str(upgraded.folder / "elsewhere"))
    upgraded.send(traffic(STEPS, STEPS + 1, STREAMS))
    upgraded.catch_up("--recover")
    assert {event["status"] for event in upgraded.read("intervals")} == {"ok"}
