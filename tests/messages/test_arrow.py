import random
from decimal import Decimal

import polars as pl
import pyarrow as pa

from tests.messages.support import NOW, NOW_MS, decode, decoder, ipc, pick, reasons

RECORDS = [
    {"stream": "a", "id": 2**62 + 1, "ts": NOW + 1, "value": 1.5, "scale": None, "probs": None},
    {"stream": "", "id": 2, "ts": NOW, "value": 2.5, "scale": 1.0, "probs": None},
    {"stream": "b", "id": 3, "ts": NOW, "value": float("nan"), "scale": 1.0, "probs": None},
    {"stream": "b", "id": 4, "ts": NOW, "value": 0.0, "scale": 2.0, "probs": {"x": 0.5, "y": 0.5}},
]


def test_arrow_gives_what_json_gives_whoever_wrote_it():
    expected, refused = decode(decoder(), [RECORDS] * 3)
    by_polars = pl.DataFrame(RECORDS).write_ipc_stream(None).getvalue()
    table = pa.Table.from_pylist(RECORDS)
    coded = table.set_column(0, "stream", table["stream"].dictionary_encode())
    found, rejects = decode(decoder(format="arrow"), [ipc(table), by_polars, ipc(coded)])
    assert (found, reasons(rejects)) == (expected, reasons(refused))
    assert len(found) == 6
    assert '"id":3' in rejects[1][1].record


def test_nested_columns_times_decimals_and_filters():
    table = {
        "data": [{"s": "a"}, {"s": "b"}, None, {"s": "c"}],
        "ts": pa.array([NOW_MS + 3_600_000, None, 0, 2**60], pa.timestamp("ms")),
        "value": [Decimal("1.25")] * 4,
        "kind": ["t", "t", "q", "t"],
    }
    reader = decoder(format="arrow", stream="data.s", when={"kind": "t"}, timezone="Europe/Paris")
    found, rejects = decode(reader, [ipc(table)])
    assert pick(found, "stream", "ts", "value") == [("a", NOW, 1.25), ("b", NOW, 1.25)]
    assert [reason[:13] for reason in reasons(rejects)] == ["element 3: ts"]


def test_messages_that_would_swell_are_refused():
    hollow = pa.ListArray.from_arrays([0, 2**31 - 1], pa.Array.from_buffers(pa.null(), 2**31 - 1, [None]))
    messages = [
        ipc({"value": [1.0]}, compression="zstd"),
        pl.DataFrame({"value": [None] * 70_000}).write_ipc_stream(None).getvalue(),
        b"{}",
    ]
    found, rejects = decode(decoder(format="arrow"), [*messages, ipc({"value": hollow})])
    assert (found, len(rejects)) == ([], 4)
    assert "compressed" in rejects[0][1].reason


def test_rows_that_share_one_huge_text_are_refused():
    coded = pa.DictionaryArray.from_arrays(pa.array([0] * 100, pa.int8()), ["1" * 500_000])
    one = pa.array(["1" * 500_000], pa.string_view()).buffers()
    views = pa.Array.from_buffers(pa.string_view(), 100, [None, pa.py_buffer(one[1].to_pybytes()[:16] * 100), one[2]])
    _, rejects = decode(decoder(format="arrow"), [ipc({"value": column}, None) for column in (coded, views)])
    assert reasons(rejects) == ["the message would expand to more than 33554432 bytes"] * 2


def test_damaged_messages_harm_only_themselves():
    rng, good = random.Random(0), ipc(pa.Table.from_pylist(RECORDS))
    damaged = []
    for _ in range(1000):
        at = rng.randrange(len(good))
        damaged.append(good[:at] + rng.randbytes(1) + good[at + 1 :])
    found, rejects = decode(decoder(format="arrow"), [*damaged, good])
    assert pick(found[-2:], "position") == [(1000,), (1000,)]
    assert any("Invalid Arrow" in reason for reason in reasons(rejects))


def test_a_decimal_that_python_cannot_hold_is_rejected():
    huge = pa.array([1], pa.decimal128(5, 0)).view(pa.decimal128(5, -(2**31)))
    found, rejects = decode(decoder(format="arrow"), [ipc({"value": huge}), ipc({"value": [1.5]})])
    assert ([row["value"] for row in found], len(rejects)) == ([1.5], 1)
