"""Columns of text held as bytes, so that a batch needs no Python object for each row."""

from driftband.schemas.texts.column import NO_TEXTS, Texts
from driftband.schemas.texts.shares import Shares
from driftband.schemas.texts.table import TextTable

__all__ = ["NO_TEXTS", "Shares", "TextTable", "Texts"]
