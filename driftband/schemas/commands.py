"""What a person tells a running pipeline, through the topic `NAME.commands`."""

from typing import Annotated, Literal

import msgspec

LONGEST_PATTERN = 1_024


class Command(msgspec.Struct, frozen=True):
    action: Literal["silence", "ack", "reset"]
    pattern: Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_PATTERN)]
    until: Annotated[int, msgspec.Meta(ge=0, le=2**53)] = 0  # epoch milliseconds, for a silence
