import random

import pytest

from tests.join.records import Plain, label, prediction

AHEAD = 20


@pytest.mark.parametrize("shuffled_sides", [False, True])
@pytest.mark.parametrize(
    ("join", "before", "after"),
    [
        ({"by": "time"}, 0, 0),
        ({"by": "time", "tolerance": "3ms"}, 3, 3),
        ({"by": "next"}, 0, 10**9),
        ({"by": "next", "tolerance": "2ms"}, 0, 2),
    ],
)
def test_each_prediction_gets_the_first_label_in_its_window(join, before, after, shuffled_sides):
    rng = random.Random(1)
    predictions, labels = (
        [make(None, ms, float(n)) for n, ms in enumerate(sorted(rng.randrange(1_500) for _ in range(500)))]
        for make in (prediction, label)
    )
    if shuffled_sides:  # each side in order, but one far ahead of the other
        records = [*labels[:300], *predictions, *labels[300:]]
    else:
        records = sorted(labels + predictions, key=lambda record: record["ms"])
    run = Plain(join=join | {"ahead": f"{AHEAD}ms"}).feed(records, size=64)

    expected = {}
    for made in predictions:
        fitting = [known for known in labels if -before <= known["ms"] - made["ms"] - AHEAD <= after]
        if fitting:
            expected[made["value"]] = fitting[0]["value"]
    value_of = {e["id"]: e["value"] for e in run.intervals}
    assert len(value_of) == len(predictions)
    assert {value_of[e["id"]]: e["label"] for e in run.outcomes} == expected
    assert len(run.outcomes) == len(expected) > 100


def test_a_prediction_older_than_the_remembered_labels_is_not_given_a_wrong_one():
    run = Plain(join={"by": "next", "remember": 80}).feed([label(None, ms, float(ms)) for ms in range(100)])
    run.feed([prediction(None, 5)])
    assert not run.outcomes
    assert "join.remember" in run.rejects[0].reason


def test_one_far_future_label_does_not_settle_later_predictions():
    records = [label(None, 10**12, -1.0)]
    for ms in range(1, 50):
        records += [label(None, ms, float(ms)), prediction(None, ms)]
    run = Plain(join={"by": "next", "ahead": "1ms"}).feed(records)
    assert [e["label"] for e in run.outcomes] == [float(ms) for ms in range(2, 50)]
