"""Model calls: metered, retried, and passed on to the fallbacks."""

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
from threadcrew.core.errors import ContextOverflow, ProviderRejected, RunFailed
from threadcrew.core.llm.models import Meter, ModelTraits, Prompt
from threadcrew.core.llm.transcript import Message, estimate_tokens
from threadcrew.core.waits import report_wait

from .adjustments import Adjustments, mended
from .attempt import Attempt
from .binding import checksum
from .catalog import Overrides, find_endpoint, own_models
from .chat import ChatWire
from .connections import Connections, redacted
from .endpoint import Endpoint
from .faults import Fault, Kind
from .prices import Tokens
from .transcription import transcribe
from .wire import Answer, Request, Wire

log = logging.getLogger(__name__)

ATTEMPTS = 5
_MOST_PARTS = 6
_LONG_TOKENS = 1000

_SDK_MODULES = {"anthropic-messages": ".anthropic", "openai-responses": ".responses"}
_SEARCH_PROMPT = (
    "Search the web for the user's query. Report what you find, briefly and with dates where they matter, "
    "and give each finding's source URL. Do not answer from memory."
)


class ModelClient:
    def __init__(self, *, sleep: Callable[[float], Awaitable[None]] = asyncio.sleep) -> None:
        self._overrides = lru_cache(maxsize=32)(Overrides)
        self._sleep = sleep
        self._connections = Connections()
        self._wires: dict[Endpoint, Wire] = {}
        self._opening = asyncio.Lock()
        self._adjustments: dict[Endpoint, Adjustments] = {}

    async def close(self) -> None:
        await self._connections.close()

    async def warm(self, agents: Sequence[Agent], tiers: Iterable[Tier] = (), *, sdks: bool = True) -> None:
        """Loads the libraries that these agents' models need, and no others. Without `sdks`, only their prices."""
        for endpoint in [find_endpoint(agent, name) for agent in agents for name in own_models(agent, tiers)]:
            if sdks:
                await self._wire(endpoint)
            elif endpoint.spec.cost is None and endpoint not in self._wires:
                await asyncio.to_thread(endpoint.usage, Tokens())
        # After a change of config, the others are of agents that are gone.
        providers = {id(provider) for agent in agents for provider in agent.providers.values()}
        self._wires = {each: wire for each, wire in self._wires.items() if id(each.provider) in providers}
        self._adjustments = {each: kept for each, kept in self._adjustments.items() if each in self._wires}

    def resolve(self, agent: Agent, name: str, allowed: tuple[str, ...] | None) -> str:
        return self._overrides(allowed).resolve(agent, name)

    def choices(self, agent: Agent, allowed: tuple[str, ...] | None) -> Sequence[str]:
        return self._overrides(allowed).choices(agent)

    def traits(self, agent: Agent, model: str) -> ModelTraits:
        return find_endpoint(agent, model).traits

    async def complete(self, agent: Agent, model: ModelChoice, prompt: Prompt, meter: Meter) -> Message:
        return await self._first_answer(agent, (model.primary, *model.fallbacks), prompt, meter, search=False)

    async def search(self, agent: Agent, model: str, query: str, meter: Meter) -> str:
        if not self.traits(agent, model).searches:
            raise RunFailed(f"The model {model} has no web search of its own.")
        prompt = Prompt(_SEARCH_PROMPT, [Message("user", query)])
        return (await self._first_answer(agent, (model,), prompt, meter, search=True)).text

    async def transcribe(self, agent: Agent, audio: Audio, recording: File, meter: Meter) -> str:
        return await transcribe(self._connections, agent, audio, recording, meter)

    async def _wire(self, endpoint: Endpoint) -> Wire:
        if endpoint in self._wires:
            return self._wires[endpoint]
        if endpoint.provider.api not in _SDK_MODULES and endpoint.spec.cost is not None:
            return self._wires.setdefault(endpoint, ChatWire(endpoint, self._connections))
        async with self._opening:
            if endpoint not in self._wires:
                self._wires[endpoint] = await asyncio.to_thread(_open_wire, endpoint, self._connections)
        return self._wires[endpoint]

    async def _first_answer(
        self, agent: Agent, models: Sequence[str], prompt: Prompt, meter: Meter, *, search: bool
    ) -> Message:
        reasons: list[str] = []
        kinds: dict[str, Kind] = {}
        for name in dict.fromkeys(models):
            if name.partition("/")[0] not in agent.providers:  # a stored session may outlive its provider
                reasons.append(f"The model {name} has no provider in the config.")
                continue
            try:
                message = await self._persist(find_endpoint(agent, name), prompt, meter, search=search)
            except Fault as fault:
                reasons.append(f"The model {name} {fault.kind.value}.")
                kinds[name] = fault.kind
                if fault.kind is Kind.TOO_LONG:
                    raise ContextOverflow(reasons[-1]) from None
            else:
                for refuser in (each for each, kind in kinds.items() if kind is Kind.REJECTED):
                    meter.warn(f"The model {refuser} refused a request for an unknown reason, so {name} answered.")
                return message
        first = kinds.get(models[0])
        rejected = first is Kind.REJECTED or (
            first is Kind.DOWN and _is_long(prompt) and await self._is_up(find_endpoint(agent, models[0]), meter)
        )
        failure = ProviderRejected if rejected else RunFailed
        raise failure(reasons[0] + (" Its fallbacks failed too." if len(reasons) > 1 else ""))

    async def _is_up(self, endpoint: Endpoint, meter: Meter) -> bool:
        """Some servers answer an overflow with a 500. An outage must not cost a session its transcript, so we ask."""
        try:
            await Attempt(Request(endpoint, "", [Message("user", "Say OK.")], 16)).make(
                await self._wire(endpoint), meter
            )
        except Fault:
            return False
        return True

    async def _persist(self, endpoint: Endpoint, prompt: Prompt, meter: Meter, *, search: bool) -> Message:
        wire = await self._wire(endpoint)
        adjustments = self._adjustments.get(endpoint) or self._adjustments.setdefault(endpoint, Adjustments(endpoint))
        request, failures = adjustments.build_request(prompt, meter, search=search), 0
        mended_for: list[Fault] = []
        while True:
            try:
                message = (await _whole_answer(wire, request, meter)).message(endpoint.name, checksum(request))
            except Fault as fault:
                log.warning("%s %s: %s", endpoint.name, fault.kind.value, redacted(str(fault), endpoint.provider))
                if adjustments.learn(request, fault, meter):
                    request, mended_for = adjustments.build_request(prompt, meter, search=search), []
                    continue
                if plainer := mended(request, fault):
                    request = plainer
                    mended_for.append(fault)
                    continue
                failures += 1
                if not fault.may_pass or failures == ATTEMPTS:
                    raise
                with report_wait("its model, which is busy or out of reach"):
                    await self._sleep(fault.wait_after(failures - 1))
            else:
                adjustments.keep(prompt, request, mended_for)
                return message


