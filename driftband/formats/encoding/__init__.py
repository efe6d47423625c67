"""Results to Kafka messages, JSON Lines and plain events."""

from driftband.formats.encoding.encoder import Encoder
from driftband.formats.encoding.rows import json_lines, plain_events

__all__ = ["Encoder", "json_lines", "plain_events"]
