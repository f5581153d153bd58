"""Discord, as the engine's surface."""

import asyncio
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

import aiohttp
import discord

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Attachment, Quote
from threadcrew.core.people import Member, Place, PlaceKind
from threadcrew.core.surface import TryAgain

from . import messages
from .api import Refused
from .client import FAILURES, CrewBot, find_member
from .courier import DiscordCourier

_TYPING_SECONDS = 8  # the indicator lasts ten
_HISTORY_PATIENCE_SECONDS = 5
_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=60)

log = logging.getLogger(__name__)


class DiscordSurface:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.bots: dict[str, CrewBot] = {}
        self.courier = DiscordCourier(self.bots)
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

    async def visible(self, member: Member, places: Collection[Place]) -> set[str]:
        people: dict[str, discord.Member | None] = {}
        found = set()
        for place in places:
            bot = self.bots.get(place.account)
            if not (bot and place.guild and (guild := bot.get_guild(int(place.guild)))):
                continue
            with suppress(*FAILURES):  # what cannot be checked stays hidden
                if place.guild not in people:
                    people[place.guild] = await find_member(guild, int(member.id))
                if (person := people[place.guild]) and await _can_view(bot, person, place):
                    found.add(place.channel)
        return found

    @staticmethod
    async def _keep_typing(bot: CrewBot, channel: str, delay: float) -> None:
        if delay:
            await asyncio.sleep(delay)
        with suppress(Refused):
            while True:
                with suppress(TryAgain):
                    await bot.api.call("POST", f"/channels/{channel}/typing", urgent=False)
                await asyncio.sleep(_TYPING_SECONDS)


async def _can_view(bot: CrewBot, person: discord.Member, place: Place) -> bool:
    channel = person.guild.get_channel(int(place.parent or place.channel))
    if channel is None or not (granted := channel.permissions_for(person)).view_channel:
        return False
    if place.kind is PlaceKind.PRIVATE_THREAD and not granted.manage_threads:
        await bot.http.get_thread_member(place.channel, person.id)  # raises for someone who is not in it
    return True
