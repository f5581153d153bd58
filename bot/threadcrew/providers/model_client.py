"""Calls models: each call is metered, retried, and passed on to the fallbacks if it fails."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib import import_module

from threadcrew.config.sections.limits import Tier
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.tools import Audio
from threadcrew.config.settings import Agent
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import ContextOverflow, Outage, ProviderRejected, RunFailed
from threadcrew.core.i18n import _, join
from threadcrew.core.llm.models import Meter, ModelTraits, Prompt
from threadcrew.core.llm.transcript import Message, estimate_tokens
from threadcrew.core.waits import report_wait

from .adjustments import RequestAdjuster, simplify_request
from .attempt import Attempt
from .catalog import ModelOverrides, configured_models, find_endpoint
from .chat_completions import ChatCompletionsFormat
from .endpoint import Endpoint
from .faults import FaultKind, ProviderFault
from .http_pool import HttpPool, redact_keys
from .prices import TokenCounts
from .request_history import prompt_checksum
from .wire_format import ModelAnswer, ModelRequest, WireFormat

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 5
_MOST_PARTS = 6
_LONG_TOKENS = 1000

_SDK_MODULES = {"anthropic-messages": ".anthropic_messages", "openai-responses": ".openai_responses"}
_SEARCH_PROMPT = (
    "Search the web for the user's query. Report what you find, briefly and with dates where they matter, "
    "and give each finding's source URL. Do not answer from memory."
)


class ModelClient:
    """The configured providers, behind the engine's interface to models."""

    def __init__(self, *, sleep: Callable[[float], Awaitable[None]] = asyncio.sleep) -> None:
        self._overrides = lru_cache(maxsize=32)(ModelOverrides)
        self._sleep = sleep
        self._connections = HttpPool()
        self._formats: dict[Endpoint, WireFormat] = {}
        self._opening = asyncio.Lock()
        self._adjustments: dict[Endpoint, RequestAdjuster] = {}

    async def close(self) -> None:
        await self._connections.close()

    async def preload(self, agents: Sequence[Agent], tiers: Iterable[Tier] = (), *, sdks: bool = True) -> None:
        """Load the libraries that these agents' models need, and no others. Without `sdks`, only their prices."""
        for endpoint in [find_endpoint(agent, name) for agent in agents for name in configured_models(agent, tiers)]:
            if sdks:
                await self._get_format(endpoint)
            elif endpoint.spec.cost is None and endpoint not in self._formats:
                await asyncio.to_thread(endpoint.price_tokens, TokenCounts())
        # After a change of config, the others are of agents that are gone.
        providers = {id(provider) for agent in agents for provider in agent.providers.values()}
        self._formats = {
            each: wire_format for each, wire_format in self._formats.items() if id(each.provider) in providers
        }
        self._adjustments = {each: kept for each, kept in self._adjustments.items() if each in self._formats}

    def resolve(self, agent: Agent, name: str, allowed: tuple[str, ...] | None) -> str:
        return self._overrides(allowed).resolve(agent, name)

    def choices(self, agent: Agent, allowed: tuple[str, ...] | None) -> Sequence[str]:
        return self._overrides(allowed).choices(agent)

    def traits(self, agent: Agent, model: str) -> ModelTraits:
        return find_endpoint(agent, model).traits

    async def complete(self, agent: Agent, model: ModelChoice, prompt: Prompt, meter: Meter) -> Message:
        return await self._call_with_fallbacks(agent, (model.primary, *model.fallbacks), prompt, meter, search=False)

    async def search(self, agent: Agent, model: str, query: str, meter: Meter) -> str:
        if not self.traits(agent, model).searches:
            raise RunFailed(_("The model {model} has no web search of its own.", model=model))
        prompt = Prompt(_SEARCH_PROMPT, [Message("user", query)])
        return (await self._call_with_fallbacks(agent, (model,), prompt, meter, search=True)).text

    async def transcribe(self, agent: Agent, audio: Audio, recording: File, meter: Meter) -> str:
        from .transcription import transcribe

        return await transcribe(self._connections, agent, audio, recording, meter)

    async def _get_format(self, endpoint: Endpoint) -> WireFormat:
        if endpoint in self._formats:
            return self._formats[endpoint]
        if endpoint.provider.api not in _SDK_MODULES and endpoint.spec.cost is not None:
            return self._formats.setdefault(endpoint, ChatCompletionsFormat(endpoint, self._connections))
        async with self._opening:
            if endpoint not in self._formats:
                self._formats[endpoint] = await asyncio.to_thread(_load_format, endpoint, self._connections)
        return self._formats[endpoint]

    async def _call_with_fallbacks(
        self, agent: Agent, models: Sequence[str], prompt: Prompt, meter: Meter, *, search: bool
    ) -> Message:
        """Call each model in turn, and return the first answer."""
        reasons: list[str] = []
        kinds: dict[str, FaultKind] = {}
        # A stored session may outlive its provider.
        outage, known = False, [name for name in dict.fromkeys(models) if name.partition("/")[0] in agent.providers]
        for name in dict.fromkeys(models):
            if name not in known:
                reasons.append(_("The model {name} has no provider in the config.", name=name))
                continue
            try:
                message = await self._call_with_retries(
                    find_endpoint(agent, name), prompt, meter, search=search, has_fallback=name != known[-1]
                )
            except ProviderFault as fault:
                reasons.append(fault.kind.describe(name))
                kinds[name], outage = fault.kind, outage or fault.is_outage
                if fault.kind is FaultKind.TOO_LONG and name == known[0]:
                    raise ContextOverflow(reasons[-1]) from None
            else:
                for refuser in (each for each, kind in kinds.items() if kind is FaultKind.REJECTED):
                    meter.warn(
                        _(
                            "The model {refuser} refused a request for an unknown reason, so {name} answered.",
                            refuser=refuser,
                            name=name,
                        )
                    )
                return message
        if small := next((name for name, kind in kinds.items() if kind is FaultKind.TOO_LONG), None):
            raise ContextOverflow(FaultKind.TOO_LONG.describe(small))
        first = kinds.get(models[0])
        rejected = first is FaultKind.REJECTED or (
            first is FaultKind.DOWN and _is_long(prompt) and await self._is_up(find_endpoint(agent, models[0]), meter)
        )
        failure = ProviderRejected if rejected else Outage if outage else RunFailed
        raise failure(join(" ", [reasons[0], _("Its fallbacks failed too.") if len(reasons) > 1 else ""]))

    async def _is_up(self, endpoint: Endpoint, meter: Meter) -> bool:
        """Whether a model answers a tiny prompt.

        Some servers answer an overflow with a 500. An outage must not cost a session its transcript, so we ask.
        """
        try:
            await Attempt(ModelRequest(endpoint, "", [Message("user", "Say OK.")], 16)).run(
                await self._get_format(endpoint), meter
            )
        except ProviderFault:
            return False
        return True

    async def _call_with_retries(
        self, endpoint: Endpoint, prompt: Prompt, meter: Meter, *, search: bool, has_fallback: bool
    ) -> Message:
        """Call one model, retrying temporary faults and leaving out what the provider objects to."""
        wire_format = await self._get_format(endpoint)
        adjustments = self._adjustments.get(endpoint) or self._adjustments.setdefault(
            endpoint, RequestAdjuster(endpoint)
        )
        request, failures = adjustments.build_request(prompt, meter, search=search), 0
        adjusted_for: list[ProviderFault] = []
        while True:
            try:
                message = (await _stream_whole_answer(wire_format, request, meter)).to_message(
                    endpoint.name, prompt_checksum(request)
                )
            except ProviderFault as fault:
                await _log_fault(fault, request)
                if adjustments.learn_from_fault(request, fault, meter):
                    request, adjusted_for = adjustments.build_request(prompt, meter, search=search), []
                    continue
                if plainer := simplify_request(request, fault):
                    request = plainer
                    adjusted_for.append(fault)
                    continue
                failures += 1
                if not fault.is_retryable or failures == MAX_ATTEMPTS or (has_fallback and fault.is_slow_to_retry):
                    raise
                with report_wait(_("waits for its model, which is busy or out of reach")):
                    await self._sleep(fault.retry_delay(failures - 1))
            else:
                adjustments.remember_success(prompt, request, adjusted_for)
                return message


