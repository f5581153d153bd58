"""Runs the command of a slash command or a button, and answers the interaction in time."""

import asyncio
import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import discord

from threadcrew.core.chat.commands import Command
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.chat.posts import Envelope, File, Post, Reply
from threadcrew.core.i18n import N_, _, join, use_locale
from threadcrew.core.surface import TryAgain

from . import pagination, payloads
from .bot import CALL_ERRORS, CrewBot
from .rest import RestClient, RestError, safe_file_name

_LOOK_UP_SECONDS = 0.5  # the command may be a kill

_RESPOND_WITH_MESSAGE, _RESPOND_LATER, _RESPOND_WITH_EDIT = 4, 5, 7  # kinds of first response
_EPHEMERAL = 1 << 6
_FIRST_SECONDS, _LATER_SECONDS = 2, 120  # for retries; Discord allows three seconds, and then fifteen minutes
_ALREADY_ANSWERED = 40060
_PERMISSION_NAMES = {
    "view_channel": N_("View Channel"),
    "send_messages": N_("Send Messages"),
    "send_messages_in_threads": N_("Send Messages in Threads"),
    "connect": N_("Connect"),
}

Interaction = discord.Interaction[CrewBot]

_DEFER_AFTER_SECONDS = 0.6  # Discord allows three, for the way there and back

log = logging.getLogger(__name__)


async def explain_cannot_post(interaction: discord.Interaction[CrewBot]) -> str:
    """Say why the bot cannot post where a command was used, and how to fix that; or return "" if it can.

    Discord offers commands even where the bot cannot post.
    """
    if interaction.guild_id is None:
        return ""
    bot, channel, granted = interaction.client, interaction.channel, interaction.app_permissions
    thread = channel if isinstance(channel, discord.Thread) else None
    needed = ["view_channel", "send_messages_in_threads" if thread else "send_messages"]
    needed += ["connect"] if isinstance(channel, discord.VoiceChannel | discord.StageChannel) else []
    lacking = [name for name in needed if not (granted.administrator or getattr(granted, name))]
    if thread and thread.locked and not granted.manage_threads:
        remedy = _("This thread is locked: a moderator can unlock it.")
    elif thread and thread.is_private() and not (granted.view_channel and await _is_thread_member(bot, thread)):
        remedy = _(
            "Mention <@{user_id}> here to add it to this private thread. It needs View Channel as well.",
            user_id=bot.user_id,
        )
    elif lacking:
        where = f"<#{thread.parent_id if thread else interaction.channel_id}>"
        remedy = _(
            "A moderator can allow it {permissions} in {where}, under Edit Channel, Permissions.",
            permissions=join(_(", "), (_PERMISSION_NAMES[name] for name in lacking)),
            where=where,
        )
    else:
        return ""
    return _("The bot cannot post here, so nothing was started. {remedy} Or ask in another channel.", remedy=remedy)


def format_permissions(permissions: Iterable[str]) -> str:
    """List permissions by the names that Discord's settings give them."""
    return ", ".join(name.replace("_", " ").title().replace(" In ", " in ") for name in permissions)


async def _is_thread_member(bot: CrewBot, thread: discord.Thread) -> bool:
    """Whether the bot is a member of a private thread.

    Discord does not say whether an interaction's permissions count membership.
    """
    if bot.get_channel(thread.id) is None:  # the gateway sends those that the bot can see, unless they are archived
        try:
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                await bot.rest.call("GET", f"/channels/{thread.id}")
        except (RestError, TryAgain, TimeoutError):
            return False
    return True


