"""The output folder of `replay` and `demo`: every event, the summary and the report."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from driftband.dataflows.summary import Summary
from driftband.formats.encoding import json_lines
from driftband.formats.layout import OUTPUTS
from driftband.observe.report import Report
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Results
from driftband.schemas.notices import Reject

FILES = [*(f"{role}.jsonl" for role in OUTPUTS), "summary.json", "report.html"]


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

    def write(self, results: Results) -> None:
        self.summary.observe(results)
        self._report.observe(results)
        self._files["intervals"].writelines(map(json_lines, results.intervals))
        self._files["outcomes"].writelines(map(json_lines, results.outcomes))
        self._files["alerts"].write(json_lines(results.alerts))
        self._files["rejects"].write(json_lines(results.rejects))

    def write_unreadable(self, rejects: list[Reject]) -> None:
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
