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

from .log_setup import start_logging
from .output import EXIT_NO_RESTART, CommandError, config_option, explain_errors

if TYPE_CHECKING:
    from threadcrew.config.sections.services import Temporal
    from threadcrew.config.settings import Settings
    from threadcrew.workdirs.local import LocalWorkdirs

    from .config_reload import ConfigReloader

RECONNECT_SECONDS = 5
STOP_SECONDS = 4

log = logging.getLogger(__name__)


@click.command()
@config_option
@click.option("--capacity", type=click.IntRange(1), default=4, metavar="N", show_default=True, help="Commands at once.")
def worker(config: Path | None, capacity: int) -> None:
    """Run a bot's file tools, checkouts and commands on this machine."""
    from threadcrew.config.load.environment import read_environment
    from threadcrew.core.errors import Refusal
    from threadcrew.workdirs.local import LocalWorkdirs
    from threadcrew.workdirs.remote.protocol import MISSING_EXTRA

    from .config_file import load_config
    from .config_reload import ConfigReloader

    process_env = dict(os.environ)
    signal.signal(signal.SIGHUP, lambda *_: None)  # until there are settings to replace
    with explain_errors(EXIT_NO_RESTART):
        loaded = load_config(config, read_environment(), need_token=False, need_model=False)
        settings = loaded.settings
        start_logging(loaded.secrets)
        for note in loaded.notes:
            if note.key in (f"repos.{name}.token" for name in settings.repos):  # the only secrets for its calls
                log.warning("%s", note)
        if not (temporal := settings.workers.temporal):
            raise CommandError(
                'The config needs `workers: {temporal: {address: "host:7233"}}`, as the bot\'s.', EXIT_NO_RESTART
            )
        if not importlib.util.find_spec("temporalio"):
            raise CommandError(MISSING_EXTRA, EXIT_NO_RESTART)
        with _claim_identity(settings.home) as (name, root):
            workdirs = LocalWorkdirs(
                root,
                settings.repos,
                private=settings.private_paths,
                capacity=capacity,
                packages=settings.home / "packages",
            )
            if workdirs.sandbox_problem:
                raise CommandError(
                    f"A worker runs commands only in a sandbox, but {workdirs.sandbox_problem}", EXIT_NO_RESTART
                )

            async def apply(saved: "Settings") -> None:
                workdirs.apply_settings(saved.repos, saved.private_paths)
                workdirs.install_packages(saved.agents.values())

            try:
                asyncio.run(
                    _serve(
                        settings,
                        temporal,
                        workdirs,
                        name,
                        capacity,
                        ConfigReloader(loaded, process_env, apply, need_secrets=False),
                    )
                )
            except Refusal as refusal:
                raise CommandError(str(refusal), EXIT_NO_RESTART) from None


@contextmanager
def _claim_identity(home: Path) -> Iterator[tuple[str, Path]]:
    """Lock and yield a name and a folder that no other running worker has.

    A worker gets the same ones back after a restart.
    """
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


async def _serve(
    settings: "Settings",
    temporal: "Temporal",
    workdirs: "LocalWorkdirs",
    name: str,
    capacity: int,
    reloader: "ConfigReloader",
) -> None:
    from threadcrew.workdirs.remote.temporal import TemporalUnreachable
    from threadcrew.workdirs.remote.worker import run_worker

    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop() -> None:
        stopping.set()
        loop.call_later(STOP_SECONDS, os._exit, 0)  # saying goodbye to a Temporal that is down takes a minute

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop)
    workdirs.install_packages(settings.agents.values())
    following = asyncio.create_task(reloader.watch_files(), name="config")
    while not stopping.is_set():
        try:
            await run_worker(temporal, workdirs, name, capacity, stopping)
        except TemporalUnreachable:
            await asyncio.sleep(RECONNECT_SECONDS)
        except RuntimeError as error:
            raise CommandError(
                f"Temporal refused this worker. Check workers.temporal. {error}", EXIT_NO_RESTART
            ) from None
    following.cancel()
    await workdirs.close()
