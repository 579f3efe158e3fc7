import pytest

from exporting import Exports


@pytest.fixture
def exports(tmp_path):
    return Exports(tmp_path)
