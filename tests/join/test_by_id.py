import random
from collections import Counter

import pytest

from tests.join.records import START_MS, Plain, by_series, label, prediction


def messy_traffic(seed, size=1_500):
    """Late and early labels, repeats, missing sides, several models, and ids taken from colliding times."""
    rng, records = random.Random(seed), []
    for step in range(size):
        id = None if rng.random() < 0.3 else step // 12 + rng.randrange(8)
        stream, ms = f"s{rng.randrange(3)}", step // 25 if id is None else id
        if rng.random() < 0.6:
            variant = rng.choice([{}, {"model": "a"}, {"model": "a", "horizon": 2}])
            records.append(prediction(id, ms, rng.random(), stream, **variant))
        else:
            records.append(label(id, ms, rng.gauss(0, 1), stream))
    return records


def naive_join(records):
    issued, pairs, labels, waiting, seen = [], [], {}, {}, Counter()
    for record in records:
        stream, id = record["stream"], str(START_MS + record["ms"] if record["id"] is None else record["id"])
        variant = "label" if record["is_label"] else (record.get("model"), record.get("horizon"))
        seen[stream, id, variant] += 1
        if (count := seen[stream, id, variant]) > 1:
            if record["id"] is not None:
                continue
            id = f"{id}#{count}"
        if record["is_label"]:
            labels[stream, id] = record["value"]
        else:
            issued.append(record | {"id": id})
            waiting.setdefault((stream, id), []).append(issued[-1])
        if (stream, id) in labels:
            pairs += [p | {"label": labels[stream, id]} for p in waiting.pop((stream, id), [])]
    return issued, pairs


def fields(events, *names):
    return {key: [[e[name] for name in names] for e in found] for key, found in by_series(events).items()}


@pytest.mark.parametrize("seed", range(6))
def test_the_kernel_equals_its_naive_twin(seed):
    records = messy_traffic(seed)
    issued, pairs = naive_join(records)
    run = Plain().feed(records, size=97)
    assert fields(run.intervals, "id", "value") == fields(issued, "id", "value")
    assert fields(run.outcomes, "id", "label") == fields(pairs, "id", "label")
    assert run.totals.predictions_waiting == len(issued) - len(pairs)
    assert run.totals.predictions + run.totals.labels == len(records)
    assert run.totals.predictions_duplicate == sum(not r["is_label"] for r in records) - len(issued)


@pytest.mark.parametrize(
    "join",
    [{}, {"max_waiting": 40, "remember": 200}, {"timeout": "2ms"}, {"by": "next", "ahead": "2ms", "remember": 400}],
)
def test_batch_sizes_and_restarts_change_nothing(join):
    records = messy_traffic(7, size=600)
    whole, single = Plain(join=join).feed(records), Plain(join=join).feed(records, size=1)
    restarted = Plain(join=join)
    for start in range(0, 600, 50):
        restarted.feed(records[start : start + 50]).store()
        if start % 200 == 100:
            restarted.restart()
    for other in (single, restarted):
        assert by_series(other.intervals) == by_series(whole.intervals)
        assert by_series(other.outcomes) == by_series(whole.outcomes)
        assert other.totals == whole.totals


def test_a_label_is_judged_against_the_published_interval():
    run = Plain().feed(messy_traffic(3))
    published = {(e["stream"], e["id"], e.get("model"), e.get("horizon")): e for e in run.intervals}
    assert len(published) == len(run.intervals)
    for outcome in run.outcomes:
        interval = published[outcome["stream"], outcome["id"], outcome.get("model"), outcome.get("horizon")]
        assert (outcome["lower"], outcome["upper"]) == (interval["lower"], interval["upper"])
        assert outcome["covered"] == (interval["lower"] <= outcome["label"] <= interval["upper"])


def test_a_label_that_comes_first_is_learnt_only_after_its_interval():
    run = Plain().feed([label(1, 0, 50.0), prediction(0, 1), prediction(1, 2), prediction(2, 3)])
    assert [e["upper"] > 0 for e in run.intervals] == [False, False, True]


def test_a_corrected_label_is_a_duplicate():
    run = Plain().feed([prediction(1, 0), label(1, 1, 5.0), label(1, 2, 6.0)])
    assert [e["label"] for e in run.outcomes] == [5.0]
    assert run.totals.labels_duplicate == 1


