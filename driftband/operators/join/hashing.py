"""Hashes of text. They choose shards and key stored records, so they are part of the state format."""

import numpy as np
import orjson

from driftband.jit import inlined, kernel

_QUOTE, _BACKSLASH = ord('"'), ord("\\")


@inlined
def mix(key: np.uint64, salt: int) -> np.uint64:
    """The SplitMix64 finaliser."""
    key += np.uint64(salt) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@kernel
def _hash_strings(array: np.ndarray, hashes: np.ndarray) -> None:
    """FNV-1a of each string in a JSON array."""
    at = 2
    for row in range(len(hashes)):
        state, escaped = np.uint64(0xCBF29CE484222325), False
        while escaped or array[at] != _QUOTE:
            escaped = not escaped and array[at] == _BACKSLASH
            state = (state ^ np.uint64(array[at])) * np.uint64(0x100000001B3)
            at += 1
        hashes[row] = mix(state, 0)
        at += len('","')


def hash_texts(texts: np.ndarray) -> np.ndarray:
    # JSON is the quickest way to get a column of Python strings into one buffer that a kernel can read.
    hashes = np.empty(len(texts), np.uint64)
    _hash_strings(np.frombuffer(orjson.dumps(texts.tolist()), np.uint8), hashes)
    return hashes
