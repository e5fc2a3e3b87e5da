"""`--trace`: every payload on every link, as JSON lines in the order of sending."""

import dataclasses
from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any, BinaryIO

import msgspec

from nodeagent import wire
from nodeagent.loading import Loaded
from orchestrator.engines.base import Gathered
from orchestrator.planning import Job

_IN_ORDER = attrgetter("sent", "sender", "receiver", "arrival", "payload", "fate")


def write_trace(stream: BinaryIO, protocol: str, job: Job, gathered: Gathered) -> None:
    loaded, names, encode = Loaded(job.setup), job.network.names, msgspec.json.Encoder().encode

    # A broadcast's lines are next to each other.
    @lru_cache(maxsize=4)
    def fields(payload: bytes) -> msgspec.Raw:
        try:
            return msgspec.Raw(encode(_readable(loaded.decode(payload))))
        except Exception:  # A user's decoder may fail in any way on a damaged payload, which no node gave it.
            return msgspec.Raw(b"null")

    for passage in sorted((each for outcome in gathered.outcomes.values() for each in outcome.trace), key=_IN_ORDER):
        line = {
            "protocol": protocol,
            "time": passage.sent / wire.TICK,
            "arrival": passage.arrival / wire.TICK,
            "from": names[passage.sender],
            "to": names[passage.receiver],
            "fate": passage.fate,
            "length": len(passage.payload),
            "bytes": passage.payload.hex(),
            "fields": fields(passage.payload),
        }
        stream.write(encode(line) + b"\n")


def _readable(value: Any) -> Any:
    """A decoded message as JSON values, with its fields by name and bytes in hexadecimal."""
    if value is None or (isinstance(value, int | float | str) and not hasattr(value, "tolist")):
        return value
    if isinstance(value, bytes | bytearray | memoryview | msgspec.Raw):
        return bytes(value).hex()
    if isinstance(value, msgspec.Struct):
        kind = {} if value.__struct_config__.tag is None else {"type": type(value).__name__}
        return kind | _readable(msgspec.structs.asdict(value))
    if dataclasses.is_dataclass(value):
        return {field.name: _readable(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return _readable(value._asdict())
    if isinstance(value, Mapping):
        return {str(_readable(key)): _readable(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _readable(value.tolist())
    if isinstance(value, set | frozenset):
        return sorted(map(_readable, value), key=str)
    return list(map(_readable, value)) if isinstance(value, list | tuple) else type(value).__name__
