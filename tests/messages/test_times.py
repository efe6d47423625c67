import random
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from driftband.schemas.columns import NO_TIME
from driftband.schemas.settings.formats import InputSettings
from driftband.schemas.times import BAD_TIME, TimeRule, horizons_ahead, time_ids
from tests.messages.support import NOW, NOW_MS

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def rule(**settings):
    return TimeRule(InputSettings(**settings))


def nanoseconds(moment):
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Australia/Lord_Howe"])
def test_iso_times_equal_the_standard_library(zone):
    rng, texts, expected = random.Random(0), [], []
    for _ in range(3000):
        moment = datetime(1970, 1, 1) + timedelta(microseconds=rng.randrange(-(10**15), 8 * 10**15))
        offset = rng.choice([None, UTC, timezone(timedelta(minutes=rng.randrange(-1439, 1439)))])
        text = moment.replace(tzinfo=offset).isoformat(rng.choice("T "), rng.choice(["minutes", "seconds", "auto"]))
        texts.append(text.replace("+00:00", rng.choice(["Z", "+00", "+0000"])))
        read = datetime.fromisoformat(text)
        expected.append(nanoseconds(read if offset else read.replace(tzinfo=ZoneInfo(zone))))
    assert rule(timezone=zone).from_text(texts).tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "now", "NaT"),
        *("2026-02-29", "2026-13-01", "2026-01-01T", "2026-01-01T24:00", "9999-01-01", "9" * 19),
        *("2026-01-01T00:00:00.", "2026-01-01T00:00+1", "2026-01-01T00:00Zx", "2026-01-01\n", "2026-01-0é"),
    ],
)
def test_text_that_is_no_time_harms_no_neighbour(text):
    assert rule().from_text(["2026-01-01", text, "2026-01-01"]).tolist() == [NOW, BAD_TIME, NOW]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        *((NOW // unit, NOW) for unit in (1, 10**3, 10**6, 10**9)),
        (NOW + 1, NOW + 1),
        (str(NOW + 1), NOW + 1),
        (1767225600.123, NOW + 123_000_000),
        ("1767225600.123456789", NOW + 123_456_789),
        ("2026-01-01T00:00:00.123456789Z", NOW + 123_456_789),
        (date(2026, 1, 1), NOW),
        (np.datetime64(NOW + 1, "ns"), NOW + 1),
        (32503680000000, BAD_TIME),
        (True, BAD_TIME),
    ],
)
def test_each_way_to_write_a_time(given, expected):
    assert rule().one(given) == expected


def test_unit_zone_and_pattern():
    assert rule(time_unit="ms").one(5) == 5_000_000
    assert rule(time_format="%d/%m/%Y %H:%M", timezone="Europe/Paris").one("01/01/2026 01:00") == NOW


def test_ids_and_horizons_from_times():
    times = np.array([NOW, NOW + 500_000, NOW + 1, -1, 0])
    assert time_ids(times).tolist() == [f"{NOW_MS}", f"{NOW_MS}.5", f"{NOW_MS}.000001", "-0.000001", "0"]
    targets = np.array([NOW + 3 * 3600 * 10**9, NOW + 1_500 * 10**6, NO_TIME])
    assert horizons_ahead(np.full(3, NOW), targets).tolist() == ["3h", "1500ms", None]
