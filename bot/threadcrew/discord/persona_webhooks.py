"""Posts in a thread under an agent's own name and avatar, through a Discord webhook."""

import asyncio
import logging
import re
import time
from collections import defaultdict
from typing import Any

import discord

from threadcrew.core.chat.posts import Post
from threadcrew.core.surface import TryAgain

from . import payloads
from .bot import CrewBot
from .rest import RestError

_WEBHOOK_NAME = "threadcrew"
_FORBIDDEN_NAME = re.compile("clyde|discord|^(everyone|here)$", re.IGNORECASE)
_THREAD_TYPES = (10, 11, 12)
_UNKNOWN_CHANNEL, _UNKNOWN_WEBHOOK, _THREAD_LOCKED = 10003, 10015, 160005
_ASK_AGAIN_SECONDS, _AFTER_SILENCE_SECONDS = 300, 10
_LONGEST_WAIT_SECONDS, _LOOK_UP_SECONDS = 2, 6  # a name and an avatar are worth no more

log = logging.getLogger(__name__)


class PersonaWebhooks:
    """One account's webhooks: one for each parent channel, shared by all its threads."""

    def __init__(self, bot: CrewBot) -> None:
        self._bot = bot
        self._paths: dict[str, str] = {}
        self._refused_until: dict[str, float] = {}
        self._limited_until: dict[str, float] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def send(self, thread: str, post: Post) -> str | None:
        """Post under the persona's name, and return the message's id; or None if the bot has to post it itself."""
        assert post.persona
        try:
            if _FORBIDDEN_NAME.search(post.persona.name) or (parent := await self._parent_of(thread)) is None:
                return None
        except TryAgain:
            return None  # a name and a picture are not worth a wait
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while (free_at := self._limited_until.get(parent, 0)) < deadline:
            await asyncio.sleep(free_at - time.monotonic())
            try:
                return await self._execute(parent, thread, post)
            except TryAgain as error:
                if error.after is None:
                    raise  # it may have arrived
                self._limited_until[parent] = time.monotonic() + error.after
        return None

    async def _execute(self, parent: str, thread: str, post: Post) -> str | None:
        assert post.persona
        body = payloads.message_body(post) | {"username": post.persona.name[:80]}
        body |= {"avatar_url": post.persona.avatar} if post.persona.avatar else {}
        for _ in range(2):  # once more if the webhook turns out to have been deleted, or moved to another channel
            if (path := await self._webhook_path(parent)) is None:
                break
            try:
                sent = await self._bot.rest.call(
                    "POST", path, body, query={"thread_id": thread, "wait": "true"}, files=post.files
                )
            except RestError as refusal:
                if refusal.code == _THREAD_LOCKED:
                    raise
                if refusal.code not in (_UNKNOWN_WEBHOOK, _UNKNOWN_CHANNEL) and refusal.status != 401:
                    log.warning("the bot speaks for %s, as the webhook was refused: %s", post.persona.name, refusal)
                    break
                self._paths.pop(parent, None)
            else:
                return str(sent["id"])
        return None

    async def edit_or_delete(
        self, method: str, thread: str, message: str, body: dict[str, Any] | None, *, urgent: bool
    ) -> None:
        parent = await self._parent_of(thread)
        if (path := parent and await self._webhook_path(parent)) is None:
            raise RestError(404, _UNKNOWN_WEBHOOK, "Unknown Webhook")
        await self._bot.rest.call(
            method, f"{path}/messages/{message}", body, query={"thread_id": thread}, urgent=urgent
        )

    async def _parent_of(self, thread: str) -> str | None:
        if known := self._bot.get_channel(int(thread)):
            return str(known.parent_id) if isinstance(known, discord.Thread) else None
        found = await self._bot.rest.call("GET", f"/channels/{thread}")  # archived threads leave the cache
        return str(found["parent_id"]) if found["type"] in _THREAD_TYPES else None

    async def _webhook_path(self, channel: str) -> str | None:
        try:
            async with asyncio.timeout(_LOOK_UP_SECONDS), self._locks[channel]:
                if channel not in self._paths and time.monotonic() > self._refused_until.get(channel, 0):
                    self._paths[channel] = await self._find_or_create(channel)
        except RestError as refusal:
            log.warning("the bot speaks for its agents in channel %s, with no webhook: %s", channel, refusal)
            self._refused_until[channel] = time.monotonic() + _ASK_AGAIN_SECONDS
        except TimeoutError:
            raise TryAgain("no webhook was found in time", after=_AFTER_SILENCE_SECONDS) from None
        return self._paths.get(channel)

    async def _find_or_create(self, channel: str) -> str:
        rest, path = self._bot.rest, f"/channels/{channel}/webhooks"
        # Only a webhook that the application owns may carry buttons.
        ours = (hook for hook in await rest.call("GET", path) if hook.get("application_id") == self._bot.app_info.id)
        hook = next((hook for hook in ours if hook.get("token")), None) or await rest.call(
            "POST", path, {"name": _WEBHOOK_NAME}
        )
        return f"/webhooks/{hook['id']}/{hook['token']}"
