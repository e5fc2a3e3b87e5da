"""Command-line options made from the fields of `Scenario`."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import click

from orchestrator.scenario import OPTIONS, flag


class ScenarioCommand(click.Command):
    """A command that also takes a scenario's options. Its function gets those that were given as `settings`."""

    def __init__(self, *args: Any, keys: Collection[str] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._groups: dict[str | None, str] = {}
        for field in OPTIONS:
            if keys is not None and field.name not in keys:
                continue
            about, name = field.metadata, flag(field.name)
            if isinstance(field.default, bool):
                names = [f"{name}/--no-{name[2:]}" if field.default else name, field.name]
                option = click.Option(names, is_flag=True, default=None, help=about["help"])
            else:
                shown = isinstance(field.default, str | int | float) and field.default
                text = f"{about['help']}  [{field.default}]" if shown else about["help"]
                names = [name, *(["--param"] if name == "-p" else []), field.name]
                option = click.Option(names, metavar=about["metavar"], multiple="repeatable" in about, help=text)
            self.params.append(option)
            self._groups[field.name] = about["group"]

    def invoke(self, ctx: click.Context) -> Any:
        given = {str(key): ctx.params.pop(str(key)) for key in self._groups}
        ctx.params["settings"] = {key: value for key, value in given.items() if value not in (None, ())}
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections[self._groups.get(param.name, "Options")].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
