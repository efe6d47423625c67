"""The command line. Each command is a module with `add_arguments` and `execute`, imported when chosen."""

import argparse
import gc
import importlib
import io
import sys
from collections.abc import Sequence

from driftband.errors import DriftbandError

COMMANDS = {
    "demo": "watch simulated sensors, one of which breaks, on an embedded broker",
    "run": "run the service: Kafka in, intervals and alerts out",
    "replay": "run the same operators on files, with no broker",
    "tune": "compare methods and steps on a file",
    "check": "sample the input topics and show how they parse and join",
    "status": "show a running pipeline's streams, worst first",
    "silence": "tell nobody of some streams' alerts for a while",
    "ack": "accept what some streams are doing as normal, and resolve their alerts",
    "reset": "forget what was learnt of some streams, as after replacing a sensor",
    "schema": "print the schema of an event or of the settings",
}
_MODULES = dict.fromkeys(("silence", "ack", "reset"), "commands")
# Imports, numba's compiler and every batch allocate many objects, which by default the collector would keep rescanning.
_GC_THRESHOLDS = (500_000, 20, 20)


def main(argv: Sequence[str] | None = None) -> int:
    thresholds = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        return _execute(list(sys.argv[1:] if argv is None else argv))
    finally:
        gc.set_threshold(*thresholds)


def _execute(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="driftband", description="Online conformal prediction intervals and coverage alerts."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(f"driftband.cli.{_MODULES.get(name, name)}")
            module.add_arguments(command)
            command.set_defaults(execute=module.execute, words=words)
    arguments = parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name from the data may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return arguments.execute(arguments) or 0
    except DriftbandError as error:
        print("driftband:", " ".join(str(error).splitlines()), file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"driftband: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
