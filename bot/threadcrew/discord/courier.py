"""Sends and edits posts and opens threads for the outbox, and finds a post that may have been sent already."""

import asyncio
import hashlib
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote

import discord

from threadcrew.core.chat.incoming import FoundMessage
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.chat.posts import DM_PREFIX, Envelope, NewThread, Post, Purpose, add_log_button
from threadcrew.core.formatting import truncate
from threadcrew.core.i18n import localize
from threadcrew.core.surface import PAGE_SIZE, ContentBlocked, SentMessage, TryAgain, Undeliverable

from . import message_parser, pagination, payloads
from .bot import CrewBot
from .persona_webhooks import PersonaWebhooks
from .rest import RestError

_UNKNOWN_CHANNEL, _UNKNOWN_MESSAGE, _INVALID_BODY = 10003, 10008, 50035
_ARCHIVED, _NO_HISTORY, _THREAD_EXISTS, _LOCKED = 50083, 160002, 160004, 160005
_WEBHOOK_RETRY_SECONDS, _ADD_MEMBER_SECONDS = 6, 3

_CLOCK_SKEW_SECONDS = 300
_MOST_PAGES = 50
_POSTED_TYPES = (discord.MessageType.default.value, discord.MessageType.reply.value)
_COMMAND_REPLY = discord.MessageType.chat_input_command.value
_CUSTOM_EMOJI = re.compile(r"<a?(:\w+:)\d+>")


