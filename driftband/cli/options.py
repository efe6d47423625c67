"""The flags that choose settings. A flag whose `dest` starts with `set:` overrides that dotted key."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from driftband.errors import UserError

if TYPE_CHECKING:
    from driftband.schemas.settings import Settings


def add_settings_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML settings file")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override any setting, as in join.timeout=7d"
    )


def add_level_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--level", dest="set:level", type=float, action="append", metavar="L", help="coverage level; may repeat"
    )


def add_calibration_flags(parser: ArgumentParser) -> None:
    add_level_flag(parser)
    parser.add_argument("--method", dest="set:method.name", metavar="NAME", help="the conformal method")
    parser.add_argument(
        "--warm-start", dest="set:state.warm_start", type=Path, metavar="FILE", help="begin from saved calibration"
    )


def add_brokers_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--brokers", dest="set:kafka.brokers", metavar="HOST:PORT", help="Kafka bootstrap servers")


def settings_from(arguments: Namespace) -> "Settings":
    from driftband.schemas.settings import load_settings

    flags = {name[4:]: value for name, value in vars(arguments).items() if name.startswith("set:")}
    for assignment in arguments.set:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError("--set needs KEY=VALUE, as in --set join.timeout=7d")
        flags[key.strip()] = value.strip()
    return load_settings(arguments.config, flags)
