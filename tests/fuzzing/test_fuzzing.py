import random

import pytest

from tests.fuzzing.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_refused_or_read_rightly(name):
    for seed in range(25):
        TARGETS[name](random.Random(seed))
