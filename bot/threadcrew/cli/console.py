"""`threadcrew console`: a web page that shows what the crew did, and can change nothing."""

from pathlib import Path

import click

from .output import config_option, explain_errors

DEFAULT_PORT = 8792  # the manual has given 8790 and 8791 to webhooks


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 takes any.")
@config_option
@click.option("--demo", is_flag=True, help="Show a made-up week, in place of the home.")
def console(port: int, config: Path | None, demo: bool) -> None:
    """See what the crew did and cost, in a browser.

    It only reads, listens on this machine alone, and prints a link that works once.
    """
    from threadcrew.config.load.environment import read_environment

    from .config_file import load_config
    from .web_console.server import run_console

    if demo and config:
        raise click.UsageError("Choose one of --demo and --config.")
    with explain_errors():
        run_console(
            port, None if demo else load_config(config, read_environment(), need_token=False, need_model=False).settings
        )
