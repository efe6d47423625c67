"""A mistake in the settings is told with its place and a way on."""

import tomllib

import pytest

from driftband.errors import UserError
from driftband.schemas.settings import parse_settings

STREAMS = '[[streams]]\nmatch = "a*"\n[[streams]]\nmatch = "b*"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("levle = 0.9", "unknown setting levle; did you mean level?"),
        ('brokers = "b"', "did you mean kafka.brokers?"),
        ('timezone = "UTC"', "predictions.timezone or labels.timezone?"),
        ('join.time_out = "1s"', "did you mean join.timeout?"),
        ("output.zzz = 1", "unknown setting output.zzz; [output] has format"),
        ('kafka = "b"', "it is a table; set one of its keys, such as kafka.brokers"),
        ("labels.value = []", "bad setting labels.value: List should have at least 1 item"),
        (STREAMS + 'join.by = "next"', "join cannot be set for the streams 'b*'; set it at the top level"),
        (STREAMS + "levle = 0.9", "unknown setting levle for the streams 'b*'; did you mean level?"),
        (STREAMS + "level = 2", "bad setting level for the streams 'b*': Input should be less than"),
        ("[[streams]]\nlevel = 0.9", "bad setting streams.match: Field required"),
    ],
)
def test_the_message(text, message):
    with pytest.raises(UserError) as raised:
        parse_settings(tomllib.loads(text))
    assert message in str(raised.value)
