"""Wildcards, alternatives, conditions and keys. Two things never get one name, and a bad reading is never learnt."""

import pytest

from driftband.errors import UserError
from tests.messages.support import NOW, decode, decoder, pick, reasons


def read(messages, *names, key=b"key", **mapping):
    found, rejects = decode(decoder("labels", **mapping), messages, key)
    assert rejects == []
    return pick(found, *names)


@pytest.mark.parametrize(
    ("value", "streams"),
    [
        (["a.x", "b.x", "b.y"], ["a.x", "b.x", "y"]),
        (["a.x", "a.x"], ["x"]),
        (["a.*", "b.*"], ["a.x", "b.x", "b.y"]),
        (["a.*", "b.x"], ["a.x", "b.x"]),
        (["b.*", "b.x"], ["y", "x"]),
        ("*.x", ["a", "b"]),
        ("*.*", ["a/x", "b/x", "b/y"]),
    ],
)
def test_each_field_is_a_series_of_its_own(value, streams):
    found = read([{"a": {"x": 1}, "b": {"x": 2, "y": 3}}], "stream", value=value)
    assert found == [(f"key/{name}",) for name in streams]


def test_other_wildcards_stand_for_the_name_that_the_value_matched():
    tags = {"flow": {"v": 1, "t": 5, "unit": "l"}, "temp": {"v": 0, "t": 6, "bad": True}, "n": {"v": "7", "t": 7}}
    mapping = {"value": "tags.*.v", "ts": "tags.*.t", "when": {"tags.*.bad": "$absent"}, "carry": ["tags.*.unit"]}
    found = read([{"tags": tags | {"mode": {"v": "AUTO"}}}], "stream", "value", "ts", "carried", **mapping)
    assert found == [("key/flow", 1, 5 * 10**9, {"tags.*.unit": "l"}), ("key/n", 7, 7 * 10**9, None)]
    with pytest.raises(UserError, match=r"labels\.value"):
        decoder("labels", ts="tags.*.t")


def test_the_first_path_that_is_present_is_read():
    messages = [{"f": 0, "d": 2, "site": "s"}, {"f": None, "d": 2}, {"f|d": 3}]
    assert read(messages, "stream", "value", value="f|d", stream="site|$key") == [("s", 0), ("key", 2), ("key", 3)]
    assert read([{"p": {"a": {"f": 1}, "b": {"d": 2}, "c": {"f": 3, "d": 4}}}], "value", value="p.*.f|p.*.d") == [
        *((1,), (3,), (2,))
    ]
    assert read([{"a": 1, "value": 2}], "stream", stream=r"a\|b|=none") == [("none",)]


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("$absent", [0, 1]),
        ({"not": "$absent"}, [2, 3, 4, 5]),
        ([192, "$absent"], [0, 1, 2, 3]),
        ({"not": [192, False]}, [0, 1, 5]),
    ],
)
def test_conditions(condition, kept):
    messages = [{}, {"q": None}, {"q": 192}, {"q": 192.0}, {"q": False}, {"q": {"Symbol": "Bad"}}]
    messages = [message | {"value": at} for at, message in enumerate(messages)]
    assert read(messages, "value", when={"q": condition}) == [(at,) for at in kept]
    assert read(messages[:1], "value", when={"q": condition}) == [(0,)] * (0 in kept)


def test_fields_are_left_out_of_wildcards_and_defaults():
    message = {"id": "x", "seq": 1, "temp": 2, "temp_raw": 3, "T [C]": 4}
    assert read([message], "stream", "id_given", value="*", ignore=["id", "seq", "*_raw", "T [C]"]) == [
        ("key/temp", False)
    ]


def test_an_id_that_names_the_stream_is_not_also_the_id():
    assert read([{"id": "flow", "value": 1}], "stream", "id_given", "ts", stream="id") == [("flow", False, NOW)]


@pytest.mark.parametrize(
    ("key", "name"),
    [
        *((number.to_bytes(8, signed=True), str(number)) for number in (0, 7, 200, -1, 2**62 + 1)),
        ((200).to_bytes(4), "200"),
        (b'"pump-1"', "pump-1"),
        (b'"caf\\u00e9"', "café"),
        (b'{"id":7}', "7"),
        (b'{"schema":{"type":"string"},"payload":"pump-1"}', "pump-1"),
        (b'\0\0\0\0\1"pump-1"', "pump-1"),
        *((text.encode(), text) for text in ("pump", "pump-001", "007", '6" pipe', '{"a":1,"b":2}', "{a}", "é\t")),
    ],
)
def test_keys(key, name):
    assert read([{"value": 1}], "stream", key=key) == [(name,)]


def test_a_key_that_is_no_name_is_told():
    assert "registry.url" in reasons(decode(decoder(), [{"value": 1}], b"\0\0\0\0\1\x08pump")[1])[0]


def test_a_crossed_band_is_put_in_order_and_one_probability_is_two_classes():
    messages = [{"value": 1, "lower": 3, "upper": 2}, {"value": 1, "lower": 0, "upper": 2}]
    assert pick(decode(decoder(), messages)[0], "lower", "upper") == [(2, 3), (0, 2)]
    for others in ([], [{"probs": [1, 0]}]):
        assert decode(decoder(), [{"probs": 0.75}, *others])[0][0]["probs"] == {"0": 0.25, "1": 0.75}
