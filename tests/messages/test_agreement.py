"""The decoder against its naive twin: the standard library's JSON and one pydantic model a record."""

import json
import math
import random
from decimal import Decimal

import numpy as np
import pytest
from pydantic import ValidationError

from driftband.schemas.events import Label, Prediction
from driftband.schemas.settings.formats import InputSettings
from driftband.schemas.times import TimeRule
from tests.messages.support import NOW, NOW_MS, decoder, rows

TIMES = TimeRule(InputSettings())
USUAL = {
    "stream": ["pump", "é"],
    "id": ["7", 8, 2**63 + 1],
    "ts": [NOW_MS, NOW + 1, NOW_MS / 1000 + 0.25, "2026-01-02T14:30:00.123456789Z"],
    "value": [1.5, 0, "3120.55"],
    "target_ts": [NOW_MS + 5],
    "horizon": [1, 2.5, "3h"],
    "model": ["m", 3],
    "lower": [-1.0, 3],
    "upper": [2.0],
    "scale": [0.5],
    "weight": [0, 2.0],
    "probs": [{"a": 0.25, "b": 0.75}, [0, 1]],
    "other": ["x" * 300, {"a": [1]}],
}
ODD = [None, True, "", "x" * 256, "x" * 257, "cat", "nan", "1e999", " 1 ", "1_0", "+1", "-12.5", "2026-02-30", 0, -1]
ODD += [-0.0, 1.0, 1e101, 10**30, 10**300, 10**400, 2**63, -(2**63), 9 * 10**9, math.nan, math.inf, [], {}]
ODD += [[1, "a"], [[1]], [0.5, 2], {"a": "0.5"}, {"a": True}, {"": 1}, {"a": 1}, ["x" * 200] * 300, [0] * 1001]
BROKEN = [None, b"", b"null", b"{", b"{}{}", b'{"value":1}\n{"value":2}', b"21.5", b"\0", b"\xff", b" "]


def random_record(rng, fields, odd_share):
    return {
        name: rng.choice(ODD if rng.random() < odd_share else USUAL[name][: fields[name]])
        for name in fields
        if rng.random() > odd_share
    }


def random_messages(rng, count):
    """A topic has habits, so that a narrow shape is learnt and then surprised."""
    fields = {name: rng.randint(1, 4) for name in USUAL if rng.random() < (0.9 if name == "value" else 0.6)}
    odd_share, array_share = rng.choice([0.002, 0.03, 0.2]), rng.choice([0, 0.1, 0.9])
    for _ in range(count):
        records = [random_record(rng, fields, odd_share) for _ in range(rng.randint(1, 3))]
        text = json.dumps(records if rng.random() < array_share else records[0], indent=rng.choice([None, 0]))
        message = rng.choice([b"", b"", b"", b"\0\0\0\0\1"]) + text.encode()
        yield rng.choice(BROKEN) if rng.random() < odd_share else message


def naive_row(record, model):
    event = model.model_validate(record if model is Prediction else record | {"target_ts": None})
    row = event.model_dump(exclude_none=True, exclude={"ts", "target_ts"}, warnings=False)
    row["ts"] = NOW if event.ts is None else TIMES.one(event.ts)
    if event.target_ts is not None:
        row["target_ts"] = TIMES.one(event.target_ts)
    row |= {"is_label": model is Label, "id_given": "id" in row or "target_ts" in row}
    row.setdefault("stream", "key")
    row.setdefault("id", f"{(Decimal(row.get('target_ts', row['ts'])) / 10**6).normalize():f}")
    if isinstance(row.get("value"), str | list):
        row["classes"] = row.pop("value")
        try:
            row["value"] = Prediction(value=row["classes"]).value
        except ValidationError:
            return row
    return row


def naive(message, model):
    """Each record's row, or None where it is refused."""
    try:
        parsed = json.loads((message[5:] if message.startswith(b"\0") else message).decode())
    except (ValueError, AttributeError):
        parsed = None
    for record in parsed if isinstance(parsed, list) else [parsed]:
        try:
            yield naive_row(record, model) if isinstance(record, dict) else None
        except ValidationError:
            yield None


