import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text, byte for byte, and gives its path."""

    def save(content, name="input.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
