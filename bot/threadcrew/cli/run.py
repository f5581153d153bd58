"""`threadcrew run`."""

import asyncio
import gc
import logging
import signal
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp
import click

from threadcrew.config.environment import read_environment
from threadcrew.config.errors import ConfigError
from threadcrew.config.loader import load
from threadcrew.config.settings import Settings
from threadcrew.discord.service import LoginError, Service
from threadcrew.store.database import StoreError
from threadcrew_cogs import EXTENSIONS

from .assembly import assembled

log = logging.getLogger(__name__)


@click.command()
@click.option(
    "--config", type=click.Path(path_type=Path), help="The config file. Default: threadcrew.json5 in the home."
)
def run(config: Path | None) -> None:
    """Run the bot."""
    try:
        loaded = load(config, read_environment())
        logging.basicConfig(level=logging.INFO)
        with suppress(asyncio.CancelledError):
            asyncio.run(serve(loaded.settings))
    except (ConfigError, StoreError, LoginError) as error:
        click.echo(error, err=True)
        raise SystemExit(2) from None


async def serve(settings: Settings) -> None:
    main = asyncio.current_task()
    assert main
    for stop in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop, main.cancel)
    async with AsyncExitStack() as stack:
        connector = aiohttp.TCPConnector(limit=0)
        session = await stack.enter_async_context(
            aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        )
        service = Service(session, EXTENSIONS)
        stack.push_async_callback(service.close)
        engine = await stack.enter_async_context(assembled(settings, service.surface))
        await service.log_in(engine)
        for bot in service.bots:
            log.info("%s is logged in. Invite it with %s", bot.user, bot.about.invite_url)
            if not bot.about.reads_messages:
                log.warning(
                    "%s hears only mentions of itself and slash commands. %s", bot.user, bot.about.intent_remedy
                )
        gc.freeze()  # what start-up built lives for good, so the collector need not walk it again
        engine.start()
        await service.listen()
