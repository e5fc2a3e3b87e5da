"""The table of commands, and how their endings become an exit status."""

import pkgutil
import signal
import sys

import click

from orchestrator.engines.base import EngineError

# Each is `command` in the module of that name, which is imported only when it runs.
SUMMARIES = {
    "run": "Run protocols on one network.",
    "sweep": "Run many seeds for each setting, and summarize them.",
    "network": "Describe or draw a network.",
    "report": "Write the HTML report of a saved run or sweep.",
    "reproduce": "Redraw a paper's figures, with its numbers beside ours.",
    "conform": "Test an agent or a program against the wire specification.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            from orchestrator.validation import nearest

            raise click.UsageError(f"unknown command {cmd_name!r}: {nearest(cmd_name, SUMMARIES)}")
        command: click.Command = pkgutil.resolve_name(f"orchestrator.cli.{cmd_name}:command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="gossiplab")
def gossiplab() -> None:
    """Emulate gossip protocols in anonymous sensor networks, with one OS process for each node.

    Start with `gossiplab run`.
    """


def dispatch(arguments: list[str]) -> int:
    """Run a command, which returns its exit status or None for 0."""
    for ending in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
    try:
        return gossiplab.main(arguments or ["--help"], "gossiplab", standalone_mode=False) or 0
    except click.Abort:
        return 130
    except click.ClickException as error:
        return _complain(error.format_message(), 2)
    except EngineError as error:
        return _complain(str(error), 1)
    except OSError as error:
        return _complain(str(error), 1)
    except ValueError as error:
        from orchestrator.validation import ScenarioError
        from topologies import InputError

        if not isinstance(error, ScenarioError | InputError):
            raise
        return _complain(str(error), 2)


def _complain(message: str, status: int) -> int:
    from orchestrator.validation import printable

    print(f"gossiplab: {printable(message)}", file=sys.stderr)
    return status
