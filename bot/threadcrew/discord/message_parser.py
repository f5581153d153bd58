"""Converts Discord's messages into the engine's records."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import discord

from threadcrew.core.chat.incoming import Attachment, ChatMessage, Edit, FoundMessage, IncomingMessage
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.policy.routing import find_mentioned_users

from .bot import CrewBot

_USER_MENTION = re.compile(r"<@!?(\d+)>")
# The rest are Discord's own notices.
USER_MESSAGE_TYPES = (
    discord.MessageType.default,
    discord.MessageType.reply,
    discord.MessageType.chat_input_command,
    discord.MessageType.context_menu_command,
)


def to_incoming_message(
    bot: CrewBot, message: discord.Message, place: Place, member: Member, previous: str
) -> IncomingMessage:
    """Convert a message that the engine may have to answer, with its mentions, reply and files."""
    replied, roles = get_replied_message(message), _mentioned_roles(message)
    written = set(message.raw_mentions) - {bot.user_id, message.author.id}  # a reply's own ping is not written
    others = [user for user in message.mentions if user.id in written]
    to_another = replied is not None and not bot.is_own_message(replied) and replied.author.id != message.author.id
    # Kept apart from the text, in which a name would call an agent. A person's embeds are only link previews.
    enclosed = [
        *map(_visible_text, message.message_snapshots),
        _join_lines(_embed_and_component_texts(message)) if member.bot else "",
    ]
    return IncomingMessage(
        id=str(message.id),
        place=place,
        member=member,
        text=_strip_own_mention(bot, message),
        mentions_bot=mentions_bot(bot, message),
        mentions_others=to_another or bool(others),
        role_names={str(role.id): role.name for role in roles},
        user_names={str(user.id): user.display_name for user in others},
        reply_to=to_chat_message(bot, replied) if replied else None,
        forwards=tuple(ChatMessage(text=text) for text in enclosed if text),
        attachments=to_attachments(bot, message),
        opens_thread=_opens_thread(message),
        previous=previous,
        edited_at=message.edited_at.timestamp() if message.edited_at else 0,
    )


def to_found_message(bot: CrewBot, data: Any) -> FoundMessage:
    """Take from a message's JSON its reactions, and its edit unless the bot made that."""
    reactions = {each["emoji"]["name"]: each["count"] for each in data.get("reactions", ()) if not each["emoji"]["id"]}
    if data.get("edited_timestamp"):
        channel = bot.get_partial_messageable(int(data["channel_id"]))
        message = discord.Message(state=bot._connection, channel=channel, data=data)
        if message.edited_at and not bot.is_own_message(message):
            edit = Edit(_strip_own_mention(bot, message), to_attachments(bot, message), message.edited_at.timestamp())
            return FoundMessage(edit, reactions)
    return FoundMessage(None, reactions)


def _strip_own_mention(bot: CrewBot, message: discord.Message) -> str:
    roles = (role for role in _mentioned_roles(message) if _is_managed_for(role, bot))
    own_mention = "|".join([f"<@!?{bot.user_id}>", *(f"<@&{role.id}>" for role in roles)])
    return _join_lines([re.sub(own_mention, "", message.content).strip(), *_sticker_and_poll_texts(message)])


def to_chat_message(bot: CrewBot, message: discord.Message) -> ChatMessage:
    """Convert a message that is read as context, with its mentions written as names."""
    names = {str(user.id): f"@{user.display_name}" for user in message.mentions}
    text = _join_lines(
        [_visible_text(message), *(f"[forwarded] {_visible_text(each)}" for each in message.message_snapshots)]
    )
    replied = get_replied_message(message)
    is_reply = message.type is discord.MessageType.reply
    named = _USER_MENTION.sub(lambda mention: names.get(mention[1], mention[0]), text)
    return ChatMessage(
        id=str(message.id),
        author=str(message.author.id),
        author_name=message.author.display_name,
        text=_join_lines([named, *(f"[file: {file.filename}]" for file in list_files(message))]),
        sent_at=message.created_at.timestamp(),
        ours=bot.is_own_message(message),
        mentioned=tuple(map(str, message.raw_mentions)),
        addresses_bot=mentions_bot(bot, message) or (replied is not None and bot.is_own_message(replied)),
        replies_to=str(replied.author.id) if replied else "",
        replied_message=str(message.reference.message_id or "") if is_reply and message.reference else "",
        attachments=to_attachments(bot, message),
    )


def get_replied_message(message: discord.Message) -> discord.Message | None:
    resolved = message.reference.resolved if message.reference else None
    return resolved if isinstance(resolved, discord.Message) else None


