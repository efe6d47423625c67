"""Files as batches of events: CSV, TSV, JSON, JSON Lines and Parquet."""

from driftband.formats.files.reader import Reader, read_side, read_table

__all__ = ["Reader", "read_side", "read_table"]
