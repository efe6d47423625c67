"""Starts the processes of `--workers N`, and ends them all when one fails."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from driftband.errors import DriftbandError, PeerLost, UserError

_PROGRAM = [sys.executable, "-m", "driftband"]
# The first worker to exit is often not the one that failed.
_LAST_WORDS_SECONDS = 1.5


def _free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]


def supervise(words: Sequence[str], count: int) -> int:
    """Run the command `words` as a cluster on loopback, and return its exit status."""
    command = [*_PROGRAM, *words, "--addresses", ",".join(_free_addresses(count))]
    with tempfile.TemporaryDirectory() as folder:
        # Standard output is dropped, as Bytewax prints there each attempt to reach a peer.
        workers = [
            subprocess.Popen(
                [*command, "--process-id", str(process), "--supervised", f"{folder}/{process}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
            )
            for process in range(count)
        ]
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: workers[0].terminate())
        try:
            while not any(statuses := [worker.poll() for worker in workers]) and None in statuses:
                time.sleep(0.05)
            if not any(statuses):
                return 0
            time.sleep(_LAST_WORDS_SECONDS)
            statuses = [worker.poll() for worker in workers]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
        for last_words in sorted(Path(folder).iterdir()):
            status, _, message = last_words.read_text().partition(" ")
            raise (UserError if status == "2" else DriftbandError)(message)
    if killed := [signal.Signals(-status).name for status in statuses if status and status < 0]:
        raise DriftbandError(f"a worker died of {killed[0]}; start again to go on")
    return 1


@contextlib.contextmanager
def supervised(last_words: Path) -> Iterator[None]:
    """In a worker: die with the supervisor, and leave it to tell of a failure, once for all."""

    def watch() -> None:
        os.read(0, 1)  # the supervisor holds this pipe open for as long as it lives
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except DriftbandError as error:
        if not isinstance(error, PeerLost):
            last_words.write_text(f"{error.exit_status} {error}")
        os._exit(error.exit_status)
