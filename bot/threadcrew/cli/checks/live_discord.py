"""The Discord steps of `doctor --live`: logs in, posts as a threaded run does, and deletes what it posted.

The engine is never started, and has a home of its own.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import discord

from threadcrew.config.sections.services import Workers
from threadcrew.config.sections.tools import Mcp
from threadcrew.config.settings import Settings
from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Button, Envelope, File, NewThread, Persona, Post, Purpose
from threadcrew.core.formatting import pluralize
from threadcrew.core.llm.models import Models
from threadcrew.core.policy.access import find_channel_rule, find_guild_rule
from threadcrew.core.proxy import ProxyConnector
from threadcrew.core.sources import BOT
from threadcrew.core.surface import Courier, SentMessage
from threadcrew.discord.bot import CALL_ERRORS, CrewBot
from threadcrew.discord.rest import RestClient, RestError, fetch_app_info
from threadcrew.discord.server_commands import limit_to_dms
from threadcrew.discord.service import DiscordService
from threadcrew.engine.engine import Engine
from threadcrew_cogs import COMMANDS_EXTENSION

from ..assembly import open_engine
from .finding import capture_log, note, warning
from .live_steps import EXPECTED_ERRORS, StepFailed, StepRunner, anonymize, retry_if_rate_limited

_TEXT_CHANNELS = (discord.ChannelType.text.value, discord.ChannelType.news.value)
_NEW_TOKEN = "Make a new one at https://discord.com/developers/applications: your application, Bot, Reset Token."
_RIGHT_CHANNEL = (
    "Give the id of a text channel that the bot can view: with Developer Mode on, right-click it and Copy ID."
)
_NO_GATEWAY = "The bot would hear nothing. See that your firewall or proxy lets WebSockets through to Discord."
_NO_COMMANDS = "Invite the bot again with the link that it prints at start. Discord allows 200 new commands a day."

_TEXT = "threadcrew doctor is checking this channel. It deletes this in a moment."
_BUTTONS = ((Button("Check", "doctor", ""),),)  # only a webhook that the application owns may send one


async def check_account_live(settings: Settings, account: str, channel: str, models: Models, steps: StepRunner) -> bool:
    """Run the Discord steps for one account.

    Returns False if it is one of several accounts, and cannot view the channel.
    """
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix="threadcrew-doctor-")))
        own = {account: settings.accounts[account]}
        alone = replace(settings, home=home, accounts=own, default_account=account, mcp=Mcp(), workers=Workers())
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=ProxyConnector()))
        service = DiscordService(session, extensions=())  # with none, it acts on no event
        stack.push_async_callback(service.close)
        engine = await stack.enter_async_context(open_engine(alone, service.surface, models))
        if not await steps.run("Token", partial(_log_in, service, engine, session), _NEW_TOKEN):
            steps.skip("the other steps on Discord")
            return True
        (bot,) = service.bots
        await steps.run("Gateway", partial(_connect_gateway, bot, stack), _NO_GATEWAY, seconds=15)
        is_first = account == next(iter(settings.accounts))
        await steps.run("Commands", partial(_register_commands, bot, is_first=is_first), _NO_COMMANDS)
        if len(settings.accounts) > 1 and await _is_hidden(bot, channel):
            steps.report(note("This account cannot view the channel.", "To try it, give one that it serves."))
            return False
        if await steps.run("Channel", partial(_check_channel, bot, channel, steps), _RIGHT_CHANNEL):
            await PostingCheck(bot, service.surface.courier, Place(account=account, channel=channel)).run(steps)
        else:
            steps.skip("the steps in the channel")
        return True


async def _log_in(service: DiscordService, engine: Engine, session: aiohttp.ClientSession) -> str:
    (account,) = engine.settings.accounts.values()
    if not account.token:
        raise StepFailed("the account has none")
    # Logging in would sit out an outage.
    rest = RestClient(session, account.token.get_secret_value(), engine.settings.discord_api_url)
    app_info = await retry_if_rate_limited(partial(fetch_app_info, rest))
    await service.log_in(engine)
    return f"accepted; the Message Content intent is {'on' if app_info.has_content_intent else 'off'}"


async def _connect_gateway(bot: CrewBot, stack: AsyncExitStack) -> str:
    connection = asyncio.create_task(bot.connect(reconnect=False), name="gateway")
    ready = asyncio.create_task(bot.wait_for("guild_available"), name="a server")
    joined = asyncio.create_task(bot.wait_for("ready"), name="ready")  # comes seconds later, but with no server too
    for task in (connection, ready, joined):
        stack.callback(task.cancel)
    await asyncio.wait([connection, ready, joined], return_when=asyncio.FIRST_COMPLETED)
    if connection.done():
        connection.result()
        raise StepFailed("Discord closed the connection")
    return "connected"


async def _register_commands(bot: CrewBot, *, is_first: bool) -> str:
    await bot.load_extension(COMMANDS_EXTENSION)
    if not is_first:
        limit_to_dms(bot.tree)
    declared = [command.to_dict(bot.tree) for command in bot.tree.get_commands()]
    await bot.unload_extension(COMMANDS_EXTENSION)
    bot.tree.clear_commands(guild=None)  # or a member's command would reach this engine
    path = f"/applications/{bot.app_info.id}/commands"
    registered = await retry_if_rate_limited(partial(bot.rest.call, "PUT", path, declared))
    return f"registered {len(registered)}, which stay, as after any start"


async def _is_hidden(bot: CrewBot, channel: str) -> bool:
    try:
        await bot.fetch_channel(int(channel))
    except discord.Forbidden:
        return True
    except CALL_ERRORS:
        pass  # the next step reports it
    return False


async def _check_channel(bot: CrewBot, channel: str, steps: StepRunner) -> str:
    found = await retry_if_rate_limited(partial(bot.rest.call, "GET", f"/channels/{channel}"))
    if found["type"] not in _TEXT_CHANNELS:
        raise StepFailed("it is a thread, a forum or some other place where no thread can be opened")
    if bot.get_guild(guild := int(found["guild_id"])):
        place = await bot.get_place(int(channel), guild)
        rule = find_guild_rule(bot.engine.settings.accounts[bot.account], place)
        if not (rule and find_channel_rule(rule, place)):
            text = "The config does not let the bot serve this channel, so members would get no answer there."
            steps.report(warning(text, "Add it, or its server, to channels.discord.guilds."))
    return "the bot can view it"


def _permission_remedy(permissions: str) -> str:
    return f"Allow the bot {permissions} there, under Edit Channel, Permissions."


class PostingCheck:
    """Posts, edits, uploads and opens a thread in one channel with the bot's own code, then cleans up."""

    def __init__(self, bot: CrewBot, courier: Courier, place: Place) -> None:
        self._bot, self._courier, self._place = bot, courier, place
        self._envelopes: list[Envelope] = []
        self._thread: str | None = None
        self._webhooks_before: set[str] | None = None

    async def run(self, steps: StepRunner) -> None:
        try:
            if await steps.run("Post", self._check_post, _permission_remedy("View Channel and Send Messages")):
                await self._run_later_steps(steps)
            else:
                steps.skip("Edit", "History", "Upload", "Thread", "Webhook")
        finally:
            await steps.run("Clean-up", self._clean_up, "Delete what is left by hand.", seconds=60)

    async def _run_later_steps(self, steps: StepRunner) -> None:
        await steps.run("Edit", self._check_edit, "See whether AutoMod or another bot acts on the bot's messages.")
        await steps.run("History", self._check_history, _permission_remedy("Read Message History"))
        await steps.run(
            "Upload",
            self._check_upload,
            _permission_remedy("Attach Files") + " Discord may also limit a server's uploads.",
        )
        if await steps.run(
            "Thread", self._check_thread, _permission_remedy("Create Public Threads and Send Messages in Threads")
        ):
            two_factor = " If the server demands two-factor authentication, the bot's owner needs it too."
            await steps.run("Webhook", self._check_webhook, _permission_remedy("Manage Webhooks") + two_factor)
        else:
            steps.skip("Webhook")

    async def _check_post(self) -> str:
        await self._send(self._place.channel, Post(_TEXT, _BUTTONS))
        return "sent a message with a button"

    async def _check_edit(self) -> str:
        await self._edit(self._envelopes[0])
        return "changed it"

    async def _check_history(self) -> str:
        first = self._envelopes[0]
        if first.message not in [
            sent.message for sent in await retry_if_rate_limited(partial(self._courier.find, first))
        ]:
            raise StepFailed("the bot cannot find its own message, so a crash could double one")
        return "found it again, as after a crash"

    async def _check_upload(self) -> str:
        sent = await self._send(self._place.channel, Post(_TEXT, files=(File("doctor.txt", _TEXT.encode()),)))
        if sent.without_files:
            raise StepFailed("Discord took the message only without its file")
        with suppress(RestError):  # reading it back needs Read Message History
            if not (await self._call("GET", f"/channels/{sent.channel}/messages/{sent.message}"))["attachments"]:
                raise StepFailed("the file did not arrive")
        return "attached a file"

    async def _check_thread(self) -> str:
        anchor = self._envelopes[0]
        self._thread = anchor.message  # a thread has its message's id, and may open though the call fails
        opening = NewThread(name="threadcrew doctor", origin=self._place, member=str(self._bot.user_id))
        thread = await retry_if_rate_limited(partial(self._courier.open_thread, anchor, opening))
        await self._send(thread, Post(_TEXT))
        return "opened one and wrote in it"

    async def _check_webhook(self) -> str:
        assert self._thread
        self._webhooks_before = await self._list_own_webhooks()
        with capture_log() as log:
            sent = await self._send(self._thread, Post(_TEXT, _BUTTONS, persona=Persona("doctor")))
        if not sent.by_webhook:
            why = anonymize(log[-1].getMessage().rpartition(": ")[2]) if log else "rate limited"
            raise StepFailed(f"the bot had to speak under its own name ({why})")
        await self._edit(self._envelopes[-1])
        return "spoke under an agent's name, and changed that message"

    async def _send(self, channel: str, post: Post) -> SentMessage:
        now = time.time()
        envelope = Envelope(
            purpose=Purpose.NOTICE, account=self._place.account, channel=channel, post=post, sources=BOT
        )
        envelope.attempted_text, envelope.attempted_at, envelope.created_at = post.text, now, now
        self._envelopes.append(envelope)
        sent = await retry_if_rate_limited(partial(self._courier.send, envelope, post))
        envelope.message, envelope.by_webhook = sent.message, sent.by_webhook
        return sent

    async def _edit(self, envelope: Envelope) -> None:
        text = f"{_TEXT} It can edit it, too."
        await retry_if_rate_limited(partial(self._courier.edit, envelope, replace(envelope.post, text=text)))
        envelope.attempted_text = text

    async def _clean_up(self) -> str:
        """Delete the messages, the webhook and the thread that the check made.

        Each part is tried, whatever became of those before it.
        """
        if not self._envelopes[0].message:
            await self._delete(self._envelopes[0])
            return "nothing was left"
        first, *later = self._envelopes
        parts: list[tuple[str, Callable[[], Awaitable[None]]]] = [
            *(("a message", partial(self._delete, envelope)) for envelope in reversed(later)),
            ("the webhook", self._delete_new_webhooks),
            ("the thread", self._close_thread),
            ("a message", partial(self._delete, first)),
        ]
        left = []
        for what, remove in parts:
            try:
                await remove()
            except EXPECTED_ERRORS as exc:
                left.append(f"{what} ({anonymize(str(exc))})")
        if left:
            raise StepFailed(f"could not remove {', '.join(dict.fromkeys(left))}")
        deleted = pluralize(sum(bool(envelope.message) for envelope in self._envelopes), "message")
        archived = ". The empty thread is archived, as deleting one takes Manage Threads" if self._thread else ""
        return f"deleted {deleted}{archived}"

    async def _delete(self, envelope: Envelope) -> None:
        copies = [envelope]
        if envelope.message is None:  # it may have arrived though its call failed
            known = {other.message for other in self._envelopes}
            found = await retry_if_rate_limited(partial(self._courier.find, envelope))
            copies = [
                replace(envelope, message=s.message, by_webhook=s.by_webhook) for s in found if s.message not in known
            ]
        for copy in copies:
            await retry_if_rate_limited(partial(self._courier.delete, copy))

    async def _close_thread(self) -> None:
        if self._thread is None:
            return
        try:
            await self._call("DELETE", f"/channels/{self._thread}")
        except RestError as refusal:
            if refusal.status != 404:
                await retry_if_rate_limited(
                    partial(self._courier.archive, replace(self._envelopes[0], channel=self._thread))
                )
                return
        self._thread = None

    async def _delete_new_webhooks(self) -> None:
        if self._webhooks_before is not None:
            for webhook in await self._list_own_webhooks() - self._webhooks_before:
                await self._call("DELETE", f"/webhooks/{webhook}")

    async def _list_own_webhooks(self) -> set[str]:
        listed = await self._call("GET", f"/channels/{self._place.channel}/webhooks")
        return {webhook["id"] for webhook in listed if webhook.get("application_id") == self._bot.app_info.id}

    async def _call(self, method: str, path: str) -> Any:
        return await retry_if_rate_limited(partial(self._bot.rest.call, method, path))
