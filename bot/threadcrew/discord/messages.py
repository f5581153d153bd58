"""Reads a Discord message into what the engine hears."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import discord

from threadcrew.core.chat.incoming import Attachment, ChatMessage, IncomingMessage
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.policy.routing import find_mentioned_users

from .client import CrewBot

_PERSON = re.compile(r"<@!?(\d+)>")
# The rest are Discord's own notices.
SPOKEN = (
    discord.MessageType.default,
    discord.MessageType.reply,
    discord.MessageType.chat_input_command,
    discord.MessageType.context_menu_command,
)


def heard(bot: CrewBot, message: discord.Message, place: Place, member: Member, previous: str) -> IncomingMessage:
    replied, roles = replied_to(message), _roles(message)
    written = set(message.raw_mentions) - {bot.user_id, message.author.id}  # a reply's own ping is not written
    others = [user for user in message.mentions if user.id in written]
    to_another = replied is not None and not bot.wrote(replied) and replied.author.id != message.author.id
    own_mention = "|".join([f"<@!?{bot.user_id}>", *(f"<@&{role.id}>" for role in roles if _is_managed_for(role, bot))])
    # Kept apart from the text, in which a name would call an agent. A person's embeds are only link previews.
    enclosed = [*map(_shown, message.message_snapshots), _lines(_layout(message)) if member.bot else ""]
    return IncomingMessage(
        id=str(message.id),
        place=place,
        member=member,
        text=_lines([re.sub(own_mention, "", message.content).strip(), *_extras(message)]),
        mentions_bot=mentions(bot, message),
        mentions_others=to_another or bool(others),
        role_names={str(role.id): role.name for role in roles},
        user_names={str(user.id): user.display_name for user in others},
        reply_to=quote(bot, replied) if replied else None,
        forwards=tuple(ChatMessage(text=text) for text in enclosed if text),
        attachments=attachments(bot, message),
        opens_thread=_opens_thread(message),
        previous=previous,
    )


def quote(bot: CrewBot, message: discord.Message) -> ChatMessage:
    names = {str(user.id): f"@{user.display_name}" for user in message.mentions}
    text = _lines([_shown(message), *(f"[forwarded] {_shown(each)}" for each in message.message_snapshots)])
    named = _PERSON.sub(lambda mention: names.get(mention[1], mention[0]), text)
    return ChatMessage(
        id=str(message.id),
        author=str(message.author.id),
        author_name=message.author.display_name,
        text=_lines([named, *(f"[file: {file.filename}]" for file in files(message))]),
        sent_at=message.created_at.timestamp(),
        ours=bot.wrote(message),
        mentioned=tuple(map(str, message.raw_mentions)),
        is_forward=bool(message.message_snapshots),
        attachments=attachments(bot, message),
    )


def replied_to(message: discord.Message) -> discord.Message | None:
    resolved = message.reference.resolved if message.reference else None
    return resolved if isinstance(resolved, discord.Message) else None


def mentions(bot: CrewBot, message: discord.Message) -> bool:
    """The member picker often offers the bot's managed role in place of the bot. `@everyone` does not count.

    A bot can suppress its mentions, and Discord then leaves them out of the message's list.
    """
    if message.author.bot and str(bot.user_id) in find_mentioned_users(message.content):
        return True
    by_role = any(_is_managed_for(role, bot) for role in _roles(message))
    return by_role or any(user.id == bot.user_id for user in message.mentions)


def is_for_sibling(bot: CrewBot, message: discord.Message) -> bool:
    """Of several accounts, one that is named goes before one that is only replied to."""
    siblings = [other for other in bot.siblings if other is not bot]
    if not siblings or _names(bot, message):
        return False
    replied = replied_to(message)
    return any(mentions(other, message) or (replied is not None and other.wrote(replied)) for other in siblings)


def is_withheld(bot: CrewBot, message: discord.Message) -> bool:
    """Without the Message Content intent, Discord empties a server's messages unless they ping the bot's user."""
    return not (bot.about.reads_messages or message.guild is None or message.content or files(message))


def _opens_thread(message: discord.Message) -> bool:
    """A forum post's first message has the post's id. In other threads, Discord's count so far has to tell."""
    thread = message.channel
    fresh = isinstance(thread, discord.Thread) and not thread.message_count and thread.owner_id == message.author.id
    return fresh or message.id == thread.id


def _names(bot: CrewBot, message: discord.Message) -> bool:
    replied = replied_to(message)
    by_reply_alone = replied is not None and bot.wrote(replied) and bot.user_id not in message.raw_mentions
    return any(_is_managed_for(role, bot) for role in _roles(message)) or (
        mentions(bot, message) and not by_reply_alone
    )


def _roles(message: discord.Message) -> list[discord.Role]:
    """Discord lists only the roles that were pinged, and most members may not ping a bot's role."""
    if "<@&" not in message.content or message.guild is None or message.author.bot:
        return message.role_mentions
    return [role for written in message.raw_role_mentions if (role := message.guild.get_role(written))]


def _is_managed_for(role: discord.Role, bot: CrewBot) -> bool:
    return role.tags is not None and role.tags.bot_id == bot.user_id


def files(message: discord.Message) -> list[discord.Attachment]:
    return [*message.attachments, *(file for forward in message.message_snapshots for file in forward.attachments)]


def _shown(message: discord.Message | discord.MessageSnapshot) -> str:
    return _lines([message.content, *_layout(message), *_extras(message)])


def _layout(message: discord.Message | discord.MessageSnapshot) -> Iterator[str | None]:
    for embed in message.embeds:
        yield from (embed.author.name, embed.title, embed.url, embed.description)
        yield from (*(f"{field.name}: {field.value}" for field in embed.fields), embed.footer.text)
    yield from _texts(message.components)


def _texts(components: Iterable[discord.Component]) -> Iterator[str]:
    for component in components:
        if isinstance(component, discord.TextDisplay):
            yield component.content
        yield from _texts(getattr(component, "children", ()))


def _extras(message: discord.Message | discord.MessageSnapshot) -> Iterator[str]:
    yield from (f"[sticker: {sticker.name}]" for sticker in message.stickers)
    if isinstance(message, discord.Message) and (poll := message.poll):
        yield f"[poll: {poll.question} ({' / '.join(answer.text for answer in poll.answers)})]"


def _lines(parts: Iterable[str | None]) -> str:
    return "\n".join(part for part in parts if part)


def attachments(bot: CrewBot, message: discord.Message) -> tuple[Attachment, ...]:
    channel = str(message.channel.id)
    return tuple(
        replace(attachment(file), id=str(file.id), account=bot.account, channel=channel, message=str(message.id))
        for file in files(message)
    )


def attachment(file: discord.Attachment) -> Attachment:
    media_type = (file.content_type or "").partition(";")[0]
    return Attachment(name=file.filename, size=file.size, media_type=media_type, url=file.url)
