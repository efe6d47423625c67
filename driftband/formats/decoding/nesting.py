"""The limit on JSON's nesting. The depth at which a parser gives up by itself varies with the call stack."""

import re

import numpy as np

from driftband.formats.decoding.messages import Messages
from driftband.schemas.limits import MAX_DEPTH

_SHORTEST = 2 * MAX_DEPTH  # anything shorter that is too deep is also unbalanced
_AT_ONCE = 500  # messages, so that their bytes stay in the processor's cache
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # 1 and -1 as int8
_ESCAPE = re.compile(rb"\\.", re.DOTALL)


def too_deep(text: bytes) -> bool:
    if len(text) < _SHORTEST:
        return False
    marks = (_ESCAPE.sub(b"", text) if b"\\" in text else text).translate(_STEPS, _NOT_STRUCTURE)
    if marks.count(1) <= MAX_DEPTH:
        return False
    steps = np.frombuffer(marks, np.int8)
    brackets = np.flatnonzero(steps != ord('"'))
    quoted = (brackets - np.arange(len(brackets))) & 1
    return bool((steps[brackets] * (1 - quoted)).cumsum().max() > MAX_DEPTH)


def with_many_brackets(messages: Messages) -> list[int]:
    """The messages with brackets enough to be too deep."""
    if messages.sizes.max() < _SHORTEST:
        return []
    found = []
    for start in range(0, len(messages.values), _AT_ONCE):
        text = np.frombuffer(b"".join(messages.values[start : start + _AT_ONCE]), np.uint8)
        opens = np.flatnonzero((text == ord("{")) | (text == ord("[")))
        counts = np.searchsorted(opens, messages.sizes[start : start + _AT_ONCE].cumsum())
        counts[1:] -= counts[:-1]
        found += (start + np.flatnonzero(counts > MAX_DEPTH)).tolist()
    return found
