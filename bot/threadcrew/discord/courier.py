"""Posts, edits and opens threads for the outbox."""

import asyncio
import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import discord

from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.chat.posts import DM_PREFIX, Envelope, NewThread, Post, Purpose, add_log_button
from threadcrew.core.surface import ContentBlocked, SentMessage, TryAgain, Undeliverable

from . import payloads, searching, splitting, trimming
from .api import Refused
from .client import CrewBot
from .webhooks import Webhooks

_UNKNOWN_CHANNEL, _INVALID_BODY = 10003, 50035
_ARCHIVED, _NO_HISTORY, _THREAD_EXISTS, _LOCKED = 50083, 160002, 160004, 160005
_WEBHOOK_PATIENCE_SECONDS, _INVITING_SECONDS = 6, 3


class DiscordCourier:
    paginate = staticmethod(splitting.paginate)

    def __init__(self, bots: Mapping[str, CrewBot]) -> None:
        self._bots = bots
        self._webhooks: dict[str, Webhooks] = {}

    async def send(self, envelope: Envelope, post: Post) -> SentMessage:
        with self._acting_for(envelope) as bot:
            if opening := _forum_post(envelope):
                return await _open_forum_post(bot, envelope, opening, post)
            channel = await _channel(bot, envelope)
            use_webhook = post.persona and time.time() - envelope.tried_at < _WEBHOOK_PATIENCE_SECONDS
            if use_webhook and (message := await self._webhooks_of(bot).send(channel, post)):
                return SentMessage(channel, message, by_webhook=True)
            return await _create(bot, envelope, channel, payloads.named(post))

    async def find(self, envelope: Envelope) -> Sequence[SentMessage]:
        with self._acting_for(envelope) as bot:
            if opening := _forum_post(envelope):
                return await searching.forum_posts(bot, envelope, opening)
            try:
                return await searching.messages(bot, envelope, await _channel(bot, envelope))
            except Refused:
                return []  # sending will meet the same refusal, or else the nonce is all that guards it

    async def edit(self, envelope: Envelope, post: Post) -> None:
        post = post if envelope.by_webhook else payloads.named(post)
        try:
            await self._change(envelope, "PATCH", payloads.message(post, editing=True))
        except ContentBlocked:
            if not trimming.has_links(post):
                raise
            post = add_log_button(trimming.without_links(post), envelope.run)
            await self._change(envelope, "PATCH", payloads.message(post, editing=True))

    async def delete(self, envelope: Envelope) -> None:
        await self._change(envelope, "DELETE", None)

    async def open_thread(self, envelope: Envelope, opening: NewThread) -> str:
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
            with suppress(Refused, TryAgain, TimeoutError):  # the announce links to the thread in any case
                async with asyncio.timeout(_INVITING_SECONDS):
                    await bot.api.call("PUT", f"/channels/{envelope.message}/thread-members/{opening.member}")
        return envelope.message

    async def archive(self, envelope: Envelope) -> None:
        with self._acting_for(envelope) as bot:
            await bot.api.call("PATCH", f"/channels/{envelope.channel}", {"archived": True})

    async def _change(self, envelope: Envelope, method: str, body: dict[str, Any] | None) -> None:
        assert envelope.message
        channel, message = envelope.channel, envelope.message
        urgent = _is_urgent(envelope)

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
            if trimming.blames_words(refusal):
                raise ContentBlocked(str(refusal)) from None
            raise Undeliverable(str(refusal), gone=refusal.code in (_UNKNOWN_CHANNEL, _LOCKED)) from None

    def _webhooks_of(self, bot: CrewBot) -> Webhooks:
        if bot.account not in self._webhooks:
            self._webhooks[bot.account] = Webhooks(bot)
        return self._webhooks[bot.account]


def _forum_post(envelope: Envelope) -> NewThread | None:
    return envelope.opens if envelope.opens and envelope.opens.origin.kind is PlaceKind.FORUM_POST else None


async def _channel(bot: CrewBot, envelope: Envelope) -> str:
    if not envelope.channel.startswith(DM_PREFIX):
        return envelope.channel
    opened = await bot.api.call(
        "POST", "/users/@me/channels", {"recipient_id": envelope.channel.removeprefix(DM_PREFIX)}
    )
    return str(opened["id"])


async def _create(bot: CrewBot, envelope: Envelope, channel: str, post: Post) -> SentMessage:
    """What Discord refuses of a post's trimmings is left off, so that its words still arrive."""
    # `sent_at` sets a second message apart from a deleted first one, whose nonce Discord still holds.
    attempt = f"{envelope.id} {envelope.created_at} {envelope.sent_at} {channel}"
    body = payloads.message(post, silent=_is_aside(envelope))
    body |= {"nonce": hashlib.sha256(attempt.encode()).hexdigest()[:25], "enforce_nonce": True}
    urgent = _is_urgent(envelope)
    try:
        message = await bot.api.call("POST", f"/channels/{channel}/messages", body, files=post.files, urgent=urgent)
    except Refused as refusal:
        if post.reply_to and refusal.code in (_NO_HISTORY, _INVALID_BODY):
            return await _create(bot, envelope, channel, replace(post, reply_to=None))
        if refusal.code == trimming.HARMFUL_LINK and trimming.has_links(post):
            return await _create(bot, envelope, channel, add_log_button(trimming.without_links(post), envelope.run))
        if not post.files or not (refusal.code in trimming.NO_UPLOADS or trimming.may_blame_a_file(refusal)):
            raise
        lighter = add_log_button(trimming.with_fewer_files(post, refusal.code), envelope.run)
        sent = await _create(bot, envelope, channel, lighter)
        return replace(sent, without_files=sent.without_files or refusal.code in trimming.NO_UPLOADS)
    return SentMessage(channel, message["id"])


def _is_urgent(envelope: Envelope) -> bool:
    """A card is, only while a thread waits for it."""
    return envelope.purpose not in (Purpose.CARD, Purpose.DRAFT) or envelope.opens is not None


def _is_aside(envelope: Envelope) -> bool:
    """Cards and the bot's own notices sound no bell. What an agent says does."""
    return envelope.purpose is Purpose.CARD or (envelope.purpose is Purpose.NOTICE and envelope.run is None)


async def _open_forum_post(bot: CrewBot, envelope: Envelope, opening: NewThread, post: Post) -> SentMessage:
    tags = (await bot.api.call("GET", f"/channels/{opening.origin.channel}")).get("applied_tags", [])
    forum = bot.get_channel(int(envelope.channel))
    if isinstance(forum, discord.ForumChannel) and not forum.permissions_for(forum.guild.me).manage_threads:
        reserved = {str(tag.id) for tag in forum.available_tags if tag.moderated}
        tags = [tag for tag in tags if tag not in reserved]
    body = {"name": opening.name, "applied_tags": tags, "message": payloads.message(post, silent=True)}
    thread = await bot.api.call("POST", f"/channels/{envelope.channel}/threads", body)
    return SentMessage(thread["id"], thread["id"])