def mentions_bot(bot: CrewBot, message: discord.Message) -> bool:
    """Whether a message mentions the bot or its managed role. The member picker often offers the bot's managed role in
    place of the bot. `@everyone` does not count.

    A bot can suppress its mentions, and Discord then leaves them out of the message's list.
    """
    if message.author.bot and str(bot.user_id) in find_mentioned_users(message.content):
        return True
    by_role = any(_is_managed_for(role, bot) for role in _mentioned_roles(message))
    return by_role or any(user.id == bot.user_id for user in message.mentions)


def is_for_other_account(bot: CrewBot, message: discord.Message) -> bool:
    """Whether another of this process's accounts should answer a message.

    Of several accounts, one that is named goes before one that is only replied to.
    """
    siblings = [other for other in bot.siblings if other is not bot]
    if not siblings or _names_bot(bot, message):
        return False
    replied = get_replied_message(message)
    return any(
        mentions_bot(other, message) or (replied is not None and other.is_own_message(replied)) for other in siblings
    )


def is_content_hidden(bot: CrewBot, message: discord.Message) -> bool:
    """Whether Discord has removed a message's content.

    Without the Message Content intent, Discord empties a server's messages unless they ping the bot's user.
    """
    return not (bot.app_info.has_content_intent or message.guild is None or message.content or list_files(message))


def _opens_thread(message: discord.Message) -> bool:
    """Whether a message is the first of its thread.

    A forum post's first message has the post's id. In other threads, Discord's count so far has to tell.
    """
    thread = message.channel
    fresh = isinstance(thread, discord.Thread) and not thread.message_count and thread.owner_id == message.author.id
    return fresh or message.id == thread.id


def _names_bot(bot: CrewBot, message: discord.Message) -> bool:
    """Whether a message mentions the bot other than by replying to it."""
    replied = get_replied_message(message)
    by_reply_alone = replied is not None and bot.is_own_message(replied) and bot.user_id not in message.raw_mentions
    return any(_is_managed_for(role, bot) for role in _mentioned_roles(message)) or (
        mentions_bot(bot, message) and not by_reply_alone
    )


def _mentioned_roles(message: discord.Message) -> list[discord.Role]:
    """Return the roles that a message's text mentions.

    Discord lists only the roles that were pinged, and most members may not ping a bot's role.
    """
    if "<@&" not in message.content or message.guild is None or message.author.bot:
        return message.role_mentions
    return [role for written in message.raw_role_mentions if (role := message.guild.get_role(written))]


def _is_managed_for(role: discord.Role, bot: CrewBot) -> bool:
    return role.tags is not None and role.tags.bot_id == bot.user_id


def list_files(message: discord.Message) -> list[discord.Attachment]:
    """Return a message's attachments, with those of the messages that it forwards."""
    return [*message.attachments, *(file for forward in message.message_snapshots for file in forward.attachments)]


def _visible_text(message: discord.Message | discord.MessageSnapshot) -> str:
    return _join_lines([message.content, *_embed_and_component_texts(message), *_sticker_and_poll_texts(message)])


def _embed_and_component_texts(message: discord.Message | discord.MessageSnapshot) -> Iterator[str | None]:
    for embed in message.embeds:
        yield from (embed.author.name, embed.title, embed.url, embed.description)
        yield from (*(f"{field.name}: {field.value}" for field in embed.fields), embed.footer.text)
    yield from _component_texts(message.components)


def _component_texts(components: Iterable[discord.Component]) -> Iterator[str]:
    for component in components:
        if isinstance(component, discord.TextDisplay):
            yield component.content
        yield from _component_texts(getattr(component, "children", ()))


def _sticker_and_poll_texts(message: discord.Message | discord.MessageSnapshot) -> Iterator[str]:
    yield from (f"[sticker: {sticker.name}]" for sticker in message.stickers)
    if isinstance(message, discord.Message) and (poll := message.poll):
        yield f"[poll: {poll.question} ({' / '.join(answer.text for answer in poll.answers)})]"


def _join_lines(parts: Iterable[str | None]) -> str:
    return "\n".join(part for part in parts if part)


def to_attachments(bot: CrewBot, message: discord.Message) -> tuple[Attachment, ...]:
    """Convert a message's files, with what it takes to fetch each again once its address has expired."""
    channel = str(message.channel.id)
    return tuple(
        replace(to_attachment(file), id=str(file.id), account=bot.account, channel=channel, message=str(message.id))
        for file in list_files(message)
    )


def to_attachment(file: discord.Attachment) -> Attachment:
    media_type = (file.content_type or "").partition(";")[0]
    return Attachment(name=file.filename, size=file.size, media_type=media_type, url=file.url)