async def _log_fault(fault: ProviderFault, request: ModelRequest) -> None:
    from .prompt_quotes import hide_quotes

    detail = await asyncio.to_thread(hide_quotes, redact_keys(str(fault), request.endpoint.provider), request)
    log.warning("%s %s", fault.kind.describe(request.endpoint.name), detail)


def _is_long(prompt: Prompt) -> bool:
    return len(prompt.messages) > 1 and estimate_tokens(prompt.messages) > _LONG_TOKENS


async def _stream_whole_answer(wire_format: WireFormat, request: ModelRequest, meter: Meter) -> ModelAnswer:
    """Make as many attempts as one answer takes.

    It goes on where the provider has paused, and starts again where only a budget's ration cut the answer.
    """
    earlier: list[str] = []
    for __ in range(_MOST_PARTS):
        attempt = Attempt(request)
        answer = await attempt.run(wire_format, meter)
        # With nothing to show for a cap that a budget lowered, the next attempt finds out which limit that was.
        wants_more = attempt.rationed or (answer.capped_by_budget and not answer.text)
        if answer.reached_cap and wants_more and not request.unrationed:
            request = replace(request, unrationed=True)
        elif answer.paused:
            earlier += (*answer.text, "\n\n") if answer.text else ()
            tokens = answer.tokens.input + answer.tokens.output if answer.tokens else 0
            request = replace(request, paused=answer.paused, paused_tokens=tokens)
        else:
            answer.text[:0] = earlier
            return answer
    raise ProviderFault(FaultKind.ENDLESS, f"still paused after {_MOST_PARTS} parts")


def _load_format(endpoint: Endpoint, pool: HttpPool) -> WireFormat:
    """Build an endpoint's wire format. This may import an SDK and the price list, so it is run on a thread."""
    endpoint.price_tokens(TokenCounts())
    if endpoint.provider.api not in _SDK_MODULES:
        return ChatCompletionsFormat(endpoint, pool)
    wire_format: WireFormat = import_module(_SDK_MODULES[endpoint.provider.api], __package__).open_wire_format(
        endpoint, pool
    )
    return wire_format
