"""Logs every account in, keeps it connected, and gives the engine its Discord surface."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import aiohttp
import discord
import yarl
from discord.gateway import DiscordWebSocket

from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.errors import Refusal
from threadcrew.core.i18n import list_locales, localize, unload_catalogues
from threadcrew.core.surface import TryAgain
from threadcrew.engine.engine import Engine

from . import message_parser
from .bot import CALL_ERRORS, CrewBot
from .courier import DiscordCourier
from .directory import DiscordDirectory
from .reader import DiscordReader
from .rest import RestClient, RestError, fetch_app_info
from .server_commands import remove_leftovers

_TYPING_SECONDS = 8  # the indicator lasts ten
_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=60)

_LOGIN_RETRY_SECONDS = (1, 2, 5, 15, 30, 60)
_SPARE_LOGINS = 100  # for reconnections, which discord.py makes by itself

log = logging.getLogger(__name__)


class DiscordSurface:
    """Discord as the engine's surface, for all accounts."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.bots: dict[str, CrewBot] = {}
        self.courier = DiscordCourier(self.bots)
        self.directory = DiscordDirectory(self.bots)
        self.reader = DiscordReader(self.bots)
        self._session = session

    @contextmanager
    def typing(self, account: str, channel: str, *, delay: float) -> Iterator[None]:
        def begin() -> None:
            ending.callback(asyncio.create_task(self._keep_typing(bot, channel), name="typing").cancel)

        bot = self.bots[account]
        with ExitStack() as ending:
            ending.callback(asyncio.get_running_loop().call_later(delay, begin).cancel)
            yield

    async def download(self, attachment: Attachment) -> bytes:
        try:
            try:
                return await self._get(attachment.url)
            except aiohttp.ClientResponseError:
                if (url := await self._fetch_fresh_url(attachment)) is None:
                    raise
                return await self._get(url)
        except CALL_ERRORS:
            raise Refusal("Discord did not hand it over; it may have expired or been deleted.") from None

    async def _get(self, url: str) -> bytes:
        async with self._session.get(url, timeout=_DOWNLOAD_TIMEOUT, raise_for_status=True) as response:
            return await response.read()

    async def _fetch_fresh_url(self, attachment: Attachment) -> str | None:
        """Fetch an attachment's message again, for a valid address in place of one that has expired."""
        if (bot := self.bots.get(attachment.account)) is None:
            return None
        async with asyncio.timeout(_DOWNLOAD_TIMEOUT.total):
            message = await bot.get_partial_messageable(int(attachment.channel)).fetch_message(int(attachment.message))
        return next((file.url for file in message_parser.list_files(message) if str(file.id) == attachment.id), None)

    @staticmethod
    async def _keep_typing(bot: CrewBot, channel: str) -> None:
        with suppress(RestError):
            while True:
                with suppress(TryAgain):
                    await bot.rest.call("POST", f"/channels/{channel}/typing", urgent=False)
                await asyncio.sleep(_TYPING_SECONDS)


class LoginError(Exception):
    """An account cannot log in or stay connected. The message is for the operator, and names the remedy."""


class DiscordService:
    """Owns the bots of all accounts, and their connections."""

    def __init__(self, session: aiohttp.ClientSession, extensions: Sequence[str]) -> None:
        self.surface = DiscordSurface(session)
        self._session, self._extensions = session, extensions
        self._bots: list[CrewBot] = []

    @property
    def bots(self) -> Sequence[CrewBot]:
        return self._bots

    async def log_in(self, engine: Engine) -> None:
        """Log every account in, waiting out an outage at Discord.

        Afterwards the surface can post, though no message is received yet.
        """
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        for account in engine.settings.accounts:
            delays = iter(_LOGIN_RETRY_SECONDS)
            while account not in self.surface.bots:
                try:
                    await self._log_in_account(engine, account)
                except (TryAgain, *CALL_ERRORS) as error:
                    delay = next(delays, _LOGIN_RETRY_SECONDS[-1])
                    log.warning("cannot reach Discord (%s); trying again in %d s", error, delay)
                    await asyncio.sleep(delay)

    async def listen(self) -> None:
        """Receive the gateway's events until cancelled, or until Discord closes a connection for good."""
        tasks = [asyncio.create_task(_stay_connected(bot), name=f"gateway {bot.account}") for bot in self._bots]
        syncs = [asyncio.create_task(register_commands(bot), name="commands") for bot in self._bots]
        try:
            await asyncio.gather(*tasks)
        except discord.PrivilegedIntentsRequired:
            raise LoginError(
                "The Message Content or Server Members intent was switched off. Start the bot again."
            ) from None
        except discord.ConnectionClosed as closed:
            raise LoginError(
                f"Discord closed the connection with code {closed.code}. Run `threadcrew doctor`."
            ) from None
        finally:
            for task in (*tasks, *syncs):
                task.cancel()

    async def close(self) -> None:
        await asyncio.gather(*(bot.close() for bot in self._bots))

    async def _log_in_account(self, engine: Engine, account: str) -> None:
        settings = engine.settings
        secret = settings.accounts[account].token
        token = secret.get_secret_value() if secret else ""
        rest = RestClient(self._session, token, settings.discord_api_url)
        try:
            app_info = await fetch_app_info(rest)
            if settings.discord_api_url:
                # discord.py has no option for either, and never asks Discord where its gateway is.
                discord.http.Route.BASE = settings.discord_api_url.rstrip("/")
                DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL((await rest.call("GET", "/gateway/bot"))["url"])
        except RestError as refusal:
            where = "DISCORD_BOT_TOKEN" if len(settings.accounts) == 1 else f"the account {account}"
            remedy = "Copy a new one from the developer portal: Bot, Reset Token."
            raise LoginError(f"Discord refused the token of {where} ({refusal}). {remedy}") from None
        bot = CrewBot(account, engine, rest, app_info, self._bots)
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
    """Connect to the gateway, and retry until that first succeeds. discord.py reconnects by itself, but only once it
    has had a connection.
    """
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
        limit = (await bot.rest.call("GET", "/gateway/bot"))["session_start_limit"]
    except (TryAgain, RestError):
        return  # connecting meets the same trouble, and reports it
    left, total = limit["remaining"], limit["total"]
    if left < total / 2:
        delay = limit["reset_after"] / 1000 / max(left - _SPARE_LOGINS, 1)
        log.warning("only %d of today's %d logins to Discord are left; connecting in %d s", left, total, delay)
        await asyncio.sleep(delay)


class _DescriptionTranslator(discord.app_commands.Translator):
    """Gives Discord the commands' descriptions and the menus' names in each language. Typed names stay English."""

    async def translate(
        self, string: discord.app_commands.locale_str, locale: discord.Locale, context: object
    ) -> str | None:
        marked = string.extras.get("marked")
        return localize(marked, locale.value) if marked and locale.value in list_locales() else None


async def register_commands(bot: CrewBot) -> None:
    await bot.tree.set_translator(_DescriptionTranslator())
    for delay in _LOGIN_RETRY_SECONDS:
        try:
            if len(bot.siblings) == 1:
                await remove_leftovers(bot)
            await bot.tree.sync()
        except CALL_ERRORS as error:
            log.warning("slash commands were not updated, though typed ones work: %s", error)
            await asyncio.sleep(delay)
        else:
            unload_catalogues()  # an English server needs none again
            return
