"""`threadcrew worker`: lend this machine to a bot's working directories."""

import asyncio
import fcntl
import importlib.util
import itertools
import logging
import os
import re
import signal
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from threadcrew.config.sections import Temporal
    from threadcrew.runtimes.local import LocalWorkdirs

log = logging.getLogger(__name__)

RECONNECT_SECONDS = 5
STOP_SECONDS = 4


class CannotStart(click.ClickException):
    exit_code = 2


@click.command()
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="A config with workers.temporal.")
@click.option("--capacity", type=click.IntRange(min=1), default=4, show_default=True, help="Commands at once.")
def worker(config: Path | None, capacity: int) -> None:
    """Run a bot's file tools, checkouts and commands on this machine."""
    from threadcrew.config.environment import read_environment
    from threadcrew.config.errors import ConfigError
    from threadcrew.config.loader import load
    from threadcrew.core.errors import Refusal
    from threadcrew.runtimes.local import LocalWorkdirs
    from threadcrew.runtimes.wire import MISSING_EXTRA

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        loaded = load(config, read_environment(), need_token=False, need_model=False)
        settings = loaded.settings
        if not (temporal := settings.workers.temporal):
            raise CannotStart('The config needs `workers: {temporal: {address: "host:7233"}}`, the same as the bot\'s.')
        if not importlib.util.find_spec("temporalio"):
            raise CannotStart(MISSING_EXTRA)
        with _identity(settings.home) as (name, root):
            private = [settings.home, *filter(None, [loaded.path, getattr(temporal.tls, "key_file", None)])]
            workdirs = LocalWorkdirs(root, settings.repos, private=private, capacity=capacity)
            if workdirs.sandbox_problem:
                raise CannotStart(f"A worker runs commands only in a sandbox, but {workdirs.sandbox_problem}")
            asyncio.run(_serve(temporal, workdirs, name, capacity))
    except (ConfigError, Refusal, OSError) as error:
        raise CannotStart(str(error)) from None


@contextmanager
def _identity(home: Path) -> Iterator[tuple[str, Path]]:
    """A name and a folder that no other running worker has, and that this one gets back after a restart."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = home / "workers" / str(number)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (folder / "name").open("a+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if not file.tell():
                host = re.sub(r"[^\w-]", "", socket.gethostname().partition(".")[0])[:30]
                print(f"{host}-{uuid.uuid4().hex[:6]}", file=file, flush=True)
            file.seek(0)
            yield file.read().strip(), folder / "sessions"
            return


async def _serve(temporal: "Temporal", workdirs: "LocalWorkdirs", name: str, capacity: int) -> None:
    from threadcrew.runtimes.temporal import Unreachable
    from threadcrew.runtimes.worker import work

    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop() -> None:
        stopping.set()
        loop.call_later(STOP_SECONDS, os._exit, 0)  # saying goodbye to a Temporal that is down takes a minute

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop)
    while not stopping.is_set():
        try:
            await work(temporal, workdirs, name, capacity, stopping)
        except Unreachable:
            await asyncio.sleep(RECONNECT_SECONDS)
        except RuntimeError as error:
            raise CannotStart(f"Temporal refused this worker. Check workers.temporal. {error}") from None
