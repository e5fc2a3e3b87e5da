"""A fork server started before the command has even been parsed, so that the two load side by side."""

from orchestrator.engines.spawn import ServerProcess

_unclaimed: list[ServerProcess] = []


def start_server(arguments: list[str]) -> None:
    """A wrong guess costs only time: an idle server forks nothing."""
    needless = ("--help", "-h", "simulator", "--engine=simulator", "--hosts", "--scheduler")
    if arguments[:1] == ["run"] and not any(argument in needless for argument in arguments):
        _unclaimed.append(ServerProcess())


def claim_server() -> ServerProcess | None:
    return _unclaimed.pop() if _unclaimed else None


def close_server() -> None:
    if server := claim_server():
        server.close()