class Responder:
    """Sends the messages that answer one interaction. Its calls raise `RestError` or `TryAgain`."""

    def __init__(self, rest: RestClient, application: int, interaction: int, token: str) -> None:
        self._rest, self._callback = rest, f"/interactions/{interaction}/{token}/callback"
        self._webhook = f"/webhooks/{application}/{token}"
        self.deferred = self._has_sent = False

    async def defer(self, *, private: bool = True) -> None:
        """Tell Discord that the answer comes later."""
        self.deferred = True
        await self._send_first_response(_RESPOND_LATER, {"flags": _EPHEMERAL * private})

    async def edit_message(self, post: Post) -> None:
        """Answer a button by changing the message that it is on."""
        await self._send_first_response(_RESPOND_WITH_EDIT, payloads.message_body(post, editing=True))

    async def send(self, post: Post, *, private: bool) -> str | None:
        """Send a post, in as many messages as it takes. Returns the message's id if it was the first response."""
        first, *more = pagination.paginate(post)
        if first.files and not self.deferred:
            await self.defer(private=private)  # an upload would count towards the three seconds
        message = await self._send_page(first, private)
        for page in more:
            await self._send_page(page, private)
        return message

    async def _send_page(self, page: Post, private: bool) -> str | None:
        """Send one message, leaving out whatever Discord refuses of it."""
        try:
            return await self._send_once(page, private)
        except RestError as refusal:
            if page.files and refusal.code in payloads.NO_UPLOAD_CODES:
                for each in _text_files_as_messages(page, refusal.code):
                    await self._send_page(each, private)
                return None
            if page.files and payloads.may_be_file_refusal(refusal):
                return await self._send_page(payloads.with_fewer_files(page, refusal.code), private)
            if not payloads.is_content_refused(refusal):
                raise
            if not private and payloads.has_links(page):
                return await self._send_page(payloads.without_links(page), private)
            await self._send_as_file(page, refusal)
            return None

    async def _send_as_file(self, page: Post, refusal: RestError) -> None:
        """Send text that Discord refused as a file, which only the one who asked sees."""
        if not (self.deferred or self._has_sent):
            await self.defer()
        files = (File("message.md", page.text.encode()), *page.files)
        await self._send_once(
            replace(page, text=_("-# {refusal}. The text is in the file.", refusal=refusal), files=files), private=True
        )

    async def _send_once(self, page: Post, private: bool) -> str | None:
        body, message = payloads.message_body(page, silent=True), None
        body["flags"] |= _EPHEMERAL * private
        if self._has_sent:
            await self._call_with_retries("POST", self._webhook, body, page.files)
        elif self.deferred:
            listed = [{"id": str(index), "filename": safe_file_name(file)} for index, file in enumerate(page.files)]
            body = payloads.message_body(page, editing=True) | {"attachments": listed}
            await self._call_with_retries("PATCH", f"{self._webhook}/messages/@original", body, page.files)
        else:
            message = await self._send_first_response(_RESPOND_WITH_MESSAGE, body)
        self._has_sent = True
        return message

    async def _send_first_response(self, kind: int, data: dict[str, Any]) -> str | None:
        try:
            answer = await self._call_with_retries("POST", self._callback, {"type": kind, "data": data})
        except RestError as refusal:
            if refusal.code != _ALREADY_ANSWERED:  # by an attempt whose reply was lost
                raise
            return None
        message: str | None = answer["interaction"].get("response_message_id")
        return message

    async def _call_with_retries(self, method: str, path: str, body: dict[str, Any], files: Sequence[File] = ()) -> Any:
        first = path == self._callback
        query, pause = {"with_response": "true"} if first else None, 0.25
        deadline = time.monotonic() + (_FIRST_SECONDS if first else _LATER_SECONDS)
        while True:
            try:
                return await self._rest.call(method, path, body, query=query, files=files, paced=False)
            except TryAgain as error:
                wait, pause = error.after or pause, 2 * pause
                if time.monotonic() + wait > deadline:
                    raise
            await asyncio.sleep(wait)


