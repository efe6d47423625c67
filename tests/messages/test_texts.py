"""Columns of text against lists of `str`."""

import json
import pickle
import random

import numpy as np
import pytest

from driftband.schemas.texts import Shares, Texts, TextTable
from driftband.schemas.texts.lists import members, runs
from tests.messages.support import LETTERS, some_texts


def naive_hash(text):
    state = 0xCBF29CE484222325
    for byte in json.dumps(text, ensure_ascii=False).encode()[1:-1]:
        state = (state ^ byte) * 0x100000001B3 % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ state >> shift) * factor % 2**64
    return state


@pytest.mark.parametrize("seed", range(12))
def test_a_column_behaves_like_its_strings(seed):
    rng = random.Random(seed)
    strings = some_texts(rng, rng.choice([0, 1, 300]), rng.choice([LETTERS, "é,,"]))
    encoded = [string.encode() for string in strings]
    for column in (Texts.of(strings), Texts.of_utf8(b"".join(encoded), np.array(list(map(len, encoded)), int))):
        rows = np.array([rng.randrange(len(strings)) for _ in strings], int)
        taken, chosen = column[rows], [strings[row] for row in rows]
        assert list(column) == [column[row] for row in range(len(column))] == strings
        assert pickle.loads(pickle.dumps(taken)).tolist() == chosen
        assert Texts.concat([taken, column[::-2], column.repeat(2)[:2]]).tolist() == (
            chosen + strings[::-2] + strings[:1] * 2
        )
        assert taken.hashes().tolist() == list(map(naive_hash, chosen))
        content, sizes = taken.as_utf8()
        assert (content, sizes.tolist()) == ("".join(chosen).encode(), [len(text.encode()) for text in chosen])
        distinct, numbers = taken.distinct()
        assert distinct.tolist() == list(dict.fromkeys(chosen))
        assert distinct[numbers].tolist() == chosen
        evens = np.arange(0, len(strings), 2)
        assert column.replaced(evens, taken[evens]).tolist() == [
            (chosen, strings)[row % 2][row] for row in range(len(strings))
        ]
        assert column.tolist() == strings


def test_integers_as_text():
    integers = [0, -1, 42, 2**63 - 1, -(2**63)]
    assert Texts.of_integers(np.array(integers)).tolist() == list(map(str, integers))


@pytest.mark.parametrize("seed", range(6))
def test_lists_of_texts(seed):
    rng = random.Random(seed)
    lists = [some_texts(rng, rng.randrange(4)) for _ in range(rng.choice([0, 1, 99]))]
    column = Texts.of([rng.choice([row, row[0] if len(row) == 1 else row or None]) for row in lists])
    edges, flat = members(column)
    assert flat.tolist() == [text for row in lists for text in row]
    assert runs(flat, edges[:-1], np.diff(edges)).tolist() == lists
    assert column.given().tolist() == [row is not None for row in column]


@pytest.mark.parametrize("seed", range(6))
def test_shares_behave_like_dicts_and_put_the_likeliest_first(seed):
    rng = random.Random(seed)
    rows = [
        {name: rng.choice([0.5, rng.random()]) for name in some_texts(rng, rng.randrange(5))} or None for _ in range(60)
    ]
    column = pickle.loads(pickle.dumps(Shares.concat([Shares.of(rows[:9]), Shares.of(rows)[9:]])))
    assert column.tolist() == rows
    assert column.given().tolist() == list(map(bool, rows))
    assert [list(row) for row in column if row] == [sorted(row, key=row.get, reverse=True) for row in rows if row]
    assert Shares.of_table(["a", '"'], np.array([[0.2, 0.8], [0.5, 0.5]])).offers().names.tolist() == [
        '"',
        "a",
        "a",
        '"',
    ]


def test_a_table_keeps_the_latest_text_of_each_place_in_bounded_room():
    rng, table, expected, handed_out = random.Random(0), TextTable(Texts.of(["stored", None])), ["stored", None], []
    for turn in range(400):
        expected += [None] * (min(2 + turn, 150) - len(expected))
        places = rng.sample(range(len(expected)), rng.randint(0, len(expected)))
        texts = some_texts(rng, len(places))
        table.put(np.array(places, int), Texts.of(texts), len(expected))
        for place, text in zip(places, texts, strict=True):
            expected[place] = text
        handed_out.append((table[np.arange(len(expected))], list(expected)))
    assert all(texts.tolist() == then for texts, then in handed_out)
    assert len(table[:].buffer) < 40_000
