"""The merge and the pacing of partitions, as a worker drives them."""

import random
from collections import defaultdict

import numpy as np
import pytest

from driftband.dataflows.inbox import Inbox
from driftband.dataflows.kafka.reader import Partition
from driftband.dataflows.kafka.topics import Position
from driftband.formats.stored import decode, encode
from driftband.operators.merge import Merge, as_stored, from_stored
from tests.join.records import batch, label, prediction


def merge(inputs, rng, largest_chunk=40, limit=10_000, sets_aside=False):
    """Each input is a partition. Returns the records in order, the most rows held, and whether all were in place."""
    sides = {str(n): ["labels" if rows and rows[0]["is_label"] else "predictions"] for n, rows in enumerate(inputs)}
    inbox, merging = Inbox(sides, {topic: Position("", [0]) for topic in sides}, 1), Merge()
    unread, order, most, sure = {n: Partition(str(n), 0, 0, None) for n in range(len(inputs))}, [], 0, True
    predicted = set()

    def unpredicted(names):
        return np.array([name not in predicted for name in names], bool)

    while unread:
        partition = unread[number := rng.choice(list(unread))]
        rows = inputs[number][partition.offset : partition.offset + rng.randint(1, largest_chunk)]
        partition.offset += len(rows)
        chunk = partition.chunk(batch(rows) if rows else None)
        if at_end := partition.offset == len(inputs[number]):
            del unread[number]
        chunk.at_end, chunk.size = at_end, 2**25  # so that each chunk is a batch
        inbox.add([chunk])
        while taken := inbox.take(merging.wants_predictions):
            merging.add(taken[0].events)
            most = max(most, len(merging.held()))
            events, in_order = merging.release(inbox.watermark, limit, unpredicted if sets_aside else None)
            predicted.update(events.stream[~events.is_label].tolist())
            order, sure = order + events.id.tolist(), sure and in_order
    by_id = {record["id"]: record for rows in inputs for record in rows}
    assert sorted(order) == sorted(by_id)
    return [by_id[id] for id in order], most, sure


def in_time(records):
    return sorted(records, key=lambda record: (record["ms"], not record["is_label"]))


def by_stream(records):
    grouped = defaultdict(list)
    for record in records:
        grouped[record["stream"]].append(record)
    return grouped


def assert_each_stream_in_order(order):
    for records in by_stream(order).values():
        assert records == in_time(records)


@pytest.mark.parametrize("seed", range(8))
def test_chunk_sizes_never_change_the_order(seed):
    rng = random.Random(seed)
    inputs = [
        [make(f"{side}-{n}", ms) for n, ms in enumerate(sorted(rng.randrange(2_000) for _ in range(size)))]
        for side, (make, size) in enumerate([(label, 900), (label, 0), (label, 20), (prediction, 1_200)])
    ]
    order, most, sure = merge(inputs, rng)
    assert order == in_time(order) and sure
    assert most < 4 * 2 * 40


def test_equal_times_without_end_stay_in_bounded_memory():
    inputs = [[make(f"{make.__name__}{n}", 0) for n in range(30_000)] for make in (label, prediction)]
    order, most, _ = merge(inputs, random.Random(0), largest_chunk=1_000, limit=4_000)
    assert sorted(order, key=lambda record: not record["is_label"]) == inputs[0] + inputs[1]
    assert most <= 2 * 4_000 + 1_000


@pytest.mark.parametrize("wild_ms", [10**12, -(10**12)])
@pytest.mark.parametrize("seed", range(5))
def test_one_wild_time_moves_no_other_record(wild_ms, seed):
    inputs = [[make(f"{make.__name__}{n}", n) for n in range(400)] for make in (label, prediction)]
    inputs[seed % 2].insert(100, label("wild", wild_ms, stream="wild"))
    order, _, _ = merge(inputs, random.Random(seed), largest_chunk=3, limit=100)
    assert_each_stream_in_order(order)


def devices(rng, skew, steps=600):
    """Three partitions a side, which hold different devices."""
    inputs, skews = [[] for _ in range(6)], [rng.randint(-skew, skew) for _ in range(12)]
    for step in range(steps):
        for n, off in enumerate(skews):
            inputs[n % 3].append(label(f"l{n}-{step}", 10 * step + off + 5, stream=f"d{n}"))
            inputs[3 + n // 4].append(prediction(f"p{n}-{step}", 10 * step + off, stream=f"d{n}"))
    return inputs


@pytest.mark.parametrize("seed", range(4))
def test_devices_with_skewed_clocks_are_each_merged_by_their_own(seed):
    inputs = devices(rng := random.Random(seed), skew=300)
    inputs[0] = [r | {"ms": r["ms"] - 10**10} if r["stream"] == "d0" else r for r in inputs[0]]  # a clock never set
    inputs[3] = [r | {"ms": r["ms"] - 10**10} if r["stream"] == "d0" else r for r in inputs[3]]
    order, most, sure = merge(inputs, rng, limit=3_000)
    assert_each_stream_in_order(order)
    assert sure and most < 3_100


@pytest.mark.parametrize("seed", range(4))
def test_out_of_room_predictions_go_early_and_labels_do_not(seed):
    order, most, sure = merge(devices(rng := random.Random(seed), skew=1_000), rng, limit=1_200)
    assert not sure and most < 2_500
    for records in by_stream(order).values():
        learnt = -(10**9)
        for record in records:
            learnt = max(learnt, record["ms"]) if record["is_label"] else learnt
            assert record["is_label"] or learnt <= record["ms"]


def test_held_rows_are_stored_whole():
    records = [prediction(1, 0, model="m", probs={"a": 1.0}, carried={"k": [1]}), label(2, 1, classes=["a"])]
    events = batch(records)
    restored = from_stored(decode(encode(as_stored(events)), "the test"))
    assert repr(restored) == repr(events)


@pytest.mark.parametrize("seed", range(12))
def test_a_history_of_one_stream_after_another_never_looks_ahead(seed):
    rng, streams = random.Random(seed), "abcd"
    inputs = [
        [
            make(f"{side}{stream}{ms}", ms + late, stream=stream)
            for stream in rng.sample(streams, 4)
            for ms in range(300)
        ]
        for side, make, late in (("p", prediction, 0), ("l", label, 24))
    ]
    for records in by_stream(merge(inputs, rng, sets_aside=True)[0]).values():
        latest_label = -1
        for record in records:
            latest_label = max(latest_label, record["ms"]) if record["is_label"] else latest_label
            assert record["is_label"] or latest_label <= record["ms"]


def test_labels_with_no_prediction_are_bounded_and_disturb_no_other_stream():
    predictions = [prediction(f"p{ms}", ms) for ms in range(2_000)]
    labels = [label(f"{stream}{ms}", ms + 5, stream=stream) for ms in range(2_000) for stream in ("s", "lone")]
    order, _, sure = merge([predictions, labels], random.Random(0), limit=200, sets_aside=True)
    assert_each_stream_in_order(order)
    assert sure and any(record["stream"] == "lone" for record in order[:1_000])
