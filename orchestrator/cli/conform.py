"""`gossiplab conform`."""

import shutil
import signal
import sys
from pathlib import Path

import click

PROTOCOLS = ("ems", "bas", "sps")


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--protocol",
    "protocols",
    type=click.Choice(PROTOCOLS),
    multiple=True,
    help="Test only this one. Repeatable.  [default: all three]",
)
@click.option("--junit", type=click.Path(dir_okay=False, writable=True, path_type=Path), help="Write JUnit XML here.")
@click.argument("program", nargs=-1, metavar="[-- COMMAND...]")
def command(protocols: tuple[str, ...], junit: Path | None, program: tuple[str, ...]) -> int:
    """Test the built-in agent, or a program that it wraps, against each requirement of docs/wire.md.

    For example: gossiplab conform --protocol ems -- ./node
    """
    if program and not shutil.which(program[0]):
        from orchestrator.planning import why_not_runnable

        if program[0] in PROTOCOLS:
            raise click.UsageError(f"there is no program {program[0]!r}: use --protocol {program[0]}")
        raise click.UsageError(why_not_runnable(program[0]))
    if junit:
        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise click.UsageError(f"--junit cannot make {error.filename}: {error.strerror}") from None

    import asyncio

    from rich.console import Console

    from orchestrator.conformance import verdicts
    from orchestrator.conformance.suite import Subject, conform

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        testing = loop.create_task(conform(Subject(program or None), list(dict.fromkeys(protocols or PROTOCOLS))))
        # As a cancellation, however often it comes, a signal cannot land in the middle of the clean-up.
        for number in signal.SIGINT, signal.SIGTERM:
            loop.add_signal_handler(number, testing.cancel)
        try:
            found = loop.run_until_complete(testing)
        except asyncio.CancelledError:
            return 130
    if junit:
        verdicts.write_junit(found, junit)
    verdicts.show(found, Console(width=None if sys.stdout.isatty() else 120))
    failed = {verdict.protocol for verdict in found if verdict.status != "pass"}
    if program and not protocols and 0 < len(failed) < len(PROTOCOLS):
        print("If the program speaks only some of the protocols, name them with --protocol.")
    return 1 if failed else 0
