"""Whether providers take their keys, and whether models have a price. No model is called, so nothing is spent."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from urllib.parse import urlsplit

import aiohttp

from threadcrew.config.errors import suggest_choice
from threadcrew.config.load.presets import PRESETS
from threadcrew.config.sections.models import Provider
from threadcrew.config.settings import Settings
from threadcrew.core.formatting import to_one_line
from threadcrew.core.proxy import ProxyConnector
from threadcrew.providers.catalog import find_endpoint, own_models
from threadcrew.providers.causes import http_fault
from threadcrew.providers.connections import address, credentials
from threadcrew.providers.endpoint import Endpoint
from threadcrew.providers.faults import Kind

from .finding import Finding, error, note, ok, warning

_TIMEOUT = aiohttp.ClientTimeout(total=15)
_KEY_SPENT = re.compile(r'"limit_remaining":\s*(-|0\s*[,}])')  # OpenRouter's


@dataclass(frozen=True)
class Contact:
    finding: Finding
    models: tuple[str, ...] = ()  # all that the provider serves, where it says


async def check_models(settings: Settings) -> AsyncIterator[Finding]:
    users: dict[str, tuple[Provider, str, dict[str, Endpoint]]] = {}  # agents may have keys and models of their own
    for agent in settings.agents.values():
        for endpoint in () if agent.acp else (find_endpoint(agent, name) for name in own_models(agent, settings.tiers)):
            provider, name = endpoint.provider, endpoint.name.partition("/")[0]
            identity = f"{name} {provider!r} {credentials(provider)}"
            shared = provider == settings.agents[settings.default_agent].providers.get(name)
            title = name if shared else f"{name} (for {agent.id})"
            users.setdefault(identity, (provider, title, {}))[2].setdefault(endpoint.name, endpoint)
    if not users:
        yield ok("Every agent is an external one, which brings its own model.")
    contacts = await asyncio.gather(*(contact(title, provider) for provider, title, _ in users.values()))
    for answer, (_, _, endpoints) in zip(contacts, users.values(), strict=True):
        yield answer.finding
        for endpoint in endpoints.values():
            model = endpoint.spec.id
            if answer.models and not {model, f"{model}:latest"} & set(answer.models):
                remedy = f"Check its id. {suggest_choice(model, answer.models)}"
                yield warning(f"{endpoint.name} is not among the models that its provider lists.", remedy)
            yield _price(endpoint)
            if endpoint.traits.lean:
                yield _lean(endpoint)


async def contact(name: str, provider: Provider) -> Contact:
    path, headers, parts = "/models", credentials(provider), urlsplit(provider.base_url)
    who = f"{name} at {parts.netloc.rpartition('@')[2]}"
    if not headers and any(provider.base_url == preset.base_url and preset.needs_key for preset in PRESETS.values()):
        return Contact(note(f"{name} has no key, so it is not checked.", "Add it to .env."))
    if provider.api == "anthropic-messages":
        headers = {"anthropic-version": "2023-06-01"} | headers
    elif parts.hostname == "openrouter.ai":
        path = "/key"  # its list of models is open to any key
    try:
        async with (
            aiohttp.ClientSession(connector=ProxyConnector(), timeout=_TIMEOUT) as session,
            session.get(address(provider, path), headers=headers, allow_redirects=False) as response,
        ):
            status, text = response.status, await response.text(errors="replace")
    except (aiohttp.ClientHttpProxyError, aiohttp.ClientProxyConnectionError) as trouble:
        remedy = "Check the proxy's address and password, have it allow this host, or list the host in NO_PROXY."
        return Contact(error(f"{who} cannot be reached through the proxy: {to_one_line(str(trouble), 200)}.", remedy))
    except (aiohttp.ClientError, TimeoutError, ValueError) as trouble:
        reason = to_one_line(str(trouble), 200) or "no answer"
        return Contact(error(f"{who} cannot be reached: {reason}.", "Check its address, and that the server runs."))
    cause = http_fault(status, text, "").kind if status != 200 else None
    if cause is Kind.CREDIT or (path == "/key" and _KEY_SPENT.search(text)):
        return Contact(error(f"{who} has no credit left for this key.", "Add credit, or raise the key's limit."))
    # OpenAI refuses the list to a restricted key that may still call models, and names the scope.
    if cause is Kind.KEY and "scope" not in text:
        return Contact(error(f"{who} refuses the key.", "Copy it again, or make a new one at the provider."))
    if status != 200:
        remedy = "Not every server has a list of models. Check the address, then try a message in `threadcrew chat`."
        return Contact(warning(f"{who} answers {status} at {path}, so the key is unchecked.", remedy))
    # Anthropic's list comes in pages, and lacks the aliases that it also takes.
    listed = () if provider.api == "anthropic-messages" else _ids(text)
    return Contact(ok(f"{who} answers" + (", and does not refuse the key." if provider.api_key else ".")), listed)


def _ids(listing: str) -> tuple[str, ...]:
    try:
        return tuple(str(model["id"]).removeprefix("models/") for model in json.loads(listing)["data"])
    except (ValueError, LookupError, TypeError):
        return ()


def _lean(endpoint: Endpoint) -> Finding:
    why = "" if endpoint.spec.lean else f", as its window is {endpoint.traits.context_window:,} tokens"
    remedy = "Name any other tool that it needs, MCP tools too, in tools.alsoAllow, or give the model `lean: false`."
    return note(f"{endpoint.name} is lean{why}: it gets few tools and a shorter prompt.", remedy)


def _price(endpoint: Endpoint) -> Finding:
    remedy = "Give it a cost in models.providers; 0 if it is free."
    if not endpoint.traits.priced:
        return warning(f"{endpoint.name} has no price, so the limits in dollars do not bind it.", remedy)
    if (listing := endpoint.listing) and not listing.direct:
        return note(f"{endpoint.name} is counted at {listing.seller}'s price for {listing.model.id}.", remedy)
    return ok(f"{endpoint.name} has a price.")
