"""The state folder: created, locked and checked before Bytewax opens it."""

import contextlib
import fcntl
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bytewax.recovery import init_db_dir

from driftband.errors import DriftbandError, UserError
from driftband.formats.stored import FORMAT, DamagedState, check_format

_LEAST_FREE_BYTES = 4 * 2**20


def _disk_full(folder: Path) -> DriftbandError:
    return DriftbandError(
        f"the disk of the state folder {folder} is full; free some space or move the folder and set state.dir, "
        "then start again: nothing is lost"
    )


def _prepare(folder: Path) -> Path:
    if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
        raise _disk_full(folder)
    snapshots = folder / "snapshots"
    if not snapshots.exists():
        # Renamed into place, so that a crash leaves no half-made store.
        fresh = Path(tempfile.mkdtemp(dir=folder))
        init_db_dir(fresh, 1)
        (fresh / "format").write_text(f"{FORMAT}\n")
        fresh.rename(snapshots)
    try:
        version = int((snapshots / "format").read_text())
    except (FileNotFoundError, ValueError):
        raise DamagedState("its format file is unreadable") from None
    check_format(version, f"the state folder {folder}")
    try:
        with contextlib.closing(sqlite3.connect(snapshots / "part-0.sqlite3")) as database:
            database.execute("SELECT count(*) FROM snaps")
    except sqlite3.DatabaseError as error:
        raise DamagedState(str(error)) from None
    return snapshots


@contextlib.contextmanager
def open_state_folder(folder: Path) -> Iterator[Path]:
    """Yield the folder for Bytewax's recovery, and put its failures into words."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise UserError(f"cannot use the state folder {folder}: {error.strerror}; set state.dir") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another copy of this pipeline is running in {folder}; stop it first") from None
        try:
            yield _prepare(folder)
        except BaseException as error:  # Bytewax reports a failure of its store as a Rust panic
            text = f"{error} {error.__cause__!r} {error.__cause__ and error.__cause__.__cause__!r}"
            if any(sign in text for sign in ("disk is full", "No space left", "disk I/O error")):
                raise _disk_full(folder) from None
            if isinstance(error, DamagedState) or any(
                sign in text for sign in ("malformed", "Unpickling", "deserializ")
            ):
                detail = error if isinstance(error, DamagedState) else "its database is unreadable"
                raise UserError(
                    f"the state folder {folder} is damaged ({detail}); "
                    "move it away, and go on with --recover, which calibrates afresh"
                ) from None
            raise