class DiscordCourier:
    """Delivers the outbox's posts to Discord, with one attempt for each call."""

    paginate = staticmethod(pagination.paginate)

    def __init__(self, bots: Mapping[str, CrewBot]) -> None:
        self._bots = bots
        self._webhooks: dict[str, PersonaWebhooks] = {}

    async def send(self, envelope: Envelope, post: Post) -> SentMessage:
        with self._use_account(envelope.account) as bot:
            if opening := _forum_opening(envelope):
                return await _open_forum_post(bot, envelope, opening, post)
            channel = await _resolve_channel(bot, envelope)
            use_webhook = post.persona and time.time() - envelope.attempted_at < _WEBHOOK_RETRY_SECONDS
            if use_webhook and (message := await self._webhooks_of(bot).send(channel, post)):
                return SentMessage(channel, message, by_webhook=True)
            return await _create_message(bot, envelope, channel, payloads.with_persona_name(post))

    async def find(self, envelope: Envelope) -> Sequence[SentMessage]:
        with self._use_account(envelope.account) as bot:
            if opening := _forum_opening(envelope):
                return await _find_sent_forum_posts(bot, envelope, opening)
            try:
                return await _find_sent_messages(bot, envelope, await _resolve_channel(bot, envelope))
            except RestError:
                return []  # sending will meet the same refusal, or else the nonce is all that guards it

    async def edit(self, envelope: Envelope, post: Post) -> None:
        post = post if envelope.by_webhook else payloads.with_persona_name(post)
        try:
            await self._edit_or_delete(envelope, "PATCH", payloads.message_body(post, editing=True))
        except ContentBlocked:
            if not payloads.has_links(post):
                raise
            post = add_log_button(payloads.without_links(post), envelope.run)
            await self._edit_or_delete(envelope, "PATCH", payloads.message_body(post, editing=True))

    async def delete(self, envelope: Envelope) -> None:
        await self._edit_or_delete(envelope, "DELETE", None)

    async def open_thread(self, envelope: Envelope, opening: NewThread) -> str:
        """Open a thread on a sent message, add the member to it, and return its id.

        A thread has the id of the message that starts it, so a second attempt finds the first one's work.
        """
        assert envelope.message
        with self._use_account(envelope.account) as bot:
            try:
                if not _forum_opening(envelope):
                    path = f"/channels/{envelope.channel}/messages/{envelope.message}/threads"
                    await bot.rest.call("POST", path, {"name": opening.name, "auto_archive_duration": 1440})
            except RestError as refusal:
                if refusal.code != _THREAD_EXISTS:
                    raise
            with suppress(RestError, TryAgain, TimeoutError):  # the announce links to the thread in any case
                async with asyncio.timeout(_ADD_MEMBER_SECONDS):
                    await bot.rest.call("PUT", f"/channels/{envelope.message}/thread-members/{opening.member}")
        return envelope.message

    async def archive(self, envelope: Envelope) -> None:
        with self._use_account(envelope.account) as bot:
            await bot.rest.call("PATCH", f"/channels/{envelope.channel}", {"archived": True})

    async def rename(self, envelope: Envelope) -> None:
        path, body = f"/channels/{envelope.channel}", {"name": envelope.post.text}
        with self._use_account(envelope.account) as bot:
            await _call_in_thread(bot, envelope.channel, partial(bot.rest.call, "PATCH", path, body, urgent=False))

    async def check_messages(
        self, account: str, channel: str, messages: Sequence[str]
    ) -> Mapping[str, FoundMessage | None]:
        """Check the messages that lie on the page of history which ends with the first of them."""
        path, query = f"/channels/{channel}/messages", {"before": str(int(messages[0]) + 1), "limit": str(PAGE_SIZE)}
        with self._use_account(account) as bot:
            page = {message["id"]: message for message in await bot.rest.call("GET", path, query=query)}
            if not page:  # which is also the answer to a bot that may not read the history
                try:
                    data = await bot.rest.call("GET", f"{path}/{messages[0]}")
                except RestError as refusal:
                    if refusal.code != _UNKNOWN_MESSAGE:
                        raise
                else:
                    return {messages[0]: message_parser.to_found_message(bot, data)}
        oldest = min(map(int, page)) if len(page) == PAGE_SIZE else 0
        found: dict[str, FoundMessage | None] = {channel: FoundMessage()}  # a thread's id is that of a message above it
        found |= {each: message_parser.to_found_message(bot, page[each]) for each in page.keys() & messages}
        return {each: found.get(each) for each in messages if int(each) >= oldest}

    async def list_reactors(self, account: str, channel: str, message: str, emoji: str) -> Sequence[str]:
        path, users = f"/channels/{channel}/messages/{message}/reactions/{quote(emoji)}", list[Any]()
        with self._use_account(account) as bot:
            for kind in discord.ReactionType:  # super reactions are listed apart
                query = {"type": str(kind.value), "limit": str(PAGE_SIZE)}
                for _ in range(_MOST_PAGES):
                    users += (page := await bot.rest.call("GET", path, query=query))
                    if len(page) < PAGE_SIZE:
                        break
                    query["after"] = page[-1]["id"]
        return [user["id"] for user in users if not user.get("bot")]

    async def _edit_or_delete(self, envelope: Envelope, method: str, body: dict[str, Any] | None) -> None:
        assert envelope.message
        channel, message = envelope.channel, envelope.message
        urgent = _is_urgent(envelope)

        async def attempt() -> None:
            if envelope.by_webhook:
                await self._webhooks_of(bot).edit_or_delete(method, channel, message, body, urgent=urgent)
            else:
                await bot.rest.call(method, f"/channels/{channel}/messages/{message}", body, urgent=urgent)

        with self._use_account(envelope.account) as bot:
            await _call_in_thread(bot, channel, attempt)

    @contextmanager
    def _use_account(self, account: str) -> Iterator[CrewBot]:
        """Yield the bot of an account, and turn Discord's refusals into the outbox's errors."""
        if (bot := self._bots.get(account)) is None:  # what a renamed or removed account still owed
            bot = self._bots[next(iter(self._bots.values())).engine.settings.default_account]
        try:
            yield bot
        except RestError as refusal:
            if refusal.status == 401:
                raise TryAgain("Discord no longer takes the bot's token") from None
            if payloads.is_content_refused(refusal):
                raise ContentBlocked(str(refusal)) from None
            raise Undeliverable(str(refusal), gone=refusal.code in (_UNKNOWN_CHANNEL, _LOCKED)) from None

    def _webhooks_of(self, bot: CrewBot) -> PersonaWebhooks:
        if bot.account not in self._webhooks:
            self._webhooks[bot.account] = PersonaWebhooks(bot)
        return self._webhooks[bot.account]


