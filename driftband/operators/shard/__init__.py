"""A shard: the join, calibrators and monitors of an eighth of the streams."""

from driftband.operators.shard.routing import SHARD_KEYS, route
from driftband.operators.shard.shard import Shard

__all__ = ["SHARD_KEYS", "Shard", "route"]
