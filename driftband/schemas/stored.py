"""The envelope of all stored state: a format version and a checksum around plain data."""

import pickle
import zlib
from typing import Any

import numpy as np

from driftband.errors import UserError

FORMAT = 1


class DamagedState(UserError):
    pass


def check_format(version: int, what: str) -> None:
    if version > FORMAT:
        raise UserError(
            f"{what} was written by a newer driftband (state format {version}; this one reads {FORMAT}); "
            "install that version again"
        )


def _checksum(parts: list[Any]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum


def seal(state: Any) -> dict[str, Any]:
    """The arrays in `state` are shared with the envelope, not copied."""
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(state, protocol=5, buffer_callback=buffers.append)
    arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
    return {"format": FORMAT, "head": head, "arrays": arrays, "checksum": _checksum([head, *arrays])}


def unseal(envelope: dict[str, Any], what: str) -> Any:
    try:
        check_format(envelope["format"], what)
        whole = _checksum([envelope["head"], *envelope["arrays"]]) == envelope["checksum"]
    except (KeyError, TypeError):
        whole = False
    if not whole:
        raise DamagedState(f"{what} is damaged: its checksum is wrong")
    return pickle.loads(envelope["head"], buffers=envelope["arrays"])