async def _call_in_thread(bot: CrewBot, channel: str, call: Callable[[], Awaitable[object]]) -> None:
    """Make a call, opening the thread for it if that is archived. What it would correct stays false otherwise."""
    try:
        await call()
    except RestError as refusal:
        if refusal.code != _ARCHIVED:
            raise
        await bot.rest.call("PATCH", f"/channels/{channel}", {"archived": False})
        await call()
        with suppress(RestError, TryAgain):
            await bot.rest.call("PATCH", f"/channels/{channel}", {"archived": True})


def _forum_opening(envelope: Envelope) -> NewThread | None:
    return (
        envelope.new_thread if envelope.new_thread and envelope.new_thread.origin.kind is PlaceKind.FORUM_POST else None
    )


async def _resolve_channel(bot: CrewBot, envelope: Envelope) -> str:
    """Return the id of the channel that a post goes to, opening the DM if it is one."""
    if not envelope.channel.startswith(DM_PREFIX):
        return envelope.channel
    opened = await bot.rest.call(
        "POST", "/users/@me/channels", {"recipient_id": envelope.channel.removeprefix(DM_PREFIX)}
    )
    return str(opened["id"])


async def _create_message(bot: CrewBot, envelope: Envelope, channel: str, post: Post) -> SentMessage:
    """Send one message as the bot. A reply reference, links or files that Discord refuses are left off."""
    # `sent_at` sets a second message apart from a deleted first one, whose nonce Discord still holds.
    attempt = f"{envelope.id} {envelope.created_at} {envelope.sent_at} {channel}"
    body = payloads.message_body(post, silent=_is_silent(envelope))
    body |= {"nonce": hashlib.sha256(attempt.encode()).hexdigest()[:25], "enforce_nonce": True}
    urgent = _is_urgent(envelope)
    try:
        message = await bot.rest.call("POST", f"/channels/{channel}/messages", body, files=post.files, urgent=urgent)
    except RestError as refusal:
        if post.reply_to and refusal.code in (_NO_HISTORY, _INVALID_BODY):
            return await _create_message(bot, envelope, channel, replace(post, reply_to=None))
        if refusal.code == payloads.HARMFUL_LINK and payloads.has_links(post):
            return await _create_message(
                bot, envelope, channel, add_log_button(payloads.without_links(post), envelope.run)
            )
        if not post.files or not (refusal.code in payloads.NO_UPLOAD_CODES or payloads.may_be_file_refusal(refusal)):
            raise
        lighter = add_log_button(payloads.with_fewer_files(post, refusal.code), envelope.run)
        sent = await _create_message(bot, envelope, channel, lighter)
        return replace(sent, without_files=sent.without_files or refusal.code in payloads.NO_UPLOAD_CODES)
    return SentMessage(channel, message["id"])


def _is_urgent(envelope: Envelope) -> bool:
    """Whether a post goes first when the rate limit is near. A card does only while a thread waits for it."""
    if envelope.post.is_bulk or envelope.purpose is Purpose.RETRACT:
        return False
    if envelope.purpose is Purpose.REMARK:
        return envelope.message is None  # until it is posted, a result may wait behind it
    return envelope.purpose not in (Purpose.CARD, Purpose.DRAFT) or envelope.new_thread is not None


def _is_silent(envelope: Envelope) -> bool:
    """Whether a post notifies nobody. Cards and the bot's own notices do not notify; what an agent says does."""
    return envelope.purpose is Purpose.CARD or (envelope.purpose is Purpose.NOTICE and envelope.run is None)


