"""The join, calibrators and monitors of any set of streams, tied together."""

from driftband.operators.processor.processor import StreamProcessor
from driftband.operators.processor.routing import Routing

__all__ = ["Routing", "StreamProcessor"]
