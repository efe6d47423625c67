"""Between events and bytes: JSON, Avro, Protobuf, Arrow, files, stored state, and the registry client."""

from collections.abc import Iterator
from contextlib import contextmanager

from driftband.errors import UserError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around imports that only an optional extra provides."""
    try:
        yield
    except ImportError as error:
        raise UserError(f"these settings need an extra: install 'driftband[{extra}]' ({error})") from None