async def _open_forum_post(bot: CrewBot, envelope: Envelope, opening: NewThread, post: Post) -> SentMessage:
    tags = (await bot.rest.call("GET", f"/channels/{opening.origin.channel}")).get("applied_tags", [])
    forum = bot.get_channel(int(envelope.channel))
    if isinstance(forum, discord.ForumChannel) and not forum.permissions_for(forum.guild.me).manage_threads:
        reserved = {str(tag.id) for tag in forum.available_tags if tag.moderated}
        tags = [tag for tag in tags if tag not in reserved]
    body = {"name": opening.name, "applied_tags": tags, "message": payloads.message_body(post, silent=True)}
    thread = await bot.rest.call("POST", f"/channels/{envelope.channel}/threads", body)
    return SentMessage(thread["id"], thread["id"])


async def _find_sent_messages(bot: CrewBot, envelope: Envelope, channel: str) -> list[SentMessage]:
    """Search a channel's history for the copies of a post whose delivery is in doubt."""
    # Discord's own notices, such as a thread's start, bear the bot's name too, and are as empty as a lone file.
    types = (*_POSTED_TYPES, _COMMAND_REPLY) if envelope.purpose is Purpose.CARD else _POSTED_TYPES
    tried = Post(envelope.attempted_text or "", persona=envelope.post.persona)
    forms = (tried, payloads.with_persona_name(tried))
    texts = [post.text for post in (*forms, *map(payloads.without_links, forms))]
    whole, noted = (
        {_comparable_text(text + note) for text in texts} for note in ("", localize(payloads.FILES_REFUSED_NOTE))
    )
    after, found = _earliest_possible_id(envelope), []
    for _ in range(_MOST_PAGES):
        page = await bot.rest.call("GET", f"/channels/{channel}/messages", query={"after": str(after), "limit": "100"})
        for message in sorted(page, key=lambda message: int(message["id"])):
            after, own = int(message["id"]), message["author"]["id"] == str(bot.user_id)
            by_webhook = not own and tried.persona is not None and message.get("application_id") == bot.app_info.id
            if message["type"] not in types or not (own or by_webhook):
                continue
            # Without the Message Content intent, a webhook's messages come back empty.
            if (gist := _comparable_text(message["content"])) in whole or (
                by_webhook and not bot.app_info.has_content_intent
            ):
                found.append(SentMessage(channel, message["id"], by_webhook))
            elif gist in noted:
                found.append(SentMessage(channel, message["id"], without_files=not message["attachments"]))
        if len(page) < 100:
            break
    return found


async def _find_sent_forum_posts(bot: CrewBot, envelope: Envelope, opening: NewThread) -> list[SentMessage]:
    """Search a forum for the copies of a forum post whose delivery is in doubt."""
    threads: list[dict[str, Any]] = []
    for path in (
        f"/guilds/{opening.origin.guild}/threads/active",
        f"/channels/{envelope.channel}/threads/archived/public",
    ):
        with suppress(RestError):
            threads += (await bot.rest.call("GET", path))["threads"]
    wanted, after = (
        (envelope.channel, str(bot.user_id), _comparable_text(opening.name)),
        _earliest_possible_id(envelope),
    )
    ids = (int(t["id"]) for t in threads if (t["parent_id"], t["owner_id"], _comparable_text(t["name"])) == wanted)
    return [SentMessage(str(thread), str(thread)) for thread in sorted(ids) if thread > after]


def _earliest_possible_id(envelope: Envelope) -> int:
    return discord.utils.time_snowflake(datetime.fromtimestamp(envelope.attempted_at - _CLOCK_SKEW_SECONDS, UTC))


def _comparable_text(text: str) -> str:
    """Reduce text to its letters and digits, for comparing.

    Discord strips some characters, and turns an emoji that the bot may not use into its name.
    """
    return re.sub(r"\W+", "", _CUSTOM_EMOJI.sub(r"\1", truncate(text, payloads.MAX_CONTENT)))
