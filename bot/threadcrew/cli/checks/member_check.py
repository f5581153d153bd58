"""`doctor --member`: fetches a member and a place from Discord as the bot would, without joining the gateway."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

from threadcrew.config.load.key_locations import KeyLocator
from threadcrew.config.load.loader import LoadedConfig
from threadcrew.core.policy.permit import build_permit
from threadcrew.core.proxy import ProxyConnector
from threadcrew.core.records import ServerSettings
from threadcrew.core.surface import TryAgain
from threadcrew.discord.directory import DiscordDirectory, cache_server_of
from threadcrew.discord.service import DiscordService, LoginError
from threadcrew.engine.engine import Engine
from threadcrew.store.inspection import open_inspector

from ..assembly import open_engine
from . import member_rules
from .finding import Finding, error
from .member_rules import MemberCase, explain_agents, explain_approvals, explain_models, explain_tools

PrintSection = Callable[[str, Iterable[Finding]], None]

_TIMEOUT_SECONDS = 30


async def explain_member(loaded: LoadedConfig, member: str, channel: str, show: PrintSection) -> None:
    """Print what a member may do in a channel, and which line of the config says so."""
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix="threadcrew-doctor-")))  # the bot may be running
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=ProxyConnector()))
        service = DiscordService(session, extensions=())
        stack.push_async_callback(service.close)
        engine = await stack.enter_async_context(open_engine(replace(loaded.settings, home=home), service.surface))
        cases: list[MemberCase] | Finding
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await service.log_in(engine)
                cases = await _fetch_cases(loaded, service, engine, member, channel)
        except LoginError as refusal:
            cases = error(str(refusal), "Then ask again.")
        except (TimeoutError, TryAgain):
            cases = error("Discord does not answer.", "Run `threadcrew doctor` to find out why.")
        if isinstance(cases, Finding):
            show("Discord", [cases])
            return
        for case in cases:
            await _print_case(case, show, f", as {case.place.account}" if len(service.bots) > 1 else "")


async def _fetch_cases(
    loaded: LoadedConfig, service: DiscordService, engine: Engine, member: str, channel: str
) -> list[MemberCase] | Finding:
    """Return a case for each bot account that can view the channel, or the finding that says why there is none."""
    directory, cases = DiscordDirectory(service.surface.bots), []
    for bot in service.bots:
        await cache_server_of(bot, channel)
        if (place := await directory.fetch_place(bot.account, channel)) is None:
            continue
        if (asker := await directory.fetch_member(bot.account, place.guild, member)) is None:
            return error(f"There is no member {member} in that channel's server.", "Copy the id in developer mode.")
        async with open_inspector(loaded.settings.home) as stored:
            server = await stored.server(place.guild) if stored else ServerSettings(guild=place.guild)
        allowed = build_permit(engine.settings, place, asker, server.limits)
        cases.append(
            MemberCase(allowed, place, server, directory.get_audience(place), engine, KeyLocator(loaded.document))
        )
    return cases or error(f"There is no channel {channel} that the bot can view.", "Check the id, and View Channel.")


async def _print_case(case: MemberCase, show: PrintSection, suffix: str) -> None:
    show(f"Access{suffix}", member_rules.explain_access(case))
    if case.permit.grant is None:
        return
    show("Tier", member_rules.explain_tier(case))
    show("Agents", explain_agents(case))
    show("Models", explain_models(case))
    tools = await case.engine.list_tools()
    show("Tools", explain_tools(case, tools))
    show("Approvals", explain_approvals(case, tools))
    show("Limits", member_rules.explain_limits(case))
