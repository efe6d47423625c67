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


@pytest.mark.parametrize(
    "text",
    [
        *("20260101", "20260101T000000Z", "20260101T0100+01", "20251231T233000-0030", "20260101T000000,0"),
        *("2025-12-31T23:59:60Z", "2025-12-31 23:59:60", "2026-01-01t00:00:00,000z"),
    ],
)
def test_the_basic_form_and_leap_seconds(text):
    assert rule().from_text([text, "2026-01-01", text]).tolist() == [NOW] * 3


@pytest.mark.parametrize("text", ["1600-01-01", "2259-12-31", "26-01-01T00:00:00", "2026-1-1", "2026-01-01\ud800"])
def test_what_polars_would_wrap_or_stretch_is_refused(text):
    assert rule().one(text) == BAD_TIME


@pytest.mark.parametrize("path", ["after.sold", "payload.after.sold", "order_date", "tradeDate", "DAY"])
def test_a_field_of_dates_may_count_days_or_hold_a_dates_digits(path):
    numbers, times = [20_454, 20_260_101, NOW_MS], rule(ts=path)
    assert [times.one(number) for number in (*numbers, *map(str, numbers))] == [NOW] * 6
    assert times.from_numbers(np.array(numbers)).tolist() == [NOW] * 3
    assert rule(ts=path, timezone="Europe/Paris").one(20_454) == NOW - 3_600 * 10**9


def test_other_fields_count_seconds_unless_told():
    for path in ("ts", "updated", "step"):
        assert rule(ts=path).one(20_454) == 20_454 * 10**9
    assert (rule(time_unit="d").one(20_454), rule(time_unit="s").one("20260101")) == (NOW, 20_260_101 * 10**9)


@pytest.mark.parametrize("zone", ["UTC", "America/Chicago", "Asia/Tokyo"])
@pytest.mark.parametrize("back", [0, 1], ids=["starts", "ends"])
def test_horizons_between_months_are_in_months(zone, back):
    days = [str(date(2024 + month // 12, month % 12 + 1, 1) - timedelta(back)) for month in range(30)]
    times = rule(timezone=zone).from_text(days)
    for ahead in (1, 2, 3, 12):
        assert set(horizons_ahead(times[:-ahead], times[ahead:])) == {f"{ahead}mo"}


def test_a_horizon_is_rounded_to_its_unit():
    times = rule(timezone="Europe/Paris").from_text(["2026-02-15", "2026-03-15", "2026-03-29", "2026-03-30"])
    assert horizons_ahead(times[:-1], times[1:]).tolist() == ["28d", "14d", "23h"]
    assert horizons_ahead(times[:-1], times[1:], "d").tolist() == ["28d", "14d", "1d"]
    assert horizons_ahead(times[:1], times[1:2], "mo").tolist() == ["1mo"]
