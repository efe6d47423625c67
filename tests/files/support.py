import numpy as np

from driftband.formats.files import read_side, read_table
from driftband.schemas.batches import Events
from driftband.schemas.settings import parse_settings


def gather(reader):
    chunks = list(reader)
    return Events.concat([events for events, _ in chunks]), [r for _, rejects in chunks for r in rejects]


def table(path, delay=1, **settings):
    return gather(read_table(path, parse_settings(settings), delay))


def side(path, which, **settings):
    return gather(read_side(path, which, parse_settings(settings)))


def assert_same(events, expected):
    """The same events, wherever in whichever file they were."""
    found, wanted = (
        {n: c for n, c in e.columns().items() if n not in ("source", "position", "pair")} for e in (events, expected)
    )
    assert found.keys() == wanted.keys()
    for name, column in wanted.items():
        np.testing.assert_array_equal(found[name], column, name)
