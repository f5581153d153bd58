"""Discord, as the engine's surface."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import aiohttp
import discord

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Attachment, Quote
from threadcrew.core.people import Place
from threadcrew.core.surface import TryAgain

from . import messages
from .api import Refused
from .client import FAILURES, CrewBot
from .courier import DiscordCourier
from .directory import DiscordDirectory

_TYPING_SECONDS = 8  # the indicator lasts ten
_HISTORY_PATIENCE_SECONDS = 5
_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=60)

log = logging.getLogger(__name__)


class DiscordSurface:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.bots: dict[str, CrewBot] = {}
        self.courier = DiscordCourier(self.bots)
        self.directory = DiscordDirectory(self.bots)
        self._session = session

    @contextmanager
    def typing(self, account: str, channel: str, *, delay: float) -> Iterator[None]:
        task = asyncio.create_task(self._keep_typing(self.bots[account], channel, delay), name="typing")
        try:
            yield
        finally:
            task.cancel()

    async def history(self, place: Place, *, after: str, before: str, limit: int) -> Sequence[Quote]:
        bot = self.bots[place.account]
        quotes: list[Quote] = []
        channel = bot.get_partial_messageable(int(place.channel))
        try:
            async with asyncio.timeout(_HISTORY_PATIENCE_SECONDS):
                # More than are wanted, since the bot's own cards and results are among them.
                async for message in channel.history(limit=5 * limit, before=discord.Object(before)):
                    if message.id <= int(after or 0) or len(quotes) == limit:
                        break
                    starter = message.type is discord.MessageType.thread_starter_message
                    shown = messages.replied_to(message) if starter else message
                    if shown and shown.type in messages.SPOKEN and not bot.wrote(shown):
                        quotes.append(messages.quote(bot, shown))
        except FAILURES as error:
            log.warning("no history for channel %s: %r", place.channel, error)
        return quotes[::-1]

    async def download(self, attachment: Attachment) -> bytes:
        try:
            async with self._session.get(attachment.url, timeout=_DOWNLOAD_TIMEOUT, raise_for_status=True) as response:
                return await response.read()
        except FAILURES:
            raise Refusal("Discord did not hand it over; it may have been deleted.") from None

    @staticmethod
    async def _keep_typing(bot: CrewBot, channel: str, delay: float) -> None:
        if delay:
            await asyncio.sleep(delay)
        with suppress(Refused):
            while True:
                with suppress(TryAgain):
                    await bot.api.call("POST", f"/channels/{channel}/typing", urgent=False)
                await asyncio.sleep(_TYPING_SECONDS)
