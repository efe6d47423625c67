"""`driftband replay`: the same operators on files."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from driftband.cli.inputs import add_input_arguments, open_inputs
from driftband.cli.options import add_calibration_flags, add_settings_flags
from driftband.cli.progress import Progress, explain_compilation
from driftband.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the results")
    parser.add_argument("--save-state", type=Path, metavar="FILE", help="save the calibration, for --warm-start")
    add_settings_flags(parser)
    add_calibration_flags(parser)


def execute(arguments: Namespace) -> None:
    readers, settings = open_inputs(arguments)

    from driftband.dataflows.recording import FILES
    from driftband.dataflows.replay import replay
    from driftband.dataflows.warm_start import save_calibration

    _spare_inputs(arguments, [*(arguments.out / name for name in FILES), arguments.save_state])
    explain_compilation()
    with Progress("replaying") as progress:
        summary, processor = replay(readers, settings, arguments.out, progress)
    if arguments.save_state:
        save_calibration(arguments.save_state, processor)
    print(f"{summary}\nreport: {arguments.out / 'report.html'}")


def _spare_inputs(arguments: Namespace, outputs: list[Path | None]) -> None:
    for given in filter(None, (arguments.file, arguments.predictions, arguments.labels, arguments.config)):
        if any(output and output.exists() and output.samefile(given) for output in outputs):
            raise UserError(f"{given} is an input, and the results would replace it; write them elsewhere")
