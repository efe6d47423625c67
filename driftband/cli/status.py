"""`driftband status`: the live view's table, in the terminal."""

import json
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlsplit

from driftband.cli.options import add_brokers_flag, add_settings_flags, settings_from
from driftband.errors import DriftbandError, UserError
from driftband.observe.text import cell, joint_coverage, printable, score_table, table

_ROWS_OF_SCORES, _CAUSES, _POINTS = 40, 5, 1_000


def add_arguments(parser: ArgumentParser) -> None:
    add_settings_flags(parser)
    add_brokers_flag(parser)
    parser.add_argument("--state-dir", dest="set:state.dir", metavar="DIR", help="as given to run")
    parser.add_argument("--url", help="the live view, for a pipeline on another machine")
    parser.add_argument("--find", default="", metavar="TEXT", help="only streams whose name contains this")
    parser.add_argument("--stream", metavar="NAME", help="one stream's series, latest intervals and alerts")
    parser.add_argument("--limit", type=int, default=20, metavar="N", help="streams to list (default 20)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def execute(arguments: Namespace) -> None:
    from driftband.observe.live.peers import MOST_STREAMS, Address, Peers, Unreachable

    if not 0 <= arguments.limit <= MOST_STREAMS:
        raise UserError(f"--limit must be from 0 to {MOST_STREAMS}")
    if arguments.url:
        address = Address(**_parts(arguments.url), identity="")
    else:
        address = Peers(settings_from(arguments), ["localhost"], 0).address(0)
    try:
        if arguments.stream is None:
            answer = address.ask("/api/overview", 60, limit=arguments.limit, find=arguments.find)
        else:
            answer = address.ask("/api/stream", 60, name=arguments.stream, points=_POINTS)
    except Unreachable as error:
        raise DriftbandError(
            f"{error}; if the pipeline is running, use its folder and --config, or give its --url"
        ) from None
    if arguments.stream is not None and not answer["known"]:
        raise UserError("; ".join([f"no stream is named {arguments.stream!r}; try --find", *answer["missing"]]))
    lines = _overview(answer, address.url) if arguments.stream is None else _stream(answer)
    print(json.dumps(answer) if arguments.json else "\n".join(map(printable, lines)))


def _parts(url: str) -> dict[str, Any]:
    try:
        parts = urlsplit(url if "//" in url else f"http://{url}")
        if parts.scheme == "http" and parts.hostname:
            return {"host": parts.hostname, "port": parts.port or 80, "prefix": quote(parts.path.rstrip("/"), "/%")}
    except ValueError:
        pass
    raise UserError("--url must look like http://HOST:PORT")


def _overview(overview: dict[str, Any], url: str) -> list[str]:
    totals, streams, breakdown = overview["books"], overview["streams"], overview["breakdown"]
    lag = "" if overview["lag"] is None else f", {overview['lag']:,} messages behind"
    rejected = totals["unreadable"] + totals["predictions_rejected"] + totals["labels_rejected"]
    alerts = [f"{count:,} {kind} ({severity})" for kind, severity, count in overview["open_alerts"] if count]
    lines = [
        f"{overview['name']}: {overview['condition']}{lag}  {url}",
        *overview["missing"],
        f"{totals['predictions']:,} predictions, {totals['predictions_matched']:,} matched, "
        f"{totals['predictions_waiting']:,} waiting; {totals['labels']:,} labels; {rejected:,} rejected",
        *(f"level {row['level']:g}{joint_coverage(row)}" for row in overview["levels"] if row["regions"]),
        f"open alerts: {', '.join(alerts) or 'none'}",
        *(f"silenced until {_moment(until)}: {pattern}" for pattern, until in overview["silences"].items()),
    ]
    for topic, sides in overview["topics"].items():
        if not any(totals[side] for side in sides):
            lines.append(f"waiting for {' and '.join(sides)} on the topic {topic}")
    blocks = [lines, score_table(breakdown[:_ROWS_OF_SCORES]) if breakdown else [], _table(streams)]
    if len(breakdown) > _ROWS_OF_SCORES:
        blocks[1].append(f"and {len(breakdown) - _ROWS_OF_SCORES:,} more; see --json")
    if overview["stream_count"] > len(streams):
        blocks[2].append(f"and {overview['stream_count'] - len(streams):,} more; see --limit and --find")
    if all(overview["unmatched"].values()):
        blocks.append(["in some streams nothing has joined", *_unmatched(overview["unmatched"])])
    blocks.append([line for cause in overview["reject_causes"][:_CAUSES] for line in _cause(cause)])
    blocks.append([f"{row['stream']}: {alert['message']}" for row in streams for alert in row["open"]])
    return [line for block in blocks if block for line in ("", *block)][1:]


def _moment(ms: int) -> str:
    return f"{datetime.fromtimestamp(ms / 1_000, UTC):%Y-%m-%d %H:%M} UTC"


def _table(streams: list[dict[str, Any]]) -> list[str]:
    styles = {"stream": "", "coverage": ".1%", "level": "g", "mean_width": ".4g", "match_rate": ".1%"}
    styles |= {"labels": ",", "waiting": ","}
    rows = [["STREAM", "COVERAGE", "LEVEL", "WIDTH", "MATCHED", "LABELS", "WAITING", "OPEN ALERTS"]]
    for row in streams:
        alerts = sorted({f"{alert['kind']} ({alert['severity']})" for alert in row["open"]})
        rows.append([*(cell(row[key], style) for key, style in styles.items()), ", ".join(alerts)])
    return table(rows, left=("STREAM", "OPEN ALERTS"))


def _cause(cause: dict[str, Any]) -> list[str]:
    example, streams = cause["example"], ", ".join(cause["streams"])
    shown = example.get("record") or ", ".join(example.get("ids", ()))
    return [f"{cause['count']:,} x {cause['reason']}", f"  such as{f' in {streams}' * bool(streams)}: {shown}"]


def _unmatched(sides: dict[str, list[dict[str, Any]]]) -> list[str]:
    return [
        f"  a {side[:-1]} waits with stream {record['stream']!r}, id {record['id']!r} and ts {record['ts']}"
        for side, records in sides.items()
        for record in records
    ]


def _stream(found: dict[str, Any]) -> list[str]:
    rows = [series | (series["figures"] or {"judged": None}) | {"note": _latest(series)} for series in found["series"]]
    lines = [*found["missing"], *(score_table(rows) if rows else ["no prediction yet"])]
    lines += dict.fromkeys(
        f"level {row['level']:g}, {joint['shape']} over {joint['parts']} {joint['over']}{joint_coverage(joint)}"
        for row in rows
        if (joint := row["joint"])
    )
    lines += _unmatched(found["unmatched"] or {})
    grown = {alert.get("escalates") for alert in found["alerts"]}
    for alert in (alert for alert in found["alerts"] if alert["alert_id"] not in grown):
        ending = f" Resolved: {alert['resolution']}" if alert["resolution"] else ""
        lines.append(f"{alert['kind']} ({alert['severity']}): {alert['message']}{ending}")
    return lines


def _latest(series: dict[str, Any]) -> str:
    if not (latest := series["latest"]):
        return "-"
    if latest["status"] == "warmup":
        return f"warming up; labels still needed: {series['labels_needed']:,}"
    if "classes" in latest:
        return "{" + ", ".join(latest["classes"]) + "}"
    return " to ".join("unbounded" if latest[side] is None else f"{latest[side]:.12g}" for side in ("lower", "upper"))
