"""`threadcrew run`."""

import gc
import os
import signal
import sys
from pathlib import Path

import click

from .boundary import INCURABLE, config_option, explained


@click.command()
@config_option
def run(config: Path | None) -> None:
    """Run the bot. The first time, it guides you through the set-up."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until there is work to put down
    signal.signal(signal.SIGHUP, lambda *_: None)  # until there are settings to replace
    gc.set_threshold(10_000, 20)  # what start-up makes is kept, and what a run makes is freed without the collector
    process = dict(os.environ)

    from threadcrew.config.errors import MissingSetup
    from threadcrew.config.load.environment import read_environment
    from threadcrew.config.load.loader import load_config

    with explained(INCURABLE):
        try:
            loaded = load_config(config, read_environment())
        except MissingSetup as lack:
            if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
                raise
            from . import first_run

            if first_run.prefers_demo(lack):
                from .terminal import demo

                click.get_current_context().invoke(demo)
                return
            loaded = first_run.set_up(config)

        from .serve import serve

        serve(loaded, process)
