"""Posts, edits and opens threads for the outbox, and looks for what may have arrived already."""

import hashlib
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import discord

from threadcrew.core.people import PlaceKind
from threadcrew.core.posts import DM_PREFIX, Envelope, Opening, Post, Purpose
from threadcrew.core.surface import Sent, TryAgain, Undeliverable

from . import payloads, splitting
from .api import Refused
from .client import CrewBot
from .webhooks import Webhooks

_UNKNOWN_CHANNEL, _TOO_LARGE, _NO_PERMISSION, _INVALID_BODY = 10003, 40005, 50013, 50035
_ARCHIVED, _NO_HISTORY, _THREAD_EXISTS, _LOCKED = 50083, 160002, 160004, 160005
_CLOCK_SKEW_SECONDS = 300
_SCAN_PAGES = 50
_WEBHOOK_PATIENCE_SECONDS = 6
_NO_FILES = "\n-# Discord refused the files that go with this."


class DiscordCourier:
    paginate = staticmethod(splitting.paginate)

    def __init__(self, bots: Mapping[str, CrewBot]) -> None:
        self._bots = bots
        self._webhooks: dict[str, Webhooks] = {}

    async def send(self, envelope: Envelope, post: Post) -> Sent:
        with self._acting_for(envelope) as bot:
            if opening := _forum_post(envelope):
                return await _open_forum_post(bot, envelope, opening, post)
            channel = await _channel(bot, envelope)
            use_webhook = post.persona and time.time() - envelope.tried_at < _WEBHOOK_PATIENCE_SECONDS
            if use_webhook and (message := await self._webhooks_of(bot).send(channel, post)):
                return Sent(channel, message, by_webhook=True)
            return Sent(channel, await _create(bot, envelope, channel, payloads.named(post)))

    async def find(self, envelope: Envelope) -> Sequence[Sent]:
        with self._acting_for(envelope) as bot:
            if opening := _forum_post(envelope):
                active = await bot.api.call("GET", f"/guilds/{opening.origin.guild}/threads/active")
                wanted = (envelope.channel, str(bot.user_id), _gist(opening.name))
                found = (t for t in active["threads"] if (t["parent_id"], t["owner_id"], _gist(t["name"])) == wanted)
                return [Sent(thread["id"], thread["id"]) for thread in found]
            try:
                return await _scan(bot, envelope, await _channel(bot, envelope))
            except Refused:
                return []  # sending will meet the same refusal, or else the nonce is all that guards it

    async def edit(self, envelope: Envelope, post: Post) -> None:
        body = payloads.message(post if envelope.by_webhook else payloads.named(post), editing=True)
        await self._change(envelope, "PATCH", body)

    async def delete(self, envelope: Envelope) -> None:
        await self._change(envelope, "DELETE", None)

    async def open_thread(self, envelope: Envelope, opening: Opening) -> str:
        """A thread has the id of the message that starts it, so a second attempt finds the first one's work."""
        assert envelope.message
        with self._acting_for(envelope) as bot:
            try:
                if not _forum_post(envelope):
                    path = f"/channels/{envelope.channel}/messages/{envelope.message}/threads"
                    await bot.api.call("POST", path, {"name": opening.name, "auto_archive_duration": 1440})
            except Refused as refusal:
                if refusal.code != _THREAD_EXISTS:
                    raise
            with suppress(Refused):
                await bot.api.call("PUT", f"/channels/{envelope.message}/thread-members/{opening.member}")
        return envelope.message

    async def archive(self, envelope: Envelope) -> None:
        with self._acting_for(envelope) as bot:
            await bot.api.call("PATCH", f"/channels/{envelope.channel}", {"archived": True})

    async def _change(self, envelope: Envelope, method: str, body: dict[str, Any] | None) -> None:
        assert envelope.message
        channel, message = envelope.channel, envelope.message
        urgent = envelope.purpose not in (Purpose.CARD, Purpose.DRAFT)

        async def attempt() -> None:
            if envelope.by_webhook:
                await self._webhooks_of(bot).change(method, channel, message, body, urgent=urgent)
            else:
                await bot.api.call(method, f"/channels/{channel}/messages/{message}", body, urgent=urgent)

        with self._acting_for(envelope) as bot:
            try:
                await attempt()
            except Refused as refusal:
                if refusal.code != _ARCHIVED:
                    raise
                # A card that is left saying "running" would be false for good.
                await bot.api.call("PATCH", f"/channels/{channel}", {"archived": False})
                await attempt()
                with suppress(Refused, TryAgain):
                    await bot.api.call("PATCH", f"/channels/{channel}", {"archived": True})

    @contextmanager
    def _acting_for(self, envelope: Envelope) -> Iterator[CrewBot]:
        if (bot := self._bots.get(envelope.account)) is None:
            raise Undeliverable(f"the account {envelope.account} is no longer in the config")
        try:
            yield bot
        except Refused as refusal:
            if refusal.status == 401:
                raise TryAgain("Discord no longer takes the bot's token") from None
            raise Undeliverable(str(refusal), gone=refusal.code in (_UNKNOWN_CHANNEL, _LOCKED)) from None

    def _webhooks_of(self, bot: CrewBot) -> Webhooks:
        if bot.account not in self._webhooks:
            self._webhooks[bot.account] = Webhooks(bot)
        return self._webhooks[bot.account]