def in_batches(reader, messages, rng, sizes=(1, 7, 150)):
    found, rejects, start = [], [], 0
    while start < len(messages):
        batch = messages[start : start + rng.choice(sizes)]
        events, refused = reader.decode(batch, ([b"key"] * len(batch)).copy, np.full(len(batch), NOW_MS).copy)
        events.position = events.position + start
        found += rows(events)
        rejects += [(start + at, reject) for at, reject in refused]
        start += len(batch)
    return found, rejects


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(("side", "model"), [("predictions", Prediction), ("labels", Label)])
def test_decoder_agrees_with_the_models(side, model, seed):
    rng = random.Random(seed)
    messages = list(random_messages(rng, 400))
    expected = [(at, row) for at, message in enumerate(messages) for row in naive(message, model)]
    found, rejects = in_batches(decoder(side), messages, rng)
    assert found == [row | {"position": at} for at, row in expected if row]
    assert [at for at, _ in rejects] == [at for at, row in expected if not row]
    assert not any("Input is invalid" in reject.reason for _, reject in rejects)


@pytest.mark.parametrize("in_arrays", [False, True])
def test_rare_bad_values_in_a_large_batch_give_what_they_give_in_small_ones(in_arrays):
    rng, usual = random.Random(0), {"stream": "pump", "id": 7, "ts": NOW_MS, "value": 1.5}
    records = [usual | {rng.choice(list(usual)): rng.choice(ODD)} if at % 40 == 1 else usual for at in range(2_000)]
    groups = [records[at : at + 5] for at in range(0, len(records), 5)]
    messages = [json.dumps(message).encode() for message in (groups if in_arrays else records)]
    whole = in_batches(decoder(), messages, rng, [len(messages)])
    assert whole == in_batches(decoder(), messages, rng, [50])
    assert 20 < len(whole[1]) < 50


MAPPINGS = [
    {},
    {"stream": ["model", "stream"], "id": ["id", "horizon"], "carry": ["other", "weight"]},
    {"value": ["value", "lower", "other.a"], "target_ts": "target_ts", "horizon": "$ahead"},
    {"value": "probs.*", "when": {"stream": "pump"}},
    {"value": ["value", "upper"], "series": "model", "stream": "$key", "ts": "$timestamp"},
    {"value": "probs.0", "decimals": {"lower": 2}},
    {"each": "probs", "value": "$"},
]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("mapping", MAPPINGS)
def test_a_message_gives_the_same_in_any_company(mapping, seed):
    rng = random.Random(seed)
    messages = list(random_messages(rng, 300))
    # Bytes that parsers disagree on, in fields that are read and in fields that are skipped.
    for at in rng.sample(range(len(messages)), 60):
        if text := messages[at]:
            place = rng.randrange(len(text))
            messages[at] = text[:place] + rng.choice([b"\xff", b"\\ud800", b"\t", b"e999", b"]"]) + text[place:]
    side = rng.choice(["predictions", "labels"])
    seasoned = decoder(side, **mapping)
    first = in_batches(seasoned, messages, rng)
    assert in_batches(seasoned, messages, rng) == first
    assert in_batches(decoder(side, **mapping), messages, rng) == first
    assert all(reject.model_dump_json() for _, reject in first[1])
    json.dumps(first[0], ensure_ascii=False).encode()


@pytest.mark.parametrize("seed", range(10))
def test_plain_events_agree_with_json(seed):
    rng = random.Random(seed)
    records = [random_record(rng, dict.fromkeys(USUAL, 4), 0.03) for _ in range(300)]
    keys, times = [b"key"] * 300, np.full(300, NOW_MS).copy
    plain, plain_rejects = decoder().from_objects(records, keys, times)
    events, rejects = decoder().decode([json.dumps(record).encode() for record in records], keys.copy, times)
    assert rows(plain) == rows(events)
    assert [(at, r.reason) for at, r in plain_rejects] == [(at, r.reason) for at, r in rejects]
