"""Logs each account in as the bot does, around an engine that is never started and has a home of its own."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import discord

from threadcrew.cli.assembly import assembled
from threadcrew.config.sections.services import Workers
from threadcrew.config.sections.tools import Mcp
from threadcrew.config.settings import Settings
from threadcrew.core.chat.people import Place
from threadcrew.core.llm.models import Models
from threadcrew.core.policy.access import find_channel_rule, find_guild_rule
from threadcrew.core.proxy import ProxyConnector
from threadcrew.discord.api import Api
from threadcrew.discord.application import fetch_application
from threadcrew.discord.client import FAILURES, CrewBot
from threadcrew.discord.service import Service
from threadcrew.engine.engine import Engine
from threadcrew_cogs import COMMANDS

from ..finding import note, warning
from .posting import Rehearsal
from .steps import Failed, Steps, patiently

_TEXT_CHANNELS = (discord.ChannelType.text.value, discord.ChannelType.news.value)
_NEW_TOKEN = "Make a new one at https://discord.com/developers/applications: your application, Bot, Reset Token."
_RIGHT_CHANNEL = (
    "Give the id of a text channel that the bot can view: with Developer Mode on, right-click it and Copy ID."
)
_NO_GATEWAY = "The bot would hear nothing. See that your firewall or proxy lets WebSockets through to Discord."
_NO_COMMANDS = "Invite the bot again with the link that it prints at start. Discord allows 200 new commands a day."


async def rehearse(settings: Settings, account: str, channel: str, models: Models, steps: Steps) -> bool:
    """False if this is one of several accounts, and the channel is not its to view."""
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix="threadcrew-doctor-")))
        own = {account: settings.accounts[account]}
        alone = replace(settings, home=home, accounts=own, default_account=account, mcp=Mcp(), workers=Workers())
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=ProxyConnector()))
        service = Service(session, extensions=())  # with none, it acts on nothing that it hears
        stack.push_async_callback(service.close)
        engine = await stack.enter_async_context(assembled(alone, service.surface, models))
        if not await steps.run("Token", partial(_log_in, service, engine, session), _NEW_TOKEN):
            steps.skip("the other steps on Discord")
            return True
        (bot,) = service.bots
        await steps.run("Gateway", partial(_connect, bot, stack), _NO_GATEWAY, seconds=15)
        await steps.run("Commands", partial(_register_commands, bot), _NO_COMMANDS)
        if len(settings.accounts) > 1 and await _is_hidden(bot, channel):
            steps.report(note("This account cannot view the channel.", "To try it, give one that it serves."))
            return False
        if await steps.run("Channel", partial(_look_up, bot, channel, steps), _RIGHT_CHANNEL):
            await Rehearsal(bot, service.surface.courier, Place(account=account, channel=channel)).run(steps)
        else:
            steps.skip("the steps in the channel")
        return True


async def _log_in(service: Service, engine: Engine, session: aiohttp.ClientSession) -> str:
    (account,) = engine.settings.accounts.values()
    if not account.token:
        raise Failed("the account has none")
    # Logging in would sit out an outage.
    api = Api(session, account.token.get_secret_value(), engine.settings.discord_api_url)
    about = await patiently(partial(fetch_application, api))
    await service.log_in(engine)
    return f"accepted; the Message Content intent is {'on' if about.reads_messages else 'off'}"


async def _connect(bot: CrewBot, stack: AsyncExitStack) -> str:
    connection = asyncio.create_task(bot.connect(reconnect=False), name="gateway")
    ready = asyncio.create_task(bot.wait_for("guild_available"), name="a server")
    joined = asyncio.create_task(bot.wait_for("ready"), name="ready")  # comes seconds later, but with no server too
    for task in (connection, ready, joined):
        stack.callback(task.cancel)
    await asyncio.wait([connection, ready, joined], return_when=asyncio.FIRST_COMPLETED)
    if connection.done():
        connection.result()
        raise Failed("Discord closed the connection")
    return "connected"


async def _register_commands(bot: CrewBot) -> str:
    await bot.load_extension(COMMANDS)
    declared = [command.to_dict(bot.tree) for command in bot.tree.get_commands()]
    await bot.unload_extension(COMMANDS)
    bot.tree.clear_commands(guild=None)  # or a member's command would reach this engine
    path = f"/applications/{bot.about.id}/commands"
    registered = await patiently(partial(bot.api.call, "PUT", path, declared))
    return f"registered {len(registered)}, which stay, as after any start"


async def _is_hidden(bot: CrewBot, channel: str) -> bool:
    try:
        await bot.fetch_channel(int(channel))
    except discord.Forbidden:
        return True
    except FAILURES:
        pass  # the next step reports it
    return False


async def _look_up(bot: CrewBot, channel: str, steps: Steps) -> str:
    found = await patiently(partial(bot.api.call, "GET", f"/channels/{channel}"))
    if found["type"] not in _TEXT_CHANNELS:
        raise Failed("it is a thread, a forum or some other place where no thread can be opened")
    if bot.get_guild(guild := int(found["guild_id"])):
        place = await bot.place_of(int(channel), guild)
        rule = find_guild_rule(bot.engine.settings.accounts[bot.account], place)
        if not (rule and find_channel_rule(rule, place)):
            text = "The config does not let the bot serve this channel, so members would get no answer there."
            steps.report(warning(text, "Add it, or its server, to channels.discord.guilds."))
    return "the bot can view it"
