"""Runs the bot's process, from logging in to a stop signal."""

import asyncio
import ctypes
import gc
import logging
import os
import signal
import threading
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

import aiohttp

from threadcrew.config.errors import ConfigError
from threadcrew.config.load.loader import LoadedConfig
from threadcrew.config.settings import Settings
from threadcrew.core.errors import Unavailable, WriteFailed
from threadcrew.core.proxy import ProxyConnector
from threadcrew.discord.service import DiscordService, LoginError
from threadcrew.engine.engine import Engine
from threadcrew.store.database import StoreError
from threadcrew_cogs import EXTENSIONS

from .assembly import open_engine
from .config_reload import ConfigReloader
from .log_setup import start_logging
from .output import EXIT_NO_RESTART, CommandError

STOP_SECONDS = 4
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

log = logging.getLogger(__name__)


def serve(loaded: LoadedConfig, process_env: Mapping[str, str]) -> None:
    """Run the bot until a stop signal. `process_env` is the environment without `.env`."""
    start_logging(loaded.secrets)
    log.info("starting in %s, with %s", loaded.settings.home, loaded.path or "the built-in crew")
    for note in loaded.notes:
        if note.warn:
            log.warning("%s", note)
    try:
        asyncio.run(_serve(loaded, process_env))
    except asyncio.CancelledError:
        for number in (*_STOP_SIGNALS, signal.SIGHUP):  # Python drops its handlers as it exits
            signal.signal(number, signal.SIG_IGN)
        log.info("stopped; unfinished work goes on at the next start")
    except (CommandError, ConfigError, StoreError):
        raise
    except WriteFailed as exc:
        raise CommandError(f"{exc.cause} Its home is {loaded.settings.home} ({exc}).") from None
    except Exception:
        log.exception("the bot broke")  # Python's own traceback would not hide secrets
        raise SystemExit(1) from None


async def _serve(loaded: LoadedConfig, process_env: Mapping[str, str]) -> None:
    settings = loaded.settings
    _stop_on_signals()
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(
            aiohttp.ClientSession(connector=ProxyConnector(), cookie_jar=aiohttp.DummyCookieJar())
        )
        service = DiscordService(session, EXTENSIONS)
        stack.push_async_callback(service.close)  # last: the engine puts its work down whether Discord answers or not
        engine = await stack.enter_async_context(open_engine(settings, service.surface, install_packages=True))
        if settings.metrics.port:
            from .metrics import serve_metrics

            await stack.enter_async_context(serve_metrics(settings.metrics.port, engine, service))
        try:
            await service.log_in(engine)
        except LoginError as error:
            raise CommandError(str(error), EXIT_NO_RESTART) from None
        _log_invite_links(service)
        _settle_memory()
        engine.start()
        try:
            await engine.open_listeners(stack)
        except Unavailable as error:
            raise CommandError(str(error)) from None
        reloader = ConfigReloader(loaded, process_env, partial(_reconfigure, engine, service), engine.notify_moderators)
        stack.callback(asyncio.create_task(reloader.watch_files(), name="config").cancel)
        try:
            await service.listen()
        except LoginError as error:  # the next start reads the intents afresh, and checks the token
            raise CommandError(str(error)) from None


async def _reconfigure(engine: Engine, service: DiscordService, settings: Settings) -> None:
    await engine.reconfigure(settings)
    for bot in service.bots:
        bot.dispatch("config_reload")


def _settle_memory() -> None:
    """Give back the memory that start-up has freed. What it built lives for good, so the collector may skip it."""
    # Nothing turns verification off, and aiohttp's context for that holds a second copy of every certificate authority.
    with suppress(AttributeError):  # the names are private
        aiohttp.connector._SSL_CONTEXT_UNVERIFIED = aiohttp.connector._SSL_CONTEXT_VERIFIED
    gc.collect(0)  # the older generations hold next to no garbage, and are slow to walk
    gc.freeze()
    gc.set_threshold(10_000, 20)  # what a run makes is freed without the collector
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)


def _log_invite_links(service: DiscordService) -> None:
    for bot in service.bots:
        log.info("%s is logged in. Invite it with %s", bot.user, bot.app_info.invite_url)
        if not bot.app_info.has_content_intent:
            log.warning("%s hears only mentions of itself and slash commands. %s", bot.user, bot.app_info.intent_remedy)


def _stop_on_signals() -> None:
    """Make SIGTERM and SIGINT cancel the current task, and exit anyway after `STOP_SECONDS`.

    The loop's own signal handlers are not used: a busy loop would delay them, and a closing one removes them.
    """
    loop, main = asyncio.get_running_loop(), asyncio.current_task()
    assert main
    # All work is stored as it goes, so whatever still hangs by then can be left.
    first, deadline = threading.Lock(), threading.Timer(STOP_SECONDS, os._exit, [0])
    deadline.daemon = True

    def stop(*_: Any) -> None:
        if not first.acquire(blocking=False):  # a second cancellation would cut the orderly exit short
            return
        deadline.start()
        if not loop.is_closed():
            loop.call_soon_threadsafe(main.cancel)

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
