"""The bot's process, from logging in to a stop signal."""

import asyncio
import gc
import logging
import os
import signal
import threading
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

import aiohttp

from threadcrew.config.errors import ConfigError
from threadcrew.config.load.loader import LoadedConfig
from threadcrew.core.errors import WriteFailed
from threadcrew.core.proxy import ProxyConnector
from threadcrew.discord.service import LoginError, Service
from threadcrew.engine.engine import Engine
from threadcrew.store.database import StoreError
from threadcrew_cogs import EXTENSIONS

from .assembly import assembled
from .boundary import INCURABLE, Failure
from .logs import start_logging
from .reloading import Reloader

STOP_SECONDS = 4
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

log = logging.getLogger(__name__)


def serve(loaded: LoadedConfig, process: Mapping[str, str]) -> None:
    """Returns after a stop signal. `process` is the environment without `.env`."""
    start_logging(loaded.secrets)
    log.info("starting in %s, with %s", loaded.settings.home, loaded.path or "the built-in crew")
    for note in loaded.notes:
        if note.warn:
            log.warning("%s", note)
    try:
        asyncio.run(_serve(loaded, process))
    except asyncio.CancelledError:
        for number in (*_STOP_SIGNALS, signal.SIGHUP):  # Python drops its handlers as it exits
            signal.signal(number, signal.SIG_IGN)
        log.info("stopped; unfinished work goes on at the next start")
    except (Failure, ConfigError, StoreError):
        raise
    except WriteFailed as trouble:
        raise Failure(f"{trouble.cause} ({trouble}). Its home is {loaded.settings.home}.") from None
    except Exception:
        log.exception("the bot broke")  # Python's own traceback would not hide secrets
        raise SystemExit(1) from None


async def _serve(loaded: LoadedConfig, process: Mapping[str, str]) -> None:
    settings = loaded.settings
    _stop_on_signals()
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(
            aiohttp.ClientSession(connector=ProxyConnector(), cookie_jar=aiohttp.DummyCookieJar())
        )
        service = Service(session, EXTENSIONS)
        stack.push_async_callback(service.close)  # last: the engine puts its work down whether Discord answers or not
        engine = await stack.enter_async_context(assembled(settings, service.surface))
        if settings.metrics.port:
            from .metrics import serving_metrics

            await stack.enter_async_context(serving_metrics(settings.metrics.port, engine, service))
        try:
            await service.log_in(engine)
        except LoginError as error:
            raise Failure(str(error), INCURABLE) from None
        _introduce(service)
        gc.freeze()  # what start-up built lives for good, so the collector need not walk it again
        engine.start()
        if settings.hooks.port:
            await _take_webhooks(engine, stack)
        reloader = Reloader(loaded, process, engine.reconfigure, engine.notify_moderators)
        stack.callback(asyncio.create_task(reloader.follow(), name="config").cancel)
        try:
            await service.listen()
        except LoginError as error:  # the next start reads the intents afresh, and checks the token
            raise Failure(str(error)) from None


async def _take_webhooks(engine: Engine, stack: AsyncExitStack) -> None:
    from threadcrew.hooks.listener import listening

    try:
        await stack.enter_async_context(listening(engine))
    except OSError as error:
        address = f"{engine.settings.hooks.host}:{engine.settings.hooks.port}"
        raise Failure(f"hooks.port: cannot listen on {address} ({error.strerror}). Choose another.") from None


def _introduce(service: Service) -> None:
    for bot in service.bots:
        log.info("%s is logged in. Invite it with %s", bot.user, bot.about.invite_url)
        if not bot.about.reads_messages:
            log.warning("%s hears only mentions of itself and slash commands. %s", bot.user, bot.about.intent_remedy)


def _stop_on_signals() -> None:
    """Not the loop's own signal handlers: a busy loop would delay them, and a closing one removes them."""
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
