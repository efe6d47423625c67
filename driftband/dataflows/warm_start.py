"""The file in which `replay` saves calibration, and from which a new pipeline can begin."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driftband.errors import UserError
from driftband.formats.stored import SHARDS, seal, unseal
from driftband.operators.shard import Shard

_MAGIC = b"driftband calibration\n"


def save_calibration(path: Path, shards: Sequence[Shard]) -> None:
    unfinished = path.with_name(path.name + ".part")
    with unfinished.open("wb") as file:
        file.write(_MAGIC)
        for shard in shards:
            pickle.dump(seal(shard.calibration()), file, protocol=5)
    unfinished.replace(path)


def load_calibration(path: Path | None) -> list[dict[str, Any] | None]:
    """A snapshot for each shard; all `None` without a file."""
    if path is None:
        return [None] * SHARDS
    try:
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) == _MAGIC:
                return [unseal(pickle.load(file), str(path)) for _ in range(SHARDS)]
        problem = "it is not a calibration file"
    except OSError as error:
        problem = str(error.strerror)
    except (pickle.UnpicklingError, EOFError):
        problem = "it is damaged"
    raise UserError(f"cannot use state.warm_start {path}: {problem}; make one with `driftband replay --save-state`")
