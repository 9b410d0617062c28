import pytest


@pytest.fixture
def write(tmp_path):
    def save(text, name="set.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save
