"""The whole pipeline, as any one of its processes pieces it together."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from driftband.observe.live.peers import Peers, Unreachable
from driftband.observe.live.process import Process
from driftband.observe.live.vitals import condition
from driftband.observe.ranking import worst_first

# A probe must get its answer even when a peer hangs.
_TIMEOUT_SECONDS = {"vitals": 3, "news": 5, "latest": 20, "stream": 20, "streams": 20}


class Pipeline:
    def __init__(self, name: str, own: Process, peers: Peers) -> None:
        self.name, self.own, self.peers = name, own, peers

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

    def overview(self, limit: int, find: str) -> dict[str, Any]:
        vitals, _ = self.gather(self.peers.everyone, "vitals")
        tables, missing = self.gather(self.peers.everyone, "streams", limit=limit, find=find)
        books: Counter[str] = Counter()
        open_alerts: Counter[tuple[str, str]] = Counter()
        for process in vitals:
            books.update(process["books"])
            open_alerts.update({(kind, severity): n for kind, severity, n in process["open_alerts"]})
        levels: dict[float, Counter[str]] = {}
        for part in (part for table in tables for part in table["levels"]):
            levels.setdefault(part["level"], Counter()).update(judged=part["judged"], covered=part["covered"])
        lags = [process["lag"] for process in vitals if process["lag"] is not None]
        return {
            "name": self.name,
            "condition": condition(vitals),
            "missing": missing,
            "lag": sum(lags) if lags else None,
            "books": dict(books),
            "levels": [{"level": level, **levels[level]} for level in sorted(levels)],
            "open_alerts": [(*key, count) for key, count in open_alerts.items()],
            "silences": vitals[0]["silences"],
            "stream_count": sum(table["stream_count"] for table in tables),
            "streams": worst_first([row for table in tables for row in table["streams"]])[:limit],
        }

    def stream(self, name: str) -> dict[str, Any]:
        answers, missing = self.gather(self.peers.everyone, "stream", name=name)
        merged = {key: [item for answer in answers for item in answer[key]] for key in ("series", "alerts")}
        return merged | {"missing": missing}

    def condition(self) -> str:
        """The processes move in step, so one that waits for Kafka explains why the others stand still."""
        vitals, missing = self.gather(self.peers.everyone, "vitals")
        found = condition(vitals)
        return missing[0] if missing and found == "running" else found
