"""Logs every account in, and keeps them connected."""

import asyncio
import logging
from collections.abc import Sequence

import aiohttp
import discord
import yarl
from discord.gateway import DiscordWebSocket

from threadcrew.core.surface import TryAgain
from threadcrew.engine.engine import Engine

from .api import Api, Refused
from .application import fetch_application
from .client import FAILURES, CrewBot
from .surface import DiscordSurface

_LOGIN_RETRY_SECONDS = (1, 2, 5, 15, 30, 60)
_SPARE_LOGINS = 100  # for reconnections, which discord.py makes by itself

log = logging.getLogger(__name__)


class LoginError(Exception):
    """The message is for the operator, and names the remedy."""


class Service:
    def __init__(self, session: aiohttp.ClientSession, extensions: Sequence[str]) -> None:
        self.surface = DiscordSurface(session)
        self._session, self._extensions = session, extensions
        self._bots: list[CrewBot] = []

    @property
    def bots(self) -> Sequence[CrewBot]:
        return self._bots

    async def log_in(self, engine: Engine) -> None:
        """Afterwards the surface can post, though nothing is heard yet. Waits out an outage at Discord."""
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        for account in engine.settings.accounts:
            delays = iter(_LOGIN_RETRY_SECONDS)
            while account not in self.surface.bots:
                try:
                    await self._log_in(engine, account)
                except (TryAgain, *FAILURES) as error:
                    delay = next(delays, _LOGIN_RETRY_SECONDS[-1])
                    log.warning("cannot reach Discord (%s); trying again in %d s", error, delay)
                    await asyncio.sleep(delay)

    async def listen(self) -> None:
        """Until cancelled, or until Discord closes a connection for good."""
        tasks = [asyncio.create_task(_stay_connected(bot), name=f"gateway {bot.account}") for bot in self._bots]
        syncs = [asyncio.create_task(_register_commands(bot), name="commands") for bot in self._bots]
        try:
            await asyncio.gather(*tasks)
        except discord.PrivilegedIntentsRequired:
            raise LoginError("The Message Content intent was switched off. Start the bot again.") from None
        except discord.ConnectionClosed as closed:
            raise LoginError(
                f"Discord closed the connection with code {closed.code}. Run `threadcrew doctor`."
            ) from None
        finally:
            for task in (*tasks, *syncs):
                task.cancel()

    async def close(self) -> None:
        await asyncio.gather(*(bot.close() for bot in self._bots))

    async def _log_in(self, engine: Engine, account: str) -> None:
        settings = engine.settings
        secret = settings.accounts[account].token
        token = secret.get_secret_value() if secret else ""
        api = Api(self._session, token, settings.discord_api_url)
        try:
            about = await fetch_application(api)
            if settings.discord_api_url:
                # discord.py has no option for either, and never asks Discord where its gateway is.
                discord.http.Route.BASE = settings.discord_api_url.rstrip("/")
                DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL((await api.call("GET", "/gateway/bot"))["url"])
        except Refused as refusal:
            where = "DISCORD_BOT_TOKEN" if len(settings.accounts) == 1 else f"the account {account}"
            remedy = "Copy a new one from the developer portal: Bot, Reset Token."
            raise LoginError(f"Discord refused the token of {where} ({refusal}). {remedy}") from None
        bot = CrewBot(account, engine, api, about, self._bots)
        try:
            await bot.login(token)
        except BaseException:
            await bot.close()
            raise
        self._bots.append(bot)
        self.surface.bots[account] = bot
        for extension in self._extensions:
            await bot.load_extension(extension)


async def _stay_connected(bot: CrewBot) -> None:
    """discord.py reconnects by itself, but only once it has had a connection."""
    await _pace_logins(bot)
    delays = iter(_LOGIN_RETRY_SECONDS)
    while True:
        try:
            return await bot.connect()
        except AttributeError:
            if bot.ws is not None:
                raise
        delay = next(delays, _LOGIN_RETRY_SECONDS[-1])
        log.warning("cannot reach Discord's gateway; trying again in %d s", delay)
        await asyncio.sleep(delay)


async def _pace_logins(bot: CrewBot) -> None:
    """Once half of the day's logins are used, spread the rest over the time until they are renewed.

    Discord resets the token of a bot that uses them all, as one would that Docker restarts after every crash.
    """
    try:
        limit = (await bot.api.call("GET", "/gateway/bot"))["session_start_limit"]
    except (TryAgain, Refused):
        return  # connecting meets the same trouble, and reports it
    left, total = limit["remaining"], limit["total"]
    if left < total / 2:
        delay = limit["reset_after"] / 1000 / max(left - _SPARE_LOGINS, 1)
        log.warning("only %d of today's %d logins to Discord are left; connecting in %d s", left, total, delay)
        await asyncio.sleep(delay)


async def _register_commands(bot: CrewBot) -> None:
    for delay in _LOGIN_RETRY_SECONDS:
        try:
            await bot.tree.sync()
        except FAILURES as error:
            log.warning("slash commands were not updated, though typed ones work: %s", error)
            await asyncio.sleep(delay)
        else:
            return
