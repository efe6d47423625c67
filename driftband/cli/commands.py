"""`driftband silence`, `ack` and `reset`, which tell a pipeline what to do through Kafka."""

import time
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime

from driftband.cli.options import add_brokers_flag, add_settings_flags, settings_from
from driftband.errors import UserError
from driftband.observe.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.set_defaults(action=(action := parser.prog.split()[-1]))
    parser.add_argument("pattern", metavar="PATTERN", help="a stream, or a shell-style pattern such as 'boiler-*'")
    if action == "silence":
        parser.add_argument(
            "--for", dest="duration", required=True, metavar="DURATION", help="such as 2h; 0s ends a silence"
        )
    add_settings_flags(parser)
    add_brokers_flag(parser)


def execute(arguments: Namespace) -> None:
    from driftband.dataflows.kafka.commands import send_command
    from driftband.schemas.commands import LONGEST_PATTERN, Command

    pattern, until, settings = arguments.pattern, 0, settings_from(arguments)
    if not 0 < len(pattern) <= LONGEST_PATTERN or printable(pattern) != pattern:
        raise UserError(f"a pattern has from 1 to {LONGEST_PATTERN} printable characters; write ? for any other")
    effect = {"ack": "their open alerts resolve", "reset": "they are learnt afresh"}.get(arguments.action)
    if effect is None:
        seconds = _seconds(arguments.duration)
        until = int(1_000 * (time.time() + seconds)) if seconds else 0
        end = f"{datetime.fromtimestamp(until / 1_000, UTC):%Y-%m-%d %H:%M:%S} UTC"
        effect = f"nobody is told of them until {end}" if seconds else "the silence of that pattern ends"
    send_command(settings, Command(arguments.action, pattern, until))
    print(f"sent to {settings.name}, for the streams that match {pattern}: {effect}")


def _seconds(text: str) -> float:
    from pydantic import TypeAdapter, ValidationError

    from driftband.schemas.settings.base import Duration

    try:
        return TypeAdapter(Duration).validate_python(text).total_seconds()
    except ValidationError:
        raise UserError("--for needs a duration with its unit, such as 90s, 15m, 2h or 7d") from None
