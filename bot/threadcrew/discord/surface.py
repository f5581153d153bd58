"""Discord, as the engine's surface."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import aiohttp

from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.errors import Refusal
from threadcrew.core.surface import TryAgain

from . import messages
from .api import Refused
from .client import FAILURES, CrewBot
from .courier import DiscordCourier
from .directory import DiscordDirectory
from .reader import DiscordReader

_TYPING_SECONDS = 8  # the indicator lasts ten
_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=60)


class DiscordSurface:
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
                if (url := await self._renewed_url(attachment)) is None:
                    raise
                return await self._get(url)
        except FAILURES:
            raise Refusal("Discord did not hand it over; it may have expired or been deleted.") from None

    async def _get(self, url: str) -> bytes:
        async with self._session.get(url, timeout=_DOWNLOAD_TIMEOUT, raise_for_status=True) as response:
            return await response.read()

    async def _renewed_url(self, attachment: Attachment) -> str | None:
        """A file's address expires, and fetching its message again gives a valid one."""
        if (bot := self.bots.get(attachment.account)) is None:
            return None
        async with asyncio.timeout(_DOWNLOAD_TIMEOUT.total):
            message = await bot.get_partial_messageable(int(attachment.channel)).fetch_message(int(attachment.message))
        return next((file.url for file in messages.files(message) if str(file.id) == attachment.id), None)

    @staticmethod
    async def _keep_typing(bot: CrewBot, channel: str) -> None:
        with suppress(Refused):
            while True:
                with suppress(TryAgain):
                    await bot.api.call("POST", f"/channels/{channel}/typing", urgent=False)
                await asyncio.sleep(_TYPING_SECONDS)
