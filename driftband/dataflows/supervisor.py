"""Starts the processes of `--workers N`, and ends them all when one fails."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence

from driftband.errors import DriftbandError


def _free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]


def supervise(words: Sequence[str], count: int) -> int:
    """Run the command `words` as a cluster on loopback. Returns the status of the first process to fail."""
    command = [
        sys.executable,
        "-m",
        "driftband",
        *words,
        "--supervised",
        "--addresses",
        ",".join(_free_addresses(count)),
    ]
    # Bytewax prints each attempt to reach a peer on standard output.
    workers = [
        subprocess.Popen(
            [*command, "--process-id", str(process)], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        )
        for process in range(count)
    ]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: workers[0].terminate())
    try:
        for _ in workers:
            if status := os.waitstatus_to_exitcode(os.wait()[1]):
                if status < 0:
                    raise DriftbandError(
                        f"a worker died of {signal.Signals(-status).name}; start again to go on"
                    )
                return status
        return 0
    finally:
        for worker in workers:
            worker.kill()


def die_with_supervisor() -> None:
    """The supervisor holds our standard input open for as long as it lives."""

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
