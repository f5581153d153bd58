"""Each bot account's token and application. Only REST is used, so a running bot is not disturbed."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp
import discord

from threadcrew.config.settings import Settings
from threadcrew.core.proxy import ProxyConnector
from threadcrew.core.surface import TryAgain
from threadcrew.discord.api import Api, Refused
from threadcrew.discord.application import Application, fetch_application

from .finding import Finding, error, note, ok, warning
from .servers import Survey, check_log_channel, check_named_ids

_SECONDS = 120
_UNREACHABLE = "Check the network, DISCORD_API_URL if you set it, and https://discordstatus.com."


async def check_accounts(settings: Settings) -> AsyncIterator[Finding]:
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    if settings.discord_api_url:
        discord.http.Route.BASE = settings.discord_api_url
    known: set[int] = set()
    surveyed = 0
    for name, account in settings.accounts.items():
        if not account.token:
            yield note(f"The account {name} has no token, so it is not checked.", "Add it to .env.")
            continue
        token = account.token.get_secret_value()
        about = await identify(token, settings.discord_api_url, f"the account {name}")
        if isinstance(about, Finding):
            yield about
            continue
        findings: list[Finding] = []
        try:
            async with (
                asyncio.timeout(_SECONDS),
                discord.Client(intents=discord.Intents.none(), connector=ProxyConnector()) as client,
            ):
                await client.login(token)
                findings += _application(client, name, about)
                survey = Survey(client, name, account, about)
                findings += await survey.run()
                if log_channel := settings.moderation.log_channel:
                    findings.append(await check_log_channel(client, log_channel))
                known |= survey.ids | await survey.threads_among(settings.bindings)
                surveyed += 1
        except (discord.DiscordException, aiohttp.ClientError, OSError) as trouble:
            findings.append(error(f"The check of {name} broke off: {str(trouble) or 'no answer'}.", _UNREACHABLE))
        for finding in findings:
            yield finding
    if surveyed == len(settings.accounts):
        for finding in check_named_ids(settings, known):
            yield finding


async def identify(token: str, api_url: str | None, owner: str) -> Application | Finding:
    """The token's application, or why there is none."""
    try:
        async with aiohttp.ClientSession(connector=ProxyConnector()) as session:
            return await fetch_application(Api(session, token, api_url))
    except Refused as refusal:
        remedy = "Make a new one at https://discord.com/developers/applications: your application, Bot, Reset Token."
        return error(f"Discord refuses the token of {owner} ({refusal}).", remedy)
    except TryAgain as trouble:
        return error(f"Discord cannot be reached ({trouble}).", _UNREACHABLE)
    except (LookupError, AttributeError):
        return error("The answer is not Discord's.", _UNREACHABLE)


def _application(client: discord.Client, account: str, about: Application) -> list[Finding]:
    findings = [ok(f"The token of the account {account} belongs to {client.user}.")]
    if about.reads_messages:
        findings.append(ok("The Message Content intent is on."))
    else:
        text = "The Message Content intent is off, so the bot misses `@coder task` and plain messages in threads."
        findings.append(warning(text, f"{about.intent_remedy}, then restart the bot."))
    if client.application and client.application.interactions_endpoint_url:
        text = "The application has an Interactions Endpoint URL, so slash commands and buttons never reach the bot."
        findings.append(error(text, f"Clear it at https://discord.com/developers/applications/{about.id}/information"))
    return findings
