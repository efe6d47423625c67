"""Decimals whose digits are written as bytes, as in Avro, Kafka Connect and Confluent's Protobuf."""

import base64
from typing import Any


def scaled(unscaled: bytes, scale: int) -> int | float | bytes:
    """A decimal from its digits as a big-endian integer. One too long to be a number stays bytes."""
    if not 0 < len(unscaled) <= 64:
        return unscaled
    digits = int.from_bytes(unscaled, signed=True)
    return digits if scale == 0 else float(f"{digits}e{-scale}")


def connect_decimal(value: Any, scale: int) -> Any:
    """Kafka Connect's JSON has the digits in base64; Debezium may add the scale. Other values stay."""
    try:
        digits, scale = (value["value"], value["scale"]) if isinstance(value, dict) else (value, scale)
        raw = base64.b64decode(digits, validate=True) if isinstance(digits, str) else digits
        return scaled(raw, scale) if isinstance(raw, bytes) else value
    except (KeyError, TypeError, ValueError):
        return value
