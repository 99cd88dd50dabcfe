import pytest


@pytest.fixture
def save_file(tmp_path):
    def save(content, name="table.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save
