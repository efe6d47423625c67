"""Kafka messages and plain events to `Events`.

A parser turns messages into tables of records. Each side's reader takes its columns from those tables and
checks them. What a message gives depends on that message alone, so it is the same when read again.
"""

from driftband.formats.decoding.decoder import Decoder

__all__ = ["Decoder"]
