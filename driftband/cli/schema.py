"""`driftband schema`."""

import json
from argparse import ArgumentParser, Namespace

from driftband.errors import UserError

_SUBJECTS = ("prediction", "label", "interval", "outcome", "alert", "reject", "settings")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("subject", choices=_SUBJECTS, help="an event, or the settings file")
    parser.add_argument("--format", choices=("json", "avro", "protobuf"), default="json", help="default: JSON Schema")


def execute(arguments: Namespace) -> None:
    from driftband.formats import layout
    from driftband.schemas.settings import Settings

    if arguments.subject == "settings" and arguments.format != "json":
        raise UserError("the settings are a TOML file and have only a JSON Schema; leave out --format")
    model = layout.EVENTS.get(arguments.subject, Settings)
    if arguments.format == "protobuf":
        print(layout.protobuf_schema(model), end="")
    elif arguments.format == "avro":
        print(json.dumps(layout.avro_schema(model), indent=2))
    else:
        is_output = model in layout.OUTPUTS.values()
        schema = layout.json_schemas(model)[0] if is_output else model.model_json_schema()
        schema["description"] = schema["description"].partition("\n\n")[0]  # the rest of a docstring is about Python
        print(json.dumps(schema, indent=2))
