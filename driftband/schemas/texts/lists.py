"""Columns whose rows are lists: of texts, as class sets and labels are, or of numbers."""

import numpy as np
import orjson

from driftband.jit import lean_kernel
from driftband.schemas.texts import spans as kernels
from driftband.schemas.texts.column import Texts, as_buffer
from driftband.schemas.texts.spans import CLOSE_ARRAY, NULL, OPEN_ARRAY, QUOTE, SIZE_BITS, SIZE_MASK, string_end


@lean_kernel
def _find_members(text: np.ndarray, spans: np.ndarray, edges: np.ndarray, members: np.ndarray) -> None:
    count = edges[0] = 0
    for row in range(len(spans)):
        at = spans[row] >> SIZE_BITS
        end = at + (spans[row] & SIZE_MASK)
        at += text[at] == OPEN_ARRAY
        while at < end and text[at] == QUOTE:
            stop = string_end(text, at)
            members[count], at = at << SIZE_BITS | stop - at, stop + 1
            count += 1
        edges[row + 1] = count


def members(lists: Texts) -> tuple[np.ndarray, Texts]:
    """The edges between the rows, and their texts end to end. A text is a list of one, and null a list of none."""
    edges, spans = np.empty(len(lists) + 1, np.int64), np.empty(kernels.measure(lists.spans) // len('"",'), np.int64)
    _find_members(lists.buffer, lists.spans, edges, spans)
    return edges, Texts(lists.buffer, spans[: edges[-1]])


def runs(texts: Texts, starts: np.ndarray, counts: np.ndarray) -> Texts:
    """For each start, the list of the `count` texts from there on."""
    array = Texts.concat([texts])  # has commas between them already
    places = np.append(array.spans >> SIZE_BITS, len(array.buffer))
    sizes = np.maximum(places[starts + counts] - places[starts] - 1, 0)
    return Texts(array.buffer, places[starts] << SIZE_BITS | sizes).between(b"[]")


def of_numbers(table: np.ndarray) -> Texts:
    """Each row of a table of floats as a list, or null if it begins with NaN."""
    buffer = as_buffer(bytes(NULL), orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY))
    ends = np.flatnonzero(buffer == CLOSE_ARRAY)[:-1] + 1
    starts = np.append(len(NULL), ends)[:-1] + 1
    return Texts(buffer, np.where(np.isnan(table[:, 0]), len(NULL), starts << SIZE_BITS | ends - starts))
