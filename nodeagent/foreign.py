"""A protocol that a foreign program plays. The station around it keeps the clock, the faults and the counts."""

from typing import Annotated, Any

import msgspec

from nodeagent import stdio
from nodeagent.program import MAX_REPLY_BYTES, Program
from nodeagent.protocol import Protocol
from nodeagent.stopping import HorizonProtocol
from nodeagent.wire import BadPayload

_NAMES = {home: name for name, home in stdio.CLASSES.items()}
_SIZES = {"ems": Annotated[float, msgspec.Meta(gt=0, le=1e300)], "bas": Annotated[int, msgspec.Meta(ge=1)]}


class Foreign(Protocol):
    """Stands in for `native`, which never starts: it only turns the program's answer into a full result.

    Messages are raw payloads, both ways.
    """

    def __init__(self, native: Protocol, command: tuple[str, ...]) -> None:
        super().__init__(native.params, native.ports, native.data, native.random)
        # The launcher puts a prefix on the module that it makes of a user's file.
        home = f"{type(native).__module__.removeprefix('_protocol_')}:{type(native).__qualname__}"
        self._native, self._command, self._name = native, command, _NAMES.get(home, home)
        self._program: Program | None = None

    @staticmethod
    def encode(message: bytes) -> bytes:
        return message

    def start(self) -> None:
        self._program = Program(self._command)
        params = msgspec.to_builtins(self.params, builtin_types=(bytes,))
        self._tell(stdio.Start(stdio.VERSION, self._name, params, self.ports, self.random.seed, self.data))

    def wake(self) -> None:
        self._tell(stdio.Wake(self.may_stop))

    def receive(self, port: int, message: bytes) -> bytes | None:
        reply = self._tell(stdio.Message(port, message))
        if reply.malformed:
            raise BadPayload("the program refused it")
        return reply.answer

    def port_down(self, port: int) -> None:
        self._tell(stdio.PortDown(port))

    def port_up(self, port: int) -> None:
        self._tell(stdio.PortUp(port))

    def port_finished(self, port: int) -> None:
        self._tell(stdio.PortFinished(port))

    def _tell(self, event: stdio.Event) -> stdio.Reply:
        assert self._program
        reply = self._program.ask(event)
        if reply.sends:
            self.outbox += reply.sends
            if len(self.outbox) > stdio.MAX_SENDS or sum(len(payload) for _, payload in self.outbox) > MAX_REPLY_BYTES:
                self._program.refuse("S2", f"sent over {stdio.MAX_SENDS:,} payloads or 64 MiB for one wake")
        if reply.stop:
            self.stop(reply.goodbye)
        for key in stdio.STATE:
            if (value := getattr(reply, key)) is not msgspec.UNSET:
                setattr(self, key, value)
        return reply

    def result(self) -> dict[str, Any] | None:
        result = self._tell(stdio.Result()).result
        try:
            return None if result is None else self._complete(result)
        except (KeyError, TypeError, ValueError) as error:
            assert self._program
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            self._program.refuse("S2", f"gave a result that does not fit {self._name}: {cause}")

    def _complete(self, result: dict[str, Any]) -> dict[str, Any] | None:
        """Intervals and regions follow from the agreed answer, so a port need not compute them."""
        if self._name in _SIZES:
            assert isinstance(self._native, HorizonProtocol)
            return self._native.report(msgspec.convert(result["size"], _SIZES[self._name]))
        return self._region(result) if self._name == "sps" else result

    def _region(self, result: dict[str, Any]) -> dict[str, Any]:
        from nodeagent.estimators.region import Region
        from nodeagent.protocols import sps, sps_wire

        values_received = msgspec.convert(result["values_received"], int)
        if "region" in result:
            # Consensus ends with no table, so the reference program gives the region itself.
            Region.from_json(result["region"])
            return result
        tags = msgspec.convert(result["tags"], list[sps_wire.Tag])
        rows = msgspec.convert(result["rows"], list[sps_wire.Row])
        table = tuple(sorted(zip(tags, rows, strict=True)))
        return {**sps.describe_table(self.params, table), "values_received": values_received}

    def close(self) -> None:
        if self._program:
            self._program.close()
