"""Stored state: plain data as JSON, followed by its numpy arrays in numpy's own format. Reading it runs no code."""

import io
import json
import secrets
from typing import Any

import lz4.frame
import numpy as np

from driftband.errors import UserError

FORMAT = 3


class DamagedState(UserError):
    pass


def check_format(version: int, what: str) -> None:
    if version > FORMAT:
        raise UserError(
            f"{what} was written by a newer driftband (state format {version}; this one reads {FORMAT}); "
            "install that version again"
        )


def encode(state: Any) -> bytes:
    arrays: list[np.ndarray] = []
    mark = secrets.token_hex(8)  # stands for an array; random, so that no carried field can pass for one

    def set_aside(array: np.ndarray) -> dict[str, int]:
        arrays.append(array)
        return {mark: len(arrays) - 1}

    text, file = json.dumps(state, default=set_aside, separators=(",", ":")), io.BytesIO()
    file.write(f"{FORMAT} {mark} {len(arrays)}\n{text}\n".encode())
    for array in arrays:
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def decode(data: bytes, what: str) -> Any:
    file = io.BytesIO(data)
    try:
        version, *words = file.readline().decode().split()
        check_format(int(version), what)
        (mark, count), text = words, file.readline()
        arrays = [np.lib.format.read_array(file, allow_pickle=False) for _ in range(int(count))]
        return json.loads(text, object_hook=lambda fields: arrays[fields[mark]] if mark in fields else fields)
    except UserError:
        raise
    except (ValueError, EOFError, IndexError):
        raise DamagedState(f"{what} is damaged") from None


def pack(state: Any) -> bytes:
    """Encoded, compressed and checksummed, for where Kafka does not do the last two."""
    return lz4.frame.compress(encode(state), content_checksum=True)


def unpack(data: bytes, what: str) -> Any:
    try:
        return decode(lz4.frame.decompress(data), what)
    except RuntimeError:
        raise DamagedState(f"{what} is damaged") from None
