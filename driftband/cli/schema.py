"""`driftband schema`."""

import json
from argparse import ArgumentParser, Namespace

from driftband.errors import UserError

_SUBJECTS = ("prediction", "label", "interval", "outcome", "alert", "reject", "settings")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("subject", choices=_SUBJECTS, help="an event, or the settings file")
    parser.add_argument("--format", choices=("json", "avro"), default="json", help="default: JSON Schema")


def execute(arguments: Namespace) -> None:
    from driftband.formats.layout import EVENTS, avro_schema
    from driftband.schemas.settings import Settings

    if arguments.subject == "settings" and arguments.format == "avro":
        raise UserError("the settings are a TOML file and have no Avro schema; leave out --format")
    model = EVENTS.get(arguments.subject, Settings)
    print(json.dumps(avro_schema(model) if arguments.format == "avro" else model.model_json_schema(), indent=2))
