"""Prometheus metrics, worked out when scraped, so that the dataflow pays nothing for them."""

from collections.abc import Iterator
from typing import Any, get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from driftband.schemas.notices import Alert

METRICS = {
    "records_total": "Records read, by `side`.",
    "records_settled_total": "Records by `side` and `fate`: matched, duplicate, expired or rejected.",
    "unreadable_total": "Messages rejected before they became a prediction or a label.",
    "waiting_records": "Records that wait for their partner, by `side`.",
    "outcomes_total": "Intervals past warm-up that met their label, by `level`.",
    "covered_total": "Those of them that covered it, by `level`.",
    "streams": "Streams in memory.",
    "streams_evicted_total": "Streams evicted, as idle or over the limit.",
    "alerts_fired_total": "Alerts fired, by `kind` and `severity`.",
    "open_alerts": "Alerts now firing, by `kind` and `severity`. A page replaces its warning.",
    "lag_messages": "Input messages not yet read.",
    "snapshots_total": "Snapshots taken.",
    "snapshot_seconds_total": "Time spent on snapshots.",
    "snapshot_bytes_total": "Bytes of snapshots, before compression.",
    "deliveries_total": "Posts to Alertmanager or a webhook, by `result`: sent, failed.",
    "ready": "1 while the dataflow turns and waits for nothing.",
    "cpu_seconds_total": "CPU time of the process.",
    "stream_outcomes": "Labels judged so far for each `stream` of `http.stream_metrics`.",
    "stream_covered": "Those of them that were covered.",
    "stream_mean_width": "That stream's mean interval width.",
}
_KINDS, _SEVERITIES = (get_args(Alert.model_fields[name].annotation) for name in ("kind", "severity"))


def exposition(pipeline: str, processes: list[dict[str, Any]]) -> bytes:
    return generate_latest(_Collector(pipeline, processes))


class _Collector:
    def __init__(self, pipeline: str, processes: list[dict[str, Any]]) -> None:
        self._pipeline, self._processes = pipeline, processes

    def collect(self) -> list[Metric]:
        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(f"driftband_{name}", meaning)
            for name, meaning in METRICS.items()
        }
        for vitals in self._processes:
            shared = {"pipeline": self._pipeline, "process": str(vitals["process"])}
            for name, labels, value in _samples(vitals):
                families[name].add_sample(f"driftband_{name}", shared | labels, value)
        return [family for family in families.values() if family.samples]


def _samples(vitals: dict[str, Any]) -> Iterator[tuple[str, dict[str, str], float]]:
    totals = vitals["totals"]
    since_start = {name: count - vitals["totals_at_start"][name] for name, count in totals.items()}
    for side in ("predictions", "labels"):
        yield "records_total", {"side": side}, since_start[side]
        yield "waiting_records", {"side": side}, totals[f"{side}_waiting"]
        for fate in ("matched", "duplicate", "expired", "rejected"):
            yield "records_settled_total", {"side": side, "fate": fate}, since_start[f"{side}_{fate}"]
    yield "streams", {}, totals["streams"]
    yield "streams_evicted_total", {}, since_start["streams_evicted"]
    yield "unreadable_total", {}, since_start["unreadable"]
    if vitals["lag"] is not None:
        yield "lag_messages", {}, vitals["lag"]
    for level, outcomes, covered in vitals["outcomes"]:
        yield "outcomes_total", {"level": str(level)}, outcomes
        yield "covered_total", {"level": str(level)}, covered
    # Zeros too: a series that first appears at 1 shows no increase.
    for name, key in (("alerts_fired_total", "fired"), ("open_alerts", "open_alerts")):
        counts = {(kind, severity): count for kind, severity, count in vitals[key]}
        for kind in _KINDS:
            for severity in _SEVERITIES:
                yield name, {"kind": kind, "severity": severity}, counts.get((kind, severity), 0)
    for result in ("sent", "failed"):
        yield "deliveries_total", {"result": result}, vitals["deliveries"].get(result, 0)
    for name in ("snapshots", "snapshot_seconds", "snapshot_bytes", "cpu_seconds"):
        yield f"{name}_total", {}, vitals[name]
    yield "ready", {}, vitals["turning"] and not vitals["waiting_for"]
    for row in vitals["streams"]:
        for name, column in (("outcomes", "judged"), ("covered", "covered"), ("mean_width", "mean_width")):
            if row[column] is not None:
                yield f"stream_{name}", {"stream": row["stream"]}, row[column]
