from argparse import ArgumentParser, Namespace
from pathlib import Path

from driftband.cli.options import add_calibration_flags, add_settings_flags, settings_from
from driftband.cli.progress import Progress, explain_compilation
from driftband.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, help="one table: `prediction` and `label` columns, or just readings"
    )
    parser.add_argument("--predictions", type=Path, metavar="FILE", help="predictions, with --labels")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="labels, with --predictions")
    parser.add_argument(
        "--delay", type=int, metavar="N", help="in one table, a label is known N rows of its stream later (1)"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the results")
    parser.add_argument(
        "--save-state", type=Path, metavar="FILE", help="save the calibration, for --warm-start"
    )
    parser.add_argument(
        "--warm-start",
        dest="set:state.warm_start",
        type=Path,
        metavar="FILE",
        help="begin from saved calibration",
    )
    add_settings_flags(parser)
    add_calibration_flags(parser)


def execute(arguments: Namespace) -> None:
    sides = {"labels": arguments.labels, "predictions": arguments.predictions}
    if any(sides.values()) if arguments.file else not all(sides.values()):
        raise UserError("give either one table, or both --predictions and --labels")
    if arguments.delay is not None and (arguments.delay < 1 or not arguments.file):
        raise UserError("--delay counts rows of one table, and must be at least 1")
    settings = settings_from(arguments)

    from driftband.dataflows.replay import replay
    from driftband.dataflows.warm_start import save_calibration
    from driftband.schemas.files import read_side, read_table
    from driftband.schemas.settings.forecast import ForecastSettings

    explain_compilation()
    if arguments.file:
        readers = [read_table(arguments.file, settings, arguments.delay or 1)]
    else:
        readers = [read_side(path, side, settings) for side, path in sides.items()]  # type: ignore[arg-type]
    if len({getattr(reader, "timed", True) for reader in readers}) > 1:
        raise UserError(
            "one file has times and the other none; name the column with predictions.ts or labels.ts"
        )
    if arguments.file and readers[0].readings_only:
        settings = settings.model_copy(update={"forecast": settings.forecast or ForecastSettings()})
    elif settings.forecast:
        raise UserError("[forecast] makes its own predictions; remove it, or give one table of readings")
    with Progress("replaying") as progress:
        summary, shards = replay(readers, settings, arguments.out, progress)
    if arguments.save_state:
        save_calibration(arguments.save_state, shards)
    print(f"{summary}\nreport: {arguments.out / 'report.html'}")
