"""The methods on the public evaluation data."""

import pytest

from bench import methods as measured


@pytest.mark.parametrize("name", ["elec2", "outdoorStream"])
def test_class_sets_cover(public_data, name):
    features, labels = measured.classification_sets(public_data / "classification")[name]
    probabilities = list(measured.online_softmax(features, labels))
    for method in ("auto", "cop"):
        coverage, size = measured.class_sets(probabilities, labels, method)
        assert 0.89 <= coverage <= 0.91
        assert size < 0.6 * len(set(labels))


@pytest.mark.parametrize("places", ["One stream", "Pooled"])
def test_flu_bands_are_repaired_at_each_horizon(public_data, places):
    found = measured.flu_coverage(public_data / "flusight", "auto", places)
    assert found["horizon"].to_list() == [0, 1, 2, 3]
    assert found["before"].min() < 0.83 and found["after"].min() > 0.88
