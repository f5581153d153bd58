"""Fetches the member and the place from Discord as the bot would, without joining the gateway."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

from threadcrew.cli.assembly import assembled
from threadcrew.config.load.key_locations import KeyLocator
from threadcrew.config.load.loader import LoadedConfig
from threadcrew.core.policy.permit import build_permit
from threadcrew.core.proxy import ProxyConnector
from threadcrew.core.records import ServerSettings
from threadcrew.core.surface import TryAgain
from threadcrew.discord.directory import DiscordDirectory, load_server_of
from threadcrew.discord.service import LoginError, Service
from threadcrew.engine.engine import Engine
from threadcrew.store.inspection import open_inspector

from ..finding import Finding, error
from . import access, reach
from .case import Case

Section = Callable[[str, Iterable[Finding]], None]

_SECONDS = 30


async def explain(loaded: LoadedConfig, member: str, channel: str, show: Section) -> None:
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix="threadcrew-doctor-")))  # the bot may be running
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=ProxyConnector()))
        service = Service(session, extensions=())
        stack.push_async_callback(service.close)
        engine = await stack.enter_async_context(assembled(replace(loaded.settings, home=home), service.surface))
        cases: list[Case] | Finding
        try:
            async with asyncio.timeout(_SECONDS):
                await service.log_in(engine)
                cases = await _cases(loaded, service, engine, member, channel)
        except LoginError as refusal:
            cases = error(str(refusal), "Then ask again.")
        except (TimeoutError, TryAgain):
            cases = error("Discord does not answer.", "Run `threadcrew doctor` to find out why.")
        if isinstance(cases, Finding):
            show("Discord", [cases])
            return
        for case in cases:
            await _show(case, show, f", as {case.place.account}" if len(service.bots) > 1 else "")


async def _cases(
    loaded: LoadedConfig, service: Service, engine: Engine, member: str, channel: str
) -> list[Case] | Finding:
    """One for each bot account that can view the channel."""
    directory, cases = DiscordDirectory(service.surface.bots), []
    for bot in service.bots:
        await load_server_of(bot, channel)
        if (place := await directory.fetch_place(bot.account, channel)) is None:
            continue
        if (asker := await directory.fetch_member(bot.account, place.guild, member)) is None:
            return error(f"There is no member {member} in that channel's server.", "Copy the id in developer mode.")
        async with open_inspector(loaded.settings.home) as stored:
            server = await stored.server(place.guild) if stored else ServerSettings(guild=place.guild)
        allowed = build_permit(engine.settings, place, asker, server.limits)
        cases.append(Case(allowed, place, server, directory.get_audience(place), engine, KeyLocator(loaded.document)))
    return cases or error(f"There is no channel {channel} that the bot can view.", "Check the id, and View Channel.")


async def _show(case: Case, show: Section, suffix: str) -> None:
    show(f"Access{suffix}", access.access(case))
    if case.permit.grant is None:
        return
    show("Tier", access.tier(case))
    show("Agents", reach.agents(case))
    show("Models", reach.models(case))
    tools = await case.engine.list_tools()
    show("Tools", reach.tools(case, tools))
    show("Approvals", reach.approvals(case, tools))
    show("Limits", access.limits(case))
