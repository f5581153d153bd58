"""Reads a Discord message into what the engine hears."""

import re

import discord

from threadcrew.core.incoming import Attachment, Heard, Quote
from threadcrew.core.people import Member, Place

from .client import CrewBot

SPOKEN = (discord.MessageType.default, discord.MessageType.reply)  # the rest are Discord's own notices


def heard(bot: CrewBot, message: discord.Message, place: Place, member: Member, previous: str) -> Heard:
    replied = replied_to(message)
    own_roles = [role.id for role in message.role_mentions if _is_managed_for(role, bot)]
    written = set(message.raw_mentions) - {bot.user_id, message.author.id}  # a reply's own ping is not written
    others = [user for user in message.mentions if user.id in written]
    to_another = replied is not None and not bot.wrote(replied) and replied.author.id != message.author.id
    own_mention = "|".join([f"<@!?{bot.user_id}>", *(f"<@&{role}>" for role in own_roles)])
    files = [*message.attachments, *(file for forward in message.message_snapshots for file in forward.attachments)]
    files += replied.attachments if replied and not bot.wrote(replied) else []
    return Heard(
        id=str(message.id),
        place=place,
        member=member,
        text=re.sub(own_mention, "", message.content).strip(),
        mentions_bot=mentions(bot, message),
        mentions_others=to_another or bool(others),
        role_names={str(role.id): role.name for role in message.role_mentions},
        user_names={str(user.id): user.display_name for user in others},
        reply_to=quote(bot, replied) if replied else None,
        forwards=tuple(
            Quote(text=_with_embeds(forward.content, forward.embeds)) for forward in message.message_snapshots
        ),
        attachments=tuple(map(_attachment, files)),
        previous=previous,
    )


def quote(bot: CrewBot, message: discord.Message) -> Quote:
    parts = [_with_embeds(message.content, message.embeds)]
    parts += [_with_embeds(forward.content, forward.embeds) for forward in message.message_snapshots]
    parts += [f"[file: {file.filename}]" for file in message.attachments]
    return Quote(
        id=str(message.id),
        author=str(message.author.id),
        author_name=message.author.display_name,
        text="\n".join(part for part in parts if part),
        sent_at=message.created_at.timestamp(),
        ours=bot.wrote(message),
    )


def replied_to(message: discord.Message) -> discord.Message | None:
    resolved = message.reference.resolved if message.reference else None
    return resolved if isinstance(resolved, discord.Message) else None


def mentions(bot: CrewBot, message: discord.Message) -> bool:
    """The member picker often offers the bot's managed role in place of the bot. `@everyone` does not count."""
    by_role = any(_is_managed_for(role, bot) for role in message.role_mentions)
    return by_role or any(user.id == bot.user_id for user in message.mentions)


def addresses(bot: CrewBot, message: discord.Message) -> bool:
    replied = replied_to(message)
    return mentions(bot, message) or (replied is not None and bot.wrote(replied))


def _is_managed_for(role: discord.Role, bot: CrewBot) -> bool:
    return role.tags is not None and role.tags.bot_id == bot.user_id


def _with_embeds(content: str, embeds: list[discord.Embed]) -> str:
    parts: list[str | None] = [content]
    for embed in embeds:
        parts += [embed.author.name, embed.title, embed.url, embed.description]
        parts += [*(f"{field.name}: {field.value}" for field in embed.fields), embed.footer.text]
    return "\n".join(part for part in parts if part)


def _attachment(file: discord.Attachment) -> Attachment:
    media_type = (file.content_type or "").partition(";")[0]
    return Attachment(name=file.filename, size=file.size, media_type=media_type, url=file.url)
