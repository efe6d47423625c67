"""The output folder of `replay` and `demo`: every event, the summary and the report."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import orjson

from driftband.dataflows.summary import Summary
from driftband.formats.encoding.rows import json_lines
from driftband.formats.layout import OUTPUTS
from driftband.observe.report import Report
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Results
from driftband.schemas.notices import Reject

FILES = [*(f"{role}.jsonl" for role in OUTPUTS), "summary.json", "report.html"]


class Recorded(NamedTuple):
    results: Results
    lines: dict[str, list[Any]]  # by role


def recorded(results: Results) -> Recorded:
    """The costly part of writing, which any thread may do."""
    batches: dict[str, Sequence[Any]] = {"intervals": results.intervals, "outcomes": results.outcomes}
    batches |= {"alerts": [results.alerts], "rejects": [results.rejects]}
    return Recorded(results, {role: list(map(json_lines, found)) for role, found in batches.items()})


class Recording:
    """Writes to a folder inside the one given, so that the last results stay whole until there are new ones."""

    def __init__(self, folder: Path, inputs: Sequence[str]) -> None:
        self.summary, self._report, self._folder = Summary(), Report(inputs), folder
        folder.mkdir(parents=True, exist_ok=True)
        self._unfinished = TemporaryDirectory(prefix=".unfinished-", dir=folder)  # removed at exit, if not before
        self._draft = Path(self._unfinished.name)
        with ExitStack() as stack:
            self._files = {role: stack.enter_context((self._draft / f"{role}.jsonl").open("wb")) for role in OUTPUTS}
            self._stack = stack.pop_all()

    def write(self, item: Recorded) -> None:
        self.summary.observe(item.results)
        self._report.observe(item.results)
        for role, lines in item.lines.items():
            self._files[role].writelines(lines)

    def reject_unreadable(self, rejects: list[Reject]) -> None:
        self.summary.count_unreadable(rejects)
        self._files["rejects"].write(json_lines(rejects))

    def finish(self, processor: StreamProcessor) -> None:
        self._stack.close()
        summary = self.summary.as_dict()
        (self._draft / "summary.json").write_bytes(orjson.dumps(summary, option=orjson.OPT_INDENT_2))
        self._report.write(self._draft / "report.html", processor.stream_stats(), processor.inspector, summary)
        try:
            self._move_into_place()
        finally:  # Ctrl-C must not leave some of each
            self._move_into_place()
            self._unfinished.cleanup()

    def _move_into_place(self) -> None:
        for file in list(self._draft.iterdir()):
            file.replace(self._folder / file.name)