def _forum_post(envelope: Envelope) -> Opening | None:
    return envelope.opens if envelope.opens and envelope.opens.origin.kind is PlaceKind.FORUM_POST else None


async def _channel(bot: CrewBot, envelope: Envelope) -> str:
    if not envelope.channel.startswith(DM_PREFIX):
        return envelope.channel
    opened = await bot.api.call(
        "POST", "/users/@me/channels", {"recipient_id": envelope.channel.removeprefix(DM_PREFIX)}
    )
    return str(opened["id"])


async def _create(bot: CrewBot, envelope: Envelope, channel: str, post: Post) -> str:
    """What Discord refuses of a post's trimmings is left off, so that its words still arrive."""
    nonce = hashlib.sha256(f"{envelope.id} {envelope.created_at} {channel}".encode()).hexdigest()[:25]
    body = payloads.message(post) | {"nonce": nonce, "enforce_nonce": True}
    try:
        urgent = envelope.purpose not in (Purpose.CARD, Purpose.DRAFT) or envelope.opens is not None
        return str(
            (await bot.api.call("POST", f"/channels/{channel}/messages", body, files=post.files, urgent=urgent))["id"]
        )
    except Refused as refusal:
        if post.reply_to and refusal.code in (_NO_HISTORY, _INVALID_BODY):
            return await _create(bot, envelope, channel, replace(post, reply_to=None))
        if post.files and refusal.code in (_NO_PERMISSION, _TOO_LARGE):
            return await _create(bot, envelope, channel, replace(post, text=post.text + _NO_FILES, files=()))
        raise


async def _open_forum_post(bot: CrewBot, envelope: Envelope, opening: Opening, post: Post) -> Sent:
    origin = await bot.api.call("GET", f"/channels/{opening.origin.channel}")
    body = {"name": opening.name, "applied_tags": origin.get("applied_tags", []), "message": payloads.message(post)}
    thread = await bot.api.call("POST", f"/channels/{envelope.channel}/threads", body)
    return Sent(thread["id"], thread["id"])


async def _scan(bot: CrewBot, envelope: Envelope, channel: str) -> list[Sent]:
    tried = Post(envelope.tried or "", persona=envelope.post.persona)
    forms = {_gist(post.text + note) for post in (tried, payloads.named(tried)) for note in ("", _NO_FILES)}
    after = discord.utils.time_snowflake(datetime.fromtimestamp(envelope.tried_at - _CLOCK_SKEW_SECONDS, UTC))
    found = []
    for _ in range(_SCAN_PAGES):
        page = await bot.api.call("GET", f"/channels/{channel}/messages", query={"after": str(after), "limit": "100"})
        for message in sorted(page, key=lambda message: int(message["id"])):
            after, own = int(message["id"]), message["author"]["id"] == str(bot.user_id)
            by_webhook = not own and message.get("application_id") == bot.about.id
            # Without the Message Content intent, a webhook's messages come back empty.
            unreadable = by_webhook and not bot.about.reads_messages
            if unreadable or ((own or by_webhook) and _gist(message["content"]) in forms):
                found.append(Sent(channel, message["id"], by_webhook))
        if len(page) < 100:
            break
    return found


def _gist(text: str) -> str:
    """Discord may strip characters from what it is sent, so only letters and digits are compared."""
    return re.sub(r"\W+", "", text)
