"""The whole pipeline, as any one of its processes pieces it together."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from typing import Any

from driftband.observe.causes import merged
from driftband.observe.figures import breakdown, by_level
from driftband.observe.live.peers import Peers, Unreachable
from driftband.observe.live.process import Process
from driftband.observe.live.vitals import condition
from driftband.observe.ranking import WORST_FIRST, in_order
from driftband.operators.processor.inspector import EXAMPLES
from driftband.schemas.settings import Settings

# A probe must get its answer even when a peer hangs.
_TIMEOUT_SECONDS = {"vitals": 3, "news": 5, "latest": 20, "stream": 20, "streams": 20}
_LONGEST_BREAKDOWN = 2_000


class Pipeline:
    def __init__(self, settings: Settings, own: Process, peers: Peers) -> None:
        self.name, self.own, self.peers = settings.name, own, peers
        self._topics = {topic: list(sides) for topic, sides in settings.input_sides().items()}

    def ask(self, process: int, question: str, **query: Any) -> Any:
        if process == self.peers.process:
            return getattr(self.own, question)(**query)
        return self.peers.address(process).ask(f"/process/{question}", _TIMEOUT_SECONDS[question], **query)

    def gather(self, processes: list[int], question: str, **query: Any) -> tuple[list[Any], list[str]]:
        """The answers, and a sentence on each process that gave none."""
        with ThreadPoolExecutor(len(processes)) as pool:
            asked = {process: pool.submit(self.ask, process, question, **query) for process in processes}
        answers, missing = [], []
        for process, future in asked.items():
            try:
                answers.append(future.result())
            except Unreachable as error:
                missing.append(f"process {process} is missing: {error}")
        return answers, missing

    def overview(self, limit: int, find: str, sort: str = WORST_FIRST, offset: int = 0) -> dict[str, Any]:
        vitals, tables, missing = self._survey("streams", limit=offset + limit, find=find, sort=sort)
        totals: Counter[str] = Counter()
        open_alerts: Counter[tuple[str, str]] = Counter()
        for process in vitals:
            totals.update(process["totals"])
            open_alerts.update({(kind, severity): n for kind, severity, n in process["open_alerts"]})
        lags = [process["lag"] for process in vitals if process["lag"] is not None]
        tallies, samples = _joined(tables, "tallies"), [table["unmatched"] for table in tables]
        silences, rows = vitals[0]["silences"], in_order(_joined(tables, "streams"), sort)[offset : offset + limit]
        return {
            "name": self.name,
            "topics": self._topics,
            "condition": condition(vitals),
            "still_seconds": max((process["still_seconds"] or 0 for process in vitals), default=0),
            "missing": missing,
            "lag": sum(lags) if lags else None,
            "books": dict(totals),
            "levels": by_level(tallies),
            "breakdown": breakdown(tallies)[:_LONGEST_BREAKDOWN],
            "reject_causes": merged(_joined(tables, "reject_causes")),
            "unmatched": {side: _joined(samples, side)[:EXAMPLES] for side in ("predictions", "labels")},
            "open_alerts": [(*key, count) for key, count in open_alerts.items()],
            "silences": silences,
            "stream_count": sum(table["stream_count"] for table in tables),
            "streams": [row | {"silenced": _is_silenced(row["stream"], silences)} for row in rows],
        }

    def stream(self, name: str, **query: str) -> dict[str, Any]:
        vitals, answers, missing = self._survey("stream", name=name, **query)
        found = next(filter(None, answers), None)
        status = {"known": bool(found), "silenced": _is_silenced(name, vitals[0]["silences"]), "missing": missing}
        return (found or {"series": [], "alerts": [], "unmatched": None}) | status

    def _survey(self, question: str, **query: Any) -> tuple[list[Any], list[Any], list[str]]:
        """Vitals, answers and who is missing. A process that hangs is not waited for twice."""
        vitals, silent = self.gather(self.peers.everyone, "vitals")
        answers, missing = self.gather([process["process"] for process in vitals], question, **query)
        return vitals, answers, silent + missing

    def condition(self) -> str:
        """The processes move in step, so one that waits for Kafka explains why the others stand still."""
        vitals, missing = self.gather(self.peers.everyone, "vitals")
        found = condition(vitals)
        return missing[0] if missing and found == "running" else found


def _is_silenced(stream: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(stream, pattern) for pattern in patterns)


def _joined(answers: list[dict[str, Any]], key: str) -> list[Any]:
    return [item for answer in answers for item in answer.get(key, ())]
