"""A file's bytes and text, within the limit on size."""

import io
from os import PathLike
from pathlib import Path

from topologies.errors import MAX_FILE_BYTES, InputError

FilePath = str | PathLike[str]


def read_bytes(path: FilePath) -> bytes:
    try:
        file = Path(path).expanduser()
        with file.open("rb") as stream:
            # A pipe has no size to ask for.
            if file.stat().st_size > MAX_FILE_BYTES or len(data := stream.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
                raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB: use a smaller file")
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
    if not data.strip():
        raise InputError(f"{path} is empty: save it again")
    return data


def decode(data: bytes, source: str) -> str:
    """UTF-8 with any line ends, as text whose lines end in a line feed."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(
            f"{source} is not UTF-8 text: unpack it if it is compressed, or save it as UTF-8 (in Excel, CSV UTF-8)"
        ) from None
