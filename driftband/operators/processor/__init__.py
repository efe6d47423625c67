"""The join, calibrators and monitors of any set of streams, tied together."""

from driftband.operators.processor.processor import StreamProcessor
from driftband.operators.processor.routing import owners, route

__all__ = ["StreamProcessor", "owners", "route"]
