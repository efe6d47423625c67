import pickle
import re

import numpy as np
import pytest

from driftband.errors import UserError
from driftband.operators.calibration import Calibrator
from driftband.schemas.batches import STATUS_NAMES, Status
from driftband.schemas.settings.calibration import Rule
from tests.brokers import ROOT
from tests.calibration.driving import drive, noise, predictions
from tests.calibration.test_bank import classified

COP = {"name": "cop"}


@pytest.mark.parametrize("method", [{}, COP], ids=["default", "cop"])
@pytest.mark.parametrize("extra", [(), ("scale",), ("lower", "upper")])
@pytest.mark.parametrize("level", [0.9, [0.8, 0.95]])
def test_arrays_single_values_and_the_bank_agree(method, extra, level):
    values = noise(600, 1)
    labels = values + noise(600)
    columns = {name: {"scale": np.exp(values), "lower": values - 1, "upper": values + 2}[name] for name in extra}
    issued, judged = drive(Rule(level=level, method=method), labels, 4, predictions(values, **columns))

    bands = Calibrator(level=level, method=method).run(values, labels, 4, **columns)
    assert bands.upper.ndim == 1 + isinstance(level, list)
    for name, column in bands._asdict().items():
        np.testing.assert_array_equal(column.ravel(), getattr(issued, name).ravel())

    calibrator, intervals, covered = Calibrator(level=level, method=method, delay=4), [], []
    for now, value in enumerate(values):
        if now >= 4:
            covered.append(calibrator.update(labels[now - 4]))
        answer = calibrator.predict(value, **{name: column[now] for name, column in columns.items()})
        intervals += answer if isinstance(level, list) else [answer]
    assert [each[:2] for each in intervals] == list(zip(issued.lower.flat, issued.upper.flat, strict=True))
    np.testing.assert_array_equal(np.ravel(covered), judged.covered[:-4].ravel())


@pytest.mark.parametrize("loss", ["miss", "false-negative-rate", "false-discovery-rate"])
def test_class_sets_agree_with_the_bank(loss):
    events, labels = classified(400)
    issued, judged = drive(Rule(method=COP, risk={"loss": loss}), labels, events=events)
    calibrator = Calibrator(method="cop", risk={"loss": loss})
    for row, (probs, label) in enumerate(zip(events.probs, labels, strict=True)):
        answer = calibrator.predict(probs={int(name): p for name, p in probs.items()})
        calibrator = pickle.loads(pickle.dumps(calibrator)) if row == 200 else calibrator
        assert answer == (issued.classes[row, 0], STATUS_NAMES[issued.status[row, 0]])
        assert calibrator.update(int(label)) == judged.covered[row, 0]
    assert calibrator.coverage() == judged.covered[judged.status != Status.WARMUP].mean()


def test_class_sets_by_level_with_one_added_while_a_prediction_waited():
    probs, calibrator = {"a": 0.7, "b": 0.2, "c": 0.1}, Calibrator(method="cop", level=[0.5, 0.95])
    for label in "aaab" * 100:
        calibrator.predict(probs=probs)
        calibrator.update(label)
    narrow, wide = calibrator.predict(probs=probs)
    assert "b" not in narrow.classes and wide.classes[:2] == ["a", "b"]
    restored = Calibrator(method="cop", level=[0.5, 0.95, 0.99], snapshot=calibrator.snapshot())
    assert restored.update("b") == [False, True, None]


def test_a_late_label_is_judged_by_its_own_interval():
    calibrator = Calibrator(method="cop")
    calibrator.run(np.zeros(500), noise(500))
    early = calibrator.predict(0.0, id="early")
    calibrator.run(np.zeros(500), 100 * noise(500))
    assert early.upper < 10 < calibrator.predict(0, id=0).upper
    assert calibrator.update(10, id=0) and not calibrator.update(10, id="early")


def test_a_missing_label_teaches_nothing():
    labels, known = noise(900), noise(900, 1) > 0
    gaps = Calibrator(method="cop").run(np.zeros(900), np.where(known, labels, np.nan))
    np.testing.assert_array_equal(gaps.upper[known], Calibrator(method="cop").run(0, labels[known]).upper)


def test_a_snapshot_keeps_what_waits_and_is_a_copy():
    original = Calibrator(method="cop")
    original.run(np.zeros(300), noise(300))
    original.predict(1.0, id="a")
    original.predict(2.0)
    snapshot = original.snapshot()

    def go_on(calibrator):
        return (calibrator.predict(0.0), calibrator.update(9.0, "a"), calibrator.update(2.0), calibrator.predict(0.0))

    assert go_on(original) == go_on(Calibrator(method="cop", snapshot=snapshot))
    assert Calibrator(method="cop", level=[0.9, 0.99], snapshot=snapshot).update(1.0, "a") == [True, None]
    with pytest.raises(UserError, match="score"):
        Calibrator(method="cop", score="band", snapshot=snapshot)


def test_only_so_many_predictions_wait():
    calibrator = Calibrator(method="cop", max_waiting=10)
    for number in range(1000):
        calibrator.predict(0.0, id=number)
        calibrator.predict(0.0)
    assert len(calibrator.snapshot()["store"]["tickets"]["facts"]) < 50
    assert calibrator.update(0.0, id=990)
    with pytest.raises(UserError, match="id 989"):
        calibrator.update(0.0, id=989)
    assert [calibrator.update(0.0) for _ in range(991)] == [None] * 990 + [True]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (lambda c: c.predict(float("nan")), "`value` must be one finite number"),
        (lambda c: c.predict(10**400), "`value` must be one finite number"),
        (lambda c: c.predict("1"), "`value` must be one finite number"),
        (lambda c: c.predict(), "numeric `value`"),
        (lambda c: c.predict(1.0, scale=0), "above zero"),
        (lambda c: c.predict(1.0, id="a"), "already waiting"),
        (lambda c: c.update(float("inf"), id="a"), "`label` must be one finite number"),
        (lambda c: c.update(1.0), "without an id"),
        (lambda c: c.run([1, 2], [1]), "shape"),
        (lambda c: c.run([1, np.nan], [1, 1]), "finite"),
        (lambda c: c.run([1], [np.inf]), "finite or NaN"),
        (lambda c: c.run([1], [1], delay=0), "at least 1"),
        (lambda c: Calibrator(levels=[0.9]), "unknown setting levels"),
        (lambda c: Calibrator(level=90), "level"),
        (lambda c: Calibrator().predict(probs={"a": 2}), "between 0 and 1"),
        (lambda c: Calibrator().predict(probs={"a": np.nan}), "between 0 and 1"),
        (lambda c: Calibrator().predict(probs={"a": [0.5]}), "must be numeric"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, told):
    calibrator = Calibrator(method="cop")
    calibrator.predict(0.0, id="a")
    before = calibrator.snapshot()
    with pytest.raises(UserError, match=told):
        call(calibrator)
    np.testing.assert_equal(calibrator.snapshot(), before)


def test_the_examples_in_the_manual_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
