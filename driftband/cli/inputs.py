"""The files that `replay` and `tune` read."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from driftband.cli.options import settings_from
from driftband.errors import UserError

if TYPE_CHECKING:
    from driftband.formats.files import Reader
    from driftband.schemas.settings import Settings


def add_input_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, help="one table: `prediction` and `label` columns, or just readings"
    )
    parser.add_argument("--predictions", type=Path, metavar="FILE", help="predictions, with --labels")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="labels, with --predictions")
    parser.add_argument(
        "--delay", type=int, metavar="N", help="in one table, a label is known N rows of its stream later (1)"
    )


def open_inputs(arguments: Namespace) -> tuple[list["Reader"], "Settings"]:
    """One table, or labels and then predictions. For readings, the settings have the forecaster on."""
    sides = {"labels": arguments.labels, "predictions": arguments.predictions}
    if any(sides.values()) if arguments.file else not all(sides.values()):
        raise UserError("give either one table, or both --predictions and --labels")
    if arguments.delay is not None and (arguments.delay < 1 or not arguments.file):
        raise UserError("--delay counts rows of one table, and must be at least 1")
    settings = settings_from(arguments)

    from driftband.formats.files import read_side, read_table
    from driftband.schemas.settings.forecast import ForecastSettings

    if arguments.file:
        readers = [read_table(arguments.file, settings, arguments.delay or 1)]
    elif settings.forecast:
        raise UserError("[forecast] makes its own predictions; remove it, or give one table of readings")
    else:
        readers = [read_side(path, side, settings) for side, path in sides.items()]  # type: ignore[arg-type]
    if len({reader.timed for reader in readers}) > 1:
        raise UserError("one file has times and the other none; name the column with predictions.ts or labels.ts")
    if readers[0].readings_only and not settings.forecast:
        settings = settings.model_copy(update={"forecast": ForecastSettings()})
    for note in (note for reader in readers for note in reader.notes):
        print(note, file=sys.stderr)
    return readers, settings
