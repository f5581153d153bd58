"""Looks on Discord for a post whose fate is unknown."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import discord

from threadcrew.core.chat.posts import Envelope, NewThread, Post, Purpose
from threadcrew.core.formatting import truncate
from threadcrew.core.surface import SentMessage

from . import payloads, trimming
from .api import Refused
from .client import CrewBot

_CLOCK_SKEW_SECONDS = 300
_MOST_PAGES = 50
_POSTED = (discord.MessageType.default.value, discord.MessageType.reply.value)
_COMMAND_REPLY = discord.MessageType.chat_input_command.value
_CUSTOM_EMOJI = re.compile(r"<a?(:\w+:)\d+>")


async def messages(bot: CrewBot, envelope: Envelope, channel: str) -> list[SentMessage]:
    # Discord's own notices, such as a thread's start, bear the bot's name too, and are as empty as a lone file.
    types = (*_POSTED, _COMMAND_REPLY) if envelope.purpose is Purpose.CARD else _POSTED
    tried = Post(envelope.tried or "", persona=envelope.post.persona)
    forms = (tried, payloads.named(tried))
    texts = [post.text for post in (*forms, *map(trimming.without_links, forms))]
    whole, noted = ({_gist(text + note) for text in texts} for note in ("", trimming.NO_FILES))
    after, found = _earliest(envelope), []
    for _ in range(_MOST_PAGES):
        page = await bot.api.call("GET", f"/channels/{channel}/messages", query={"after": str(after), "limit": "100"})
        for message in sorted(page, key=lambda message: int(message["id"])):
            after, own = int(message["id"]), message["author"]["id"] == str(bot.user_id)
            by_webhook = not own and tried.persona is not None and message.get("application_id") == bot.about.id
            if message["type"] not in types or not (own or by_webhook):
                continue
            # Without the Message Content intent, a webhook's messages come back empty.
            if (gist := _gist(message["content"])) in whole or (by_webhook and not bot.about.reads_messages):
                found.append(SentMessage(channel, message["id"], by_webhook))
            elif gist in noted:
                found.append(SentMessage(channel, message["id"], without_files=not message["attachments"]))
        if len(page) < 100:
            break
    return found


async def forum_posts(bot: CrewBot, envelope: Envelope, opening: NewThread) -> list[SentMessage]:
    threads: list[dict[str, Any]] = []
    for path in (
        f"/guilds/{opening.origin.guild}/threads/active",
        f"/channels/{envelope.channel}/threads/archived/public",
    ):
        with suppress(Refused):
            threads += (await bot.api.call("GET", path))["threads"]
    wanted, after = (envelope.channel, str(bot.user_id), _gist(opening.name)), _earliest(envelope)
    ids = (int(t["id"]) for t in threads if (t["parent_id"], t["owner_id"], _gist(t["name"])) == wanted)
    return [SentMessage(str(thread), str(thread)) for thread in sorted(ids) if thread > after]


def _earliest(envelope: Envelope) -> int:
    return discord.utils.time_snowflake(datetime.fromtimestamp(envelope.tried_at - _CLOCK_SKEW_SECONDS, UTC))


def _gist(text: str) -> str:
    """Discord strips characters, and turns an emoji that the bot may not use into its name. Letters and digits stay."""
    return re.sub(r"\W+", "", _CUSTOM_EMOJI.sub(r"\1", truncate(text, payloads.MAX_CONTENT)))
