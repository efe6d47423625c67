"""`replay` destroys neither its input nor, when it is interrupted, its last results."""

import gc

import pytest

from driftband.cli import main
from driftband.observe.report import Report

TABLE = "prediction,label\n1,2\n3,4\n"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def out(write, tmp_path):
    assert main(["replay", str(write(TABLE)), "--out", str(tmp_path / "out")]) == 0
    return tmp_path / "out"


def test_an_input_is_never_replaced(out, tmp_path, capsys):
    before, table = contents(out), str(tmp_path / "table.csv")
    (link := tmp_path / "link.jsonl").symlink_to(out / "outcomes.jsonl")
    for words in ([str(out / "outcomes.jsonl")], [str(link)], [table, "--save-state", table]):
        assert (
            main(
                [
                    "replay",
                    *words,
                    "--set",
                    "predictions.value=" + ("prediction" if table in words else "value"),
                    "--out",
                    str(out),
                ]
            )
            == 2
        )
        assert "would replace it" in capsys.readouterr().err
    assert (contents(out), (tmp_path / "table.csv").read_text()) == (before, TABLE)


@pytest.mark.parametrize("moment", ["observe", "write"])
def test_an_interrupted_replay_leaves_the_old_results_whole(out, write, monkeypatch, moment):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = contents(out)
    monkeypatch.setattr(Report, moment, interrupt)
    assert main(["replay", str(write(TABLE + "5,6\n")), "--out", str(out)]) == 130
    gc.collect()  # as the end of the process would
    assert contents(out) == before