def _is_long(prompt: Prompt) -> bool:
    return len(prompt.messages) > 1 and estimate_tokens(prompt.messages) > _LONG_TOKENS


async def _whole_answer(wire: Wire, request: Request, meter: Meter) -> Answer:
    """Goes on where the provider has paused, and starts again where only a budget's ration cut the answer."""
    earlier: list[str] = []
    for _ in range(_MOST_PARTS):
        attempt = Attempt(request)
        answer = await attempt.make(wire, meter)
        # With nothing to show for a cap that a budget lowered, the next attempt finds out which limit that was.
        wants_more = attempt.rationed or (answer.limited and not answer.text)
        if answer.out_of_room and wants_more and not request.unrationed:
            request = replace(request, unrationed=True)
        elif answer.paused:
            earlier += (*answer.text, "\n\n") if answer.text else ()
            tokens = answer.tokens.input + answer.tokens.output if answer.tokens else 0
            request = replace(request, paused=answer.paused, paused_tokens=tokens)
        else:
            answer.text[:0] = earlier
            return answer
    raise Fault(Kind.ENDLESS, f"still paused after {_MOST_PARTS} parts")


def _open_wire(endpoint: Endpoint, connections: Connections) -> Wire:
    """May import an SDK and the price list, which takes too long for the event loop."""
    endpoint.usage(Tokens())
    if endpoint.provider.api not in _SDK_MODULES:
        return ChatWire(endpoint, connections)
    wire: Wire = import_module(_SDK_MODULES[endpoint.provider.api], __package__).open_wire(endpoint, connections)
    return wire
