"""The control messages: launcher to fork server to agent, and back. None of them says anything about an answer."""

import msgspec

from nodeagent.ledger import Outcome
from nodeagent.plan import Plan, Setup


class _Message(msgspec.Struct, tag=str.lower, forbid_unknown_fields=True):
    pass


class Start(_Message):
    """To an agent that runs alone. A forked one inherits all this."""

    setup: Setup
    plan: Plan
    endpoints: dict[int, str]  # By node: where this one publishes, and where its neighbours do.


class Keys(msgspec.Struct, frozen=True):
    """One CURVE key pair, in Z85, for both ends of every link between the hosts of a run."""

    public: bytes
    secret: bytes

    def __repr__(self) -> str:
        return "Keys(...)"


class Border(msgspec.Struct):
    """What a host needs for its links to other hosts."""

    address: str  # Its own, where it listens.
    keys: Keys


class Launch(_Message):
    """To a fork server: start these lives, each node's in their order."""

    setup: Setup
    plans: list[Plan]
    path: list[str]  # The launcher's `sys.path`, for what a user's protocol imports.
    border: Border | None = None  # With it, the server answers `Listening`, and forks once it has its `Peers`.


class Listening(_Message):
    """From a fork server: where its nodes publish to other hosts."""

    endpoints: dict[int, str]


class Peers(_Message):
    """To a fork server: where its nodes' neighbours on other hosts publish."""

    endpoints: dict[int, str]


class Go(_Message):
    """Every agent is wired. This is tick 0."""

    at_s: float  # Unix time, for the real clock.


class Lost(_Message):
    """These stations died unplanned, so their neighbours must stop waiting for them."""

    stations: list[int]


class Abort(_Message):
    """To a fork server: end the agents, and report what they had so far."""


class Dismiss(_Message):
    """To a forked agent: every agent on this host has reported, so nothing that it sent to them is still needed."""


class Hello(_Message):
    """From a fork server, first of all: what its launcher must remove if the server is killed."""

    folder: str


class Wired(_Message):
    """From an agent, or from a fork server for all of its own: every neighbour has subscribed."""


class Status(_Message):
    """From a fork server, a few times a second."""

    launched: int
    tick: int


class Ended(_Message):
    outcome: Outcome
    lost: bool = False  # The process ended without telling its neighbours.


class Finished(_Message):
    """From a fork server: no agent is left, and it is ready for another run."""

    error: str | None = None


to_agent = msgspec.msgpack.Decoder(Start | Go | Lost | Dismiss)
from_agent = msgspec.msgpack.Decoder(Wired | Ended)
to_server = msgspec.msgpack.Decoder(Launch | Peers | Go | Lost | Abort)
from_server = msgspec.msgpack.Decoder(Hello | Listening | Wired | Status | Ended | Finished)
