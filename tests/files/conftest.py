import pytest

from driftband.formats.files import lines, ordering, parquet


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file behave as one far larger than memory does."""
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 700)
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 23)
    monkeypatch.setattr(ordering, "PIECE_ROWS", 3)
    monkeypatch.setattr(ordering, "CHUNK_ROWS", 10)
