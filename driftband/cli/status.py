"""`driftband status`: the live view's table, in the terminal."""

import json
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from driftband.cli.options import add_brokers_flag, add_settings_flags, settings_from
from driftband.errors import DriftbandError, UserError
from driftband.observe.text import printable

_LONGEST_NAME = 48


def add_arguments(parser: ArgumentParser) -> None:
    add_settings_flags(parser)
    add_brokers_flag(parser)
    parser.add_argument("--state-dir", dest="set:state.dir", metavar="DIR", help="as given to run")
    parser.add_argument("--url", help="the live view, for a pipeline on another machine")
    parser.add_argument("--find", default="", metavar="TEXT", help="only streams whose name contains this")
    parser.add_argument("--limit", type=int, default=20, metavar="N", help="streams to list (default 20)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def execute(arguments: Namespace) -> None:
    from driftband.observe.live.peers import MOST_STREAMS, Address, Peers, Unreachable

    if not 0 <= arguments.limit <= MOST_STREAMS:
        raise UserError(f"--limit must be from 0 to {MOST_STREAMS}")
    if arguments.url:
        address = Address(*_host_and_port(arguments.url), identity="")
    else:
        address = Peers(settings_from(arguments), ["localhost"], 0).address(0)
    try:
        overview = address.ask("/api/overview", 60, limit=arguments.limit, find=arguments.find)
    except Unreachable as error:
        raise DriftbandError(
            f"{error}; if the pipeline is running, use its folder and --config, or give its --url"
        ) from None
    lines = [json.dumps(overview)] if arguments.json else map(printable, _lines(overview, address.url))
    print("\n".join(lines))


def _host_and_port(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url if "//" in url else f"http://{url}")
        if parts.scheme == "http" and parts.hostname:
            return parts.hostname, parts.port or 80
    except ValueError:
        pass
    raise UserError("--url must look like http://HOST:PORT")


def _lines(overview: dict[str, Any], url: str) -> list[str]:
    books, streams = overview["books"], overview["streams"]
    lag = "" if overview["lag"] is None else f", {overview['lag']:,} messages behind"
    rejected = books["unreadable"] + books["predictions_rejected"] + books["labels_rejected"]
    alerts = [f"{count:,} {kind} ({severity})" for kind, severity, count in overview["open_alerts"] if count]
    lines = [
        f"{overview['name']}: {overview['condition']}{lag}  {url}",
        *overview["missing"],
        f"{books['predictions']:,} predictions, {books['predictions_matched']:,} matched, "
        f"{books['predictions_waiting']:,} waiting; {books['labels']:,} labels; {rejected:,} rejected",
        *(f"coverage {t['covered'] / t['judged']:.1%} at level {t['level']:g}" for t in overview["levels"]),
        f"open alerts: {', '.join(alerts) or 'none'}",
        *(f"silenced until {_moment(until)}: {pattern}" for pattern, until in overview.get("silences", {}).items()),
        "",
        *_table(streams),
    ]
    if overview["stream_count"] > len(streams):
        lines.append(f"and {overview['stream_count'] - len(streams):,} more; see --limit and --find")
    if messages := [f"{row['stream']}: {alert['message']}" for row in streams for alert in row["open"]]:
        lines += ["", *messages]
    return lines


def _moment(ms: int) -> str:
    return f"{datetime.fromtimestamp(ms / 1_000, UTC):%Y-%m-%d %H:%M} UTC"


def _table(streams: list[dict[str, Any]]) -> list[str]:
    rows = [["STREAM", "COVERAGE", "LEVEL", "WIDTH", "MATCHED", "LABELS", "WAITING", "OPEN ALERTS"]]
    for row in streams:
        name = printable(row["stream"])
        figures = {"coverage": ".1%", "level": "g", "mean_width": ".4g", "match_rate": ".1%"}
        rows.append(
            [
                name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "...",
                *("-" if row[key] is None else format(row[key], style) for key, style in figures.items()),
                *(f"{row[key]:,}" for key in ("labels", "waiting")),
                ", ".join(sorted({f"{alert['kind']} ({alert['severity']})" for alert in row["open"]})),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), alerts]).rstrip()
        for name, *figures, alerts in rows
    ]
