"""A label finds its class however a tool spelt it, and one that finds none is told."""

import pytest

from driftband import Calibrator
from driftband.formats.decoding import Decoder
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Events
from driftband.schemas.settings import Settings


def judged(probs, label):
    """Whether the set of all classes, as in warm-up, covers the label; and the rejects."""
    sides = {"predictions": {"probs": probs}, "labels": {"value": label}}
    events = [
        Decoder(Settings(), [side]).from_objects([fields | {"stream": "a", "ts": 1}])[0]
        for side, fields in sides.items()
    ]
    results = StreamProcessor(Settings()).process(Events.concat(events))
    return bool(results.outcomes[0].covered[0]), results.rejects


@pytest.mark.parametrize("label", [True, "True", "TRUE", 1, "1", "1.0", ["true"]])
@pytest.mark.parametrize("name", ["true", "True", "1", "1.0"])
def test_spellings_of_one_class(name, label):
    assert judged({name: 0.75, "other": 0.25}, label) == (True, [])
    calibrator = Calibrator()
    calibrator.predict(probs={name: 0.75, "other": 0.25})
    assert calibrator.update(label)


@pytest.mark.parametrize("label", [True, "Cat", 2])
def test_a_label_that_is_no_class_is_a_miss_and_is_told(label):
    covered, (reject,) = judged({"cat": 0.75, "dog": 0.25}, label)
    assert not covered and "none of the classes" in reject.reason
    assert str(label).lower() in reject.record.lower()


def test_a_label_outside_the_likeliest_few_is_just_a_miss():
    assert judged({"cat": 0.5, "dog": 0.25}, "fox") == (False, [])
