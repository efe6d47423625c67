"""The Bytewax keys under which `calibrate` stores streams. They are part of the state format.

Bytewax sends a key to worker `SipHash(key) mod workers`. Key `i` of each list was searched for so as to hash to `i`
modulo a number that most worker counts divide (1,680, and 840). So the groups are dealt out evenly, and in turn.
"""

_NUMBERS = (
    2206, 996, 3556, 693, 301, 1934, 2227, 1225, 1393, 1860, 311, 1162, 2022, 3040, 3345, 786, 612, 40, 1909, 1034,
    3475, 1637, 5722, 169, 924, 4915, 1304, 1724, 1136, 688, 2061, 1914, 4319, 4424, 248, 1623, 868, 2507, 1123,
    1352, 3406, 1887, 1464, 635, 589, 308, 1805, 1479,
)  # fmt: skip
GROUP_KEYS = tuple(f"group-{number}" for number in _NUMBERS)
# Format 2 had eight shards. Group `i` holds streams of shard `i mod 8` alone.
SHARD_KEYS = tuple(f"shard-{i}-{number}" for i, number in enumerate((1036, 740, 174, 189, 547, 5, 99, 428)))
