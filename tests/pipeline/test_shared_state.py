"""Streams that share state, on Kafka."""

from tests.calibration.test_shared_state import PATTERNS, sides
from tests.pipeline.rig import START_MS


def send(rig, everything, first, last):
    times = range(START_MS + first * 1_000, START_MS + last * 1_000)
    rig.send({side: [event for event in events if event["ts"] in times] for side, events in everything.items()})


def test_they_get_what_replay_gives_on_any_number_of_workers(rig):
    rig.config.write_text(rig.config.read_text() + PATTERNS)
    for first, last, workers in ((0, 60, "2"), (60, 200, "3")):
        send(rig, sides(120), first, last)
        rig.catch_up("--workers", workers)
    rig.assert_equals_replay(("intervals", "outcomes"))
    assert any("all_covered" in event for event in rig.read("outcomes"))


def test_they_are_dealt_out_again_when_they_begin_to_share(rig):
    send(rig, sides(80), 0, 50)
    rig.catch_up("--workers", "2")
    rig.config.write_text(rig.config.read_text() + PATTERNS)
    for first, last in ((50, 60), (60, 200)):
        send(rig, sides(80), first, last)
        rig.catch_up("--workers", "2")
    assert len(rig.read("outcomes")) == len(rig.sent["predictions"]) - 1  # the last path's end has no label
    assert {event["status"] for event in rig.read("intervals") if int(event["id"]) > 30} == {"ok"}
