import pytest

from tests.pipeline.rig import Rig


@pytest.fixture
def rig(kafka, tmp_path):
    return Rig(kafka, tmp_path)