def _text_files_as_messages(page: Post, code: int) -> list[Post]:
    """Turn a post's text files into messages, where nothing can be uploaded. Of a long file, only the end is kept."""
    texts = (file.data for file in page.files if file.name.endswith((".md", ".txt")))
    ends = (data[-pagination.MAX_PAGES * pagination.PAGE_CHARACTERS :].decode(errors="ignore") for data in texts)
    parts = [Post(part) for text in ends for part in pagination.split_text(text, pagination.PAGE_CHARACTERS)]
    return [payloads.with_fewer_files(page, code), *parts]


async def run_command(interaction: Interaction, command: Command) -> None:
    """Run a command and answer its interaction, deferring the answer if the command is slow."""
    with use_locale(str(interaction.locale)):
        responder, engine = _make_responder(interaction), interaction.client.engine
        working = asyncio.create_task(_dispatch_command(interaction, command, responder), name=f"/{command.name}")
        try:
            if not (await asyncio.wait([working], timeout=_DEFER_AFTER_SECONDS))[0]:
                with suppress(
                    RestError, TryAgain
                ):  # the command goes on all the same, and must not be left without an owner
                    await responder.defer()
            match await working:
                case Envelope() as edit:
                    await responder.edit_message(
                        edit.post if edit.by_webhook else payloads.with_persona_name(edit.post)
                    )
                    engine.record_edit(edit)
                case Reply(card=int()) as reply if responder.deferred:
                    # The placeholder is private, so it cannot be the card, which the outbox then posts.
                    await responder.send(Post(reply.post.text), private=True)
                case Reply(replaces=True) as reply if interaction.message and not responder.deferred:
                    await responder.edit_message(reply.post)
                case Reply() as reply:
                    message = await responder.send(reply.post, private=reply.private)
                    if message and reply.card:
                        engine.record_card_message(reply.card, message)
                    elif message and reply.is_request:
                        engine.record_request_message(str(interaction.id), message)
        except (RestError, TryAgain) as error:
            log.warning("cannot answer /%s: %s", command.name, error)


async def refuse_if_not_allowed(interaction: Interaction, command: Command) -> bool:
    """Answer with a refusal if the engine would refuse this command, and return whether it would.

    This is asked before a form opens, so that nobody writes a message in vain.
    """
    place, member = await get_place_and_member(interaction)
    command = replace(command, locale=str(interaction.locale))
    if refusal := interaction.client.engine.precheck_command(
        replace(place, mute=await explain_cannot_post(interaction)), member, command
    ):
        await _make_responder(interaction).send(refusal.post, private=True)
    return refusal is not None


async def get_place_and_member(interaction: Interaction) -> tuple[Place, Member]:
    bot = interaction.client
    assert interaction.channel_id
    place = await bot.get_place(interaction.channel_id, interaction.guild_id, interaction.channel)
    return place, bot.to_member(interaction.user)


def _make_responder(interaction: Interaction) -> Responder:
    return Responder(interaction.client.rest, interaction.application_id, interaction.id, interaction.token)


async def _dispatch_command(
    interaction: Interaction, command: Command, responder: Responder
) -> Reply | Envelope | None:
    """Give a command to the engine, and return its reply.

    For a button that has done its work and goes, return the edit of its message instead, which says it all.
    """
    engine = interaction.client.engine
    try:
        place, member = await get_place_and_member(interaction)
    except CALL_ERRORS as error:
        log.warning("cannot look up channel %s: %r", interaction.channel_id, error)
        return Reply(Post(_("Discord did not answer the bot, so nothing was done. Try again.")))
    place = replace(place, mute=await explain_cannot_post(interaction))
    reply = await engine.handle_command(
        place, member, replace(command, locale=str(interaction.locale)), str(interaction.id)
    )
    if (
        reply
        and interaction.type is discord.InteractionType.component
        and interaction.message
        and not responder.deferred
    ):
        pressed = payloads.parse_button_id(interaction.custom_id or "")
        return (pressed and engine.claim_edit(str(interaction.message.id), pressed)) or reply
    return reply