def test_readings_whose_times_are_cut_to_seconds_all_count():
    records = [make(None, n // 10 * 1000, float(n)) for make in (prediction, label) for n in range(100)]
    run = Plain().feed(records)
    assert [e["label"] for e in run.outcomes] == [float(n) for n in range(100)]
    assert len({e["id"] for e in run.intervals}) == 100


@pytest.mark.parametrize("first", [True, False])
def test_a_label_of_the_wrong_type_harms_only_itself(first):
    bad = label(1, 0, float("nan"), classes="broken")
    records = [bad, prediction(1, 1)] if first else [prediction(1, 0), bad]
    run = Plain().feed([*records, label(1, 2, 3.0)])
    assert [e["label"] for e in run.outcomes] == [3.0]
    assert run.totals.labels_rejected == 1
    assert ["not" in reject.reason and "number" in reject.reason for reject in run.rejects] == [True]


def test_class_labels_and_carried_fields_survive_a_restart():
    probs = {"cat": 0.7, "dog": 0.3}
    early = label(1, 0, float("nan"), classes="dog")
    run = Plain().feed([early, prediction(2, 0, float("nan"), probs=probs, carried={"site": "x"})]).restart()
    run.feed([prediction(1, 1, float("nan"), probs=probs), label(2, 2, float("nan"), classes="cat")])
    assert [(e["id"], e["label"]) for e in run.outcomes] == [("1", "dog"), ("2", "cat")]
    assert "'site': 'x'" in str(run.outcomes[1])


def test_the_number_of_workers_changes_nothing_and_may_change():
    records = [record | {"stream": f"{record['stream']}-{n % 7}"} for n, record in enumerate(messy_traffic(5, 3_000))]
    one, several = Plain().feed(records), Plain(workers=3)
    for start, workers in zip(range(0, 3_000, 600), (1, 12, 2, 5, 3), strict=True):
        several.feed(records[start : start + 600]).restart(workers)
    assert by_series(several.intervals) == by_series(one.intervals)
    assert by_series(several.outcomes) == by_series(one.outcomes)
    assert several.totals == one.totals


@pytest.mark.parametrize("period", [1, 7])
@pytest.mark.parametrize("label_first", [False, True])
@pytest.mark.parametrize("label_ms", [0, 5, 10])
def test_a_device_that_uses_its_ids_again_is_joined_anew_and_true_repeats_are_not(period, label_first, label_ms):
    records = []
    for n in range(40):
        made = [prediction(n % period, 10 * n, n, model=model) for model in "ab"]
        truth = [label(n % period, 10 * n + label_ms, n)]
        records += (truth + made if label_first else made + truth) * 2
    run = Plain().feed(records)
    assert sorted((e["value"], e["label"]) for e in run.outcomes) == sorted([(n, n) for n in range(40)] * 2)
    assert (run.totals.predictions_duplicate, run.totals.labels_duplicate, run.totals.labels_matched) == (80, 40, 40)


def test_a_reused_id_replaces_a_prediction_that_still_waits_and_says_so():
    run = Plain().feed([prediction(1, 0, 1.0), prediction(1, 10, 2.0), prediction(1, 0, 1.0), label(1, 11)])
    assert [e["value"] for e in run.intervals] == [1.0, 2.0]
    assert [e["value"] for e in run.outcomes] == [2.0]
    assert ["used again" in reject.reason for reject in run.rejects] == [True]


@pytest.mark.parametrize("join", [{}, {"by": "next"}])
@pytest.mark.parametrize(
    ("first", "same", "new"),
    [
        ({"target": 50}, {"target": 50, "value": 9.0}, {"target": 70}),
        ({"ts_from_kafka": True}, {"ts_from_kafka": True}, {"ts_from_kafka": True, "value": 9.0}),
    ],
)
def test_a_later_time_alone_makes_no_new_record_of_one_with_a_target_or_kafkas_time(join, first, same, new):
    run = Plain(join=join).feed([prediction(1, 0, **first), prediction(1, 10, **same), prediction(1, 20, **new)])
    assert [e["ts"] - START_MS for e in run.intervals] == [0, 20]
