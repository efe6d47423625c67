"""`driftband tune`: compares methods and steps on the first part of a file, and judges them on the rest."""

from argparse import ArgumentParser, Namespace

from driftband.cli.inputs import add_input_arguments, open_inputs
from driftband.cli.options import add_level_flag, add_settings_flags
from driftband.cli.progress import Progress, explain_compilation
from driftband.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    add_settings_flags(parser)
    add_level_flag(parser)
    parser.add_argument(
        "--method", action="append", default=[], metavar="NAME", help="a method to try; may repeat (all)"
    )
    parser.add_argument(
        "--step", action="append", default=[], type=float, help="a step to try; may repeat (a range for each method)"
    )
    parser.add_argument(
        "--first", type=float, default=0.5, metavar="SHARE", help="the share of the file to choose on (0.5)"
    )


def execute(arguments: Namespace) -> None:
    from driftband.schemas.settings import parse_settings
    from driftband.schemas.settings.calibration import METHOD_OPTIONS

    if not 0 < arguments.first < 1:
        raise UserError("--first is a share of the file, so it must be between 0 and 1")
    for method in [{"name": name} for name in arguments.method] + [{"name": "aci", "step": s} for s in arguments.step]:
        parse_settings({"method": method})
    readers, settings = open_inputs(arguments)

    from driftband.cli.tune.table import as_toml
    from driftband.cli.tune.trials import tune

    explain_compilation()
    names = list(dict.fromkeys(arguments.method or METHOD_OPTIONS))
    with Progress("tuning") as progress:
        tuning = tune(readers, settings, names, arguments.step, arguments.first, progress)
    print(as_toml(tuning))
