"""The envelope of all stored state: a format version and a checksum around plain data, its arrays compressed."""

import pickle
import zlib
from typing import Any

import lz4.frame

from driftband.errors import UserError

FORMAT = 2
SHARDS = 8  # a power of two
_QUICK = -8  # Bytewax copies and writes each byte several times, so even light compression pays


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
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(state, protocol=5, buffer_callback=buffers.append)
    arrays = [lz4.frame.compress(buffer.raw(), compression_level=_QUICK) for buffer in buffers]
    return {"format": FORMAT, "head": head, "arrays": arrays, "checksum": _checksum([head, *arrays])}


def unseal(envelope: dict[str, Any], what: str) -> Any:
    try:
        check_format(envelope["format"], what)
        whole = _checksum([envelope["head"], *envelope["arrays"]]) == envelope["checksum"]
    except (KeyError, TypeError):
        whole = False
    if not whole:
        raise DamagedState(f"{what} is damaged: its checksum is wrong")
    arrays = envelope["arrays"]
    if envelope["format"] > 1:
        arrays = (lz4.frame.decompress(array, return_bytearray=True) for array in arrays)
    return pickle.loads(envelope["head"], buffers=arrays)
