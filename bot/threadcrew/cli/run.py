"""`threadcrew run`: loads the config, offers the guided set-up if something is missing, and starts the bot."""

import gc
import os
import signal
import sys
from pathlib import Path

import click

from .output import EXIT_NO_RESTART, config_option, explain_errors


@click.command()
@config_option
def run(config: Path | None) -> None:
    """Run the bot. The first time, it guides you through the set-up."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until there is work to put down
    signal.signal(signal.SIGHUP, lambda *_: None)  # until there are settings to replace
    gc.set_threshold(10_000, 1000)  # what start-up makes is kept, so the collector need look at it only once
    os.environ.setdefault("FROZENLIST_NO_EXTENSIONS", "1")  # aiohttp hardly uses it, and it loads 1 MiB of C++ runtime
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")  # or it reads every installed package's metadata
    process_env = dict(os.environ)

    from threadcrew.config.errors import MissingSetup
    from threadcrew.config.load.environment import read_environment

    from .config_file import load_config

    with explain_errors(EXIT_NO_RESTART):
        try:
            loaded = load_config(config, read_environment())
        except MissingSetup as missing:
            if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
                raise
            from . import setup_wizard

            if setup_wizard.offer_demo(missing):
                from .chat import demo

                click.get_current_context().invoke(demo)
                return
            loaded = setup_wizard.run_setup(config)

        from .serve import serve

        serve(loaded, process_env)
