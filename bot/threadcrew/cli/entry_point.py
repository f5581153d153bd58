"""The `threadcrew` command. Each subcommand's module is imported only when it is used, to keep start-up quick."""

import os
import sys
from importlib import import_module

import click

_COMMAND_MODULES = {
    "run": "run",
    "init": "init",
    "doctor": "doctor",
    "chat": "chat",
    "demo": "chat",
    "eval": "eval",
    "console": "console",
    "runs": "run_history",
    "log": "run_history",
    "usage": "usage",
    "report": "report",
    "memory": "memory_search",
    "backup": "backup",
    "restore": "backup",
    "worker": "worker",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_MODULES:
            return None
        command: click.Command = getattr(import_module(f"{__package__}.{_COMMAND_MODULES[cmd_name]}"), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # An install from a checkout compiles only the dependencies. Unless ours is kept too, every start is slow.
        sys.dont_write_bytecode = False
        runs_the_bot = not args or args[0].partition("=")[0] == "--config"
        return super().parse_args(ctx, ["run", *args] if runs_the_bot else args)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="threadcrew", prog_name="threadcrew")
def main() -> None:
    """A Discord bot that runs a crew of AI agents.

    With no command it runs the bot. It reads .env in the current folder, and keeps its state in THREADCREW_HOME.
    """
    os.umask(0o077)
