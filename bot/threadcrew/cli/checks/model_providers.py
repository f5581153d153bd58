"""Checks that providers accept their keys and that models have a price. No model is called, so nothing is spent."""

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
from threadcrew.providers.catalog import configured_models, find_endpoint
from threadcrew.providers.endpoint import UNKNOWN_COST, Endpoint
from threadcrew.providers.faults import FaultKind, classify_http_error
from threadcrew.providers.http_pool import auth_headers, provider_url

from .finding import Finding, error, note, ok, warning

_TIMEOUT = aiohttp.ClientTimeout(total=15)
_KEY_SPENT = re.compile(r'"limit_remaining":\s*(-|0\s*[,}])')  # OpenRouter's


@dataclass(frozen=True)
class ProviderStatus:
    """What asking a provider for its list of models showed."""

    finding: Finding
    models: tuple[str, ...] = ()  # all that the provider serves, where it says


async def check_models(settings: Settings) -> AsyncIterator[Finding]:
    """Check each provider that an agent uses, and each of its models."""
    users: dict[str, tuple[Provider, str, dict[str, Endpoint]]] = {}  # agents may have keys and models of their own
    for agent in settings.agents.values():
        for endpoint in (
            () if agent.acp else (find_endpoint(agent, name) for name in configured_models(agent, settings.tiers))
        ):
            provider, name = endpoint.provider, endpoint.name.partition("/")[0]
            identity = f"{name} {provider!r} {auth_headers(provider)}"
            shared = provider == settings.agents[settings.default_agent].providers.get(name)
            title = name if shared else f"{name} (for {agent.id})"
            users.setdefault(identity, (provider, title, {}))[2].setdefault(endpoint.name, endpoint)
    if not users:
        yield ok("Every agent is an external one, which brings its own model.")
    statuses = await asyncio.gather(*(check_provider(title, provider) for provider, title, _ in users.values()))
    for answer, (_, _, endpoints) in zip(statuses, users.values(), strict=True):
        yield answer.finding
        for endpoint in endpoints.values():
            model = endpoint.spec.id
            if answer.models and not {model, f"{model}:latest"} & set(answer.models):
                remedy = f"Check its id. {suggest_choice(model, answer.models)}"
                yield warning(f"{endpoint.name} is not among the models that its provider lists.", remedy)
            yield _check_price(endpoint)
            if endpoint.traits.lean:
                yield _note_lean_model(endpoint)


async def check_provider(name: str, provider: Provider) -> ProviderStatus:
    """Ask a provider for its models, to learn whether it answers and accepts the key."""
    path, headers, parts = "/models", auth_headers(provider), urlsplit(provider.base_url)
    who = f"{name} at {parts.netloc.rpartition('@')[2]}"
    if not headers and any(provider.base_url == preset.base_url and preset.needs_key for preset in PRESETS.values()):
        return ProviderStatus(note(f"{name} has no key, so it is not checked.", "Add it to .env."))
    if provider.api == "anthropic-messages":
        headers = {"anthropic-version": "2023-06-01"} | headers
    elif parts.hostname == "openrouter.ai":
        path = "/key"  # its list of models is open to any key
    try:
        async with (
            aiohttp.ClientSession(connector=ProxyConnector(), timeout=_TIMEOUT) as session,
            session.get(provider_url(provider, path), headers=headers, allow_redirects=False) as response,
        ):
            status, text = response.status, await response.text(errors="replace")
    except (aiohttp.ClientHttpProxyError, aiohttp.ClientProxyConnectionError) as exc:
        remedy = "Check the proxy's address and password, have it allow this host, or list the host in NO_PROXY."
        return ProviderStatus(
            error(f"{who} cannot be reached through the proxy: {to_one_line(str(exc), 200)}.", remedy)
        )
    except (aiohttp.ClientError, TimeoutError, ValueError) as exc:
        reason = to_one_line(str(exc), 200) or "no answer"
        return ProviderStatus(
            error(f"{who} cannot be reached: {reason}.", "Check its address, and that the server runs.")
        )
    cause = classify_http_error(status, text, "").kind if status != 200 else None
    if cause is FaultKind.CREDIT or (path == "/key" and _KEY_SPENT.search(text)):
        return ProviderStatus(error(f"{who} has no credit left for this key.", "Add credit, or raise the key's limit."))
    # OpenAI refuses the list to a restricted key that may still call models, and names the scope.
    if cause is FaultKind.KEY and "scope" not in text:
        return ProviderStatus(error(f"{who} refuses the key.", "Copy it again, or make a new one at the provider."))
    if status != 200:
        remedy = "Not every server has a list of models. Check the address, then try a message in `threadcrew chat`."
        return ProviderStatus(warning(f"{who} answers {status} at {path}, so the key is unchecked.", remedy))
    # Anthropic's list comes in pages, and lacks the aliases that it also takes.
    listed = () if provider.api == "anthropic-messages" else _parse_model_ids(text)
    return ProviderStatus(
        ok(f"{who} answers" + (", and does not refuse the key." if provider.api_key else ".")), listed
    )


def _parse_model_ids(listing: str) -> tuple[str, ...]:
    try:
        return tuple(str(model["id"]).removeprefix("models/") for model in json.loads(listing)["data"])
    except (ValueError, LookupError, TypeError):
        return ()


def _note_lean_model(endpoint: Endpoint) -> Finding:
    why = "" if endpoint.spec.lean else f", as its window is {endpoint.traits.context_window:,} tokens"
    remedy = "Name any other tool that it needs, MCP tools too, in tools.alsoAllow, or give the model `lean: false`."
    return note(f"{endpoint.name} is lean{why}: it gets few tools and a shorter prompt.", remedy)


def _check_price(endpoint: Endpoint) -> Finding:
    remedy = "Give it a cost in models.providers; 0 if it is free."
    if not endpoint.traits.priced:
        return warning(f"{endpoint.name} has no price, so the limits in dollars do not bind it.", remedy)
    if endpoint.assumed_cost is UNKNOWN_COST:
        return warning(f"{endpoint.describe_unknown_cost()}.", remedy)
    if (listing := endpoint.listing) and not listing.direct:
        return note(f"{endpoint.name} is counted at {listing.seller}'s price for {listing.model.id}.", remedy)
    return ok(f"{endpoint.name} has a price.")
