import json
import tomllib

import numpy as np
import polars as pl
import pytest

from driftband.cli import main
from driftband.cli.tune.candidates import stepped
from driftband.cli.tune.scoring import Median
from driftband.cli.tune.trials import tune
from driftband.formats.files import read_table
from driftband.schemas.settings import parse_settings
from driftband.schemas.settings.calibration import METHOD_OPTIONS, MethodSettings

ROWS = 2_000


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=ROWS)


def table(path, labels, **columns):
    pl.DataFrame({"prediction": 0.0, "label": labels, **columns}).write_csv(path / "table.csv")
    return path / "table.csv"


def trials(path, names, steps=(), **keys):
    settings = parse_settings(keys)
    return tune([read_table(path, settings, 1)], settings, names, steps).trials


def test_the_printed_settings_give_the_printed_figures_in_replay(tmp_path, capsys):
    path = table(tmp_path, noise())
    assert main(["tune", str(path), "--method", "cop", "--method", "aci", "--delay", "3"]) == 0
    (tmp_path / "best.toml").write_text(printed := capsys.readouterr().out)
    assert printed.count("\n# cop ") == printed.count("\n# aci ") == 5
    flags = ["--config", str(tmp_path / "best.toml"), "--delay", "3", "--out", str(tmp_path)]
    assert main(["replay", str(path), *flags]) == 0

    top = printed.splitlines()[4].replace("*", "").split()
    assert top[1] == tomllib.loads(printed)["method"]["name"]
    held_out = int(printed.split("the other ")[1].split()[0].replace(",", ""))
    assert abs(held_out - ROWS / 2) <= 3
    rest = pl.read_ndjson(tmp_path / "outcomes.jsonl", infer_schema_length=None).tail(held_out)
    lower, upper, label = (rest[name].to_numpy() for name in ("lower", "upper", "label"))
    score = upper - lower + 20 * (np.maximum(lower - label, 0) + np.maximum(label - upper, 0))
    figures = [f"{figure:.4g}" for figure in (np.mean(upper - lower), np.median(upper - lower), score.mean())]
    assert top[-4:] == [f"{rest['covered'].mean():.1%}", *figures]


def test_the_rest_of_the_file_has_no_say(tmp_path):
    def ranking(labels):
        return [trial.method for trial in trials(table(tmp_path, labels), ["aci", "cop"])]

    assert ranking(noise()) == ranking(noise() * np.repeat([1, 1_000], ROWS // 2))


def test_steps_follow_the_units_of_the_data(tmp_path):
    small, large = (trials(table(tmp_path, noise() * unit), ["aci"]) for unit in (1e-6, 1e6))
    assert [t.rest[0].score * 1e12 for t in small] == pytest.approx([t.rest[0].score for t in large])


def test_a_narrow_band_that_does_not_cover_ranks_last(tmp_path):
    ranked = trials(table(tmp_path, noise()), ["aci"], [1e-9, 0.1], method={"warmup": 0})
    assert (ranked[-1].method["step"], ranked[-1].first[0].covers) == (1e-9, False)
    assert ranked[0].first[0].covers


@pytest.mark.parametrize("keys", [{"sides": "upper"}, {"score": "scaled"}, {"score": "band"}, {"level": [0.8, 0.95]}])
def test_other_scores_and_levels(tmp_path, keys):
    best = trials(table(tmp_path, noise() * 50, scale=50.0, lower=-9.0, upper=9.0), ["cop"], **keys)[0]
    assert len(best.rest) == np.size(keys.get("level", 0.9))
    for figures in best.rest:
        assert figures.coverage == pytest.approx(figures.level, abs=0.03)
        assert 50 < figures.score < 300


def test_class_sets(tmp_path):
    random = np.random.default_rng(0)
    shares = random.dirichlet([0.5] * 4, ROWS)
    labels = ["abcd"[random.choice(4, p=row)] for row in shares]
    probs = [json.dumps(dict(zip("abcd", row, strict=True))) for row in shares.tolist()]
    rest = trials(table(tmp_path, labels, probs=probs, prediction=None), ["aci"])[0].rest[0]
    assert rest.coverage == pytest.approx(0.9, abs=0.03)
    assert 1.5 < rest.mean_width < 3


@pytest.mark.parametrize("given", [{}, {"name": "cop", "step": 1, "schedule": "constant", "window": 50}])
def test_every_method_that_takes_a_step_has_valid_steps_to_try(given):
    tables = list(stepped(list(METHOD_OPTIONS), (), MethodSettings(**given), 2.0))
    assert {MethodSettings(**t).name for t in tables} == {n for n, o in METHOD_OPTIONS.items() if "step" in o}


def test_the_median_of_many_is_close():
    median = Median()
    for start in range(0, 1_000_000, 50_000):
        median.add(np.arange(start, start + 50_000.0))
    assert median.value() == pytest.approx(500_000, rel=0.01)


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [(6, [], "too few labels"), (99, ["--method", "copp"], "method.name"), (99, ["--first", "1"], "--first")],
)
def test_mistakes_are_told(tmp_path, capsys, rows, flags, message):
    assert main(["tune", str(table(tmp_path, noise()[:rows])), "--method", "cop", *flags]) == 2
    assert message in capsys.readouterr().err
