"""Reads state format 2, which is made of pickles, without letting them run code."""

import io
import pickle
import zlib
from typing import IO, Any

import lz4.frame

from driftband.formats.stored import DamagedState

SHARDS = 8
_ALLOWED = {
    ("builtins", "dict"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return super().find_class(module, name)


def unpickle(file: IO[bytes], what: str, buffers: Any = None) -> Any:
    try:
        return _DataUnpickler(file, buffers=buffers).load()
    except (pickle.UnpicklingError, EOFError, ValueError) as error:
        raise DamagedState(f"{what} is damaged: {error}") from None


def unseal(envelope: Any, what: str) -> Any:
    """An envelope holds a pickle, its arrays compressed, and a checksum of both."""
    try:
        checksum = 0
        for part in (envelope["head"], *envelope["arrays"]):
            checksum = zlib.crc32(part, checksum)
        whole = checksum == envelope["checksum"] and envelope["format"] == 2
    except (KeyError, TypeError):
        whole = False
    if not whole:
        raise DamagedState(f"{what} is damaged: its checksum is wrong")
    arrays = (lz4.frame.decompress(array, return_bytearray=True) for array in envelope["arrays"])
    return unpickle(io.BytesIO(envelope["head"]), what, arrays)
