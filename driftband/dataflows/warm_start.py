"""The file in which `replay` saves calibration, and from which a new pipeline can begin."""

from collections.abc import Iterator
from pathlib import Path

from driftband.errors import UserError
from driftband.formats import stored_v2
from driftband.formats.stored import DamagedState, pack, unpack
from driftband.operators.processor import StreamProcessor
from driftband.operators.processor.migration import from_format_2
from driftband.operators.processor.processor import Stored

_TITLE, _TITLE_OF_FORMAT_2 = b"driftband warm start\n", b"driftband calibration\n"
_SIZE_BYTES = 8


def save_calibration(path: Path, processor: StreamProcessor) -> None:
    """Each piece follows its size, and a size of zero ends the file."""
    unfinished = path.with_name(path.name + ".part")
    with unfinished.open("wb") as file:
        file.write(_TITLE)
        for piece in processor.snapshot(processor.slots(), only_learnt=True):
            data = pack([processor.header(), piece])
            file.write(len(data).to_bytes(_SIZE_BYTES) + data)
        file.write(bytes(_SIZE_BYTES))
    unfinished.replace(path)


def load_calibration(path: Path | None) -> Iterator[tuple[Stored, Stored]]:
    """Each piece, after its header. Nothing without a file."""
    try:
        yield from _read(path) if path else ()
    except (OSError, DamagedState) as error:
        problem = error.strerror if isinstance(error, OSError) else error
        raise UserError(
            f"cannot use state.warm_start {path}: {problem}; make one with `driftband replay --save-state`"
        ) from None


def _read(path: Path) -> Iterator[tuple[Stored, Stored]]:
    with path.open("rb") as file:
        title = file.readline(len(_TITLE_OF_FORMAT_2))
        if title == _TITLE_OF_FORMAT_2:
            for _ in range(stored_v2.SHARDS):
                header, pieces = from_format_2(stored_v2.unseal(stored_v2.unpickle(file, "it"), "it"))
                yield from ((header, piece) for piece in pieces)
        elif title == _TITLE:
            while (size := file.read(_SIZE_BYTES)) != bytes(_SIZE_BYTES):
                yield unpack(file.read(min(int.from_bytes(size), path.stat().st_size)), "it")
        else:
            raise DamagedState("it is not a calibration file")
