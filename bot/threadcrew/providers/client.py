"""Model calls: metered, retried, and passed on to the fallbacks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import replace
from importlib import import_module

from threadcrew.config.sections import Limits, ModelChoice, Provider, Thinking
from threadcrew.config.settings import Agent
from threadcrew.core.errors import ContextOverflow, RunFailed
from threadcrew.core.models import Meter, Prompt, Traits, Usage
from threadcrew.core.transcript import Message, estimate_tokens, text_tokens

from .catalog import Overrides, find_endpoint, own_models
from .chat import ChatWire
from .connections import Connections
from .endpoint import Endpoint
from .faults import Fault, Kind
from .history import acceptable_history, readable
from .prices import Tokens
from .wire import Answer, Request, Wire, well_formed

log = logging.getLogger(__name__)

ATTEMPTS = 5
LONGEST_CALL_SECONDS = 1800.0

_SDK_MODULES = {"anthropic-messages": ".anthropic", "openai-responses": ".responses"}
_NEAREST_LEVEL: dict[Thinking | None, Thinking] = {"none": "minimal", "minimal": "low", "xhigh": "high"}
_SEARCH_PROMPT = (
    "Search the web for the user's query. Report what you find, briefly and with dates where they matter, "
    "and give each finding's source URL. Do not answer from memory."
)


class ModelClient:
    def __init__(self, limits: Limits, *, sleep: Callable[[float], Awaitable[None]] = asyncio.sleep) -> None:
        self._overrides = Overrides(limits.models)
        self._sleep = sleep
        self._connections = Connections()
        self._wires: dict[Endpoint, Wire] = {}
        self._opening = asyncio.Lock()
        self._levels: dict[tuple[Endpoint, Thinking | None], Thinking | None] = {}  # in place of refused ones

    async def close(self) -> None:
        await self._connections.close()

    async def warm(self, agents: Iterable[Agent]) -> None:
        """Loads the libraries that these agents' models need, and no others."""
        for endpoint in [find_endpoint(agent, name) for agent in agents for name in own_models(agent)]:
            await self._wire(endpoint)

    def resolve(self, agent: Agent, name: str) -> str:
        return self._overrides.resolve(agent, name)

    def choices(self, agent: Agent) -> Sequence[str]:
        return self._overrides.choices(agent)

    def traits(self, agent: Agent, model: str) -> Traits:
        return find_endpoint(agent, model).traits

    async def complete(self, agent: Agent, model: ModelChoice, prompt: Prompt, meter: Meter) -> Message:
        return await self._first_answer(agent, (model.primary, *model.fallbacks), prompt, meter, search=False)

    async def search(self, agent: Agent, model: str, query: str, meter: Meter) -> str:
        if not self.traits(agent, model).searches:
            raise RunFailed(f"The model {model} has no web search of its own.")
        prompt = Prompt(_SEARCH_PROMPT, [Message("user", query)])
        return (await self._first_answer(agent, (model,), prompt, meter, search=True)).text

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
        reasons = []
        for name in dict.fromkeys(models):
            if name.partition("/")[0] not in agent.providers:  # a stored session may outlive its provider
                reasons.append(f"The model {name} has no provider in the config.")
                continue
            try:
                return await self._persist(find_endpoint(agent, name), prompt, meter, search=search)
            except Fault as fault:
                reasons.append(f"The model {name} {fault.kind.value}.")
                if fault.kind is Kind.TOO_LONG:
                    raise ContextOverflow(reasons[-1]) from None
        raise RunFailed(reasons[0] + (" Its fallbacks failed too." if len(reasons) > 1 else ""))

    async def _persist(self, endpoint: Endpoint, prompt: Prompt, meter: Meter, *, search: bool) -> Message:
        wire = await self._wire(endpoint)
        level = None if endpoint.spec.reasoning is False else prompt.thinking
        request = Request(
            endpoint,
            well_formed(prompt.system),
            acceptable_history(prompt, endpoint),
            prompt.tools,
            self._levels.get((endpoint, level), level),
            search,
        )
        failures, level_refused = 0, False
        while True:
            try:
                message = await _attempt(wire, request, meter)
            except Fault as fault:
                log.warning("%s %s: %s", endpoint.name, fault.kind.value, _redacted(str(fault), endpoint.provider))
                if mended := _mended(request, fault):
                    request, level_refused = mended, level_refused or fault.kind is Kind.THINKING_LEVEL
                    continue
                failures += 1
                if not fault.may_pass or failures == ATTEMPTS:
                    raise
                await self._sleep(fault.wait_after(failures - 1))
            else:
                if level_refused:
                    self._levels[endpoint, level] = request.thinking
                return message


def _open_wire(endpoint: Endpoint, connections: Connections) -> Wire:
    """May import an SDK and the price list, which takes too long for the event loop."""
    endpoint.usage(Tokens())
    if endpoint.provider.api not in _SDK_MODULES:
        return ChatWire(endpoint, connections)
    wire: Wire = import_module(_SDK_MODULES[endpoint.provider.api], __package__).open_wire(endpoint, connections)
    return wire


def _mended(request: Request, fault: Fault) -> Request | None:
    """The request without what the provider objected to, where the call can do without."""
    # Too large, damaged, or shown to a model that has no eyes: it would fail every later call of the session too.
    if "image" in str(fault).lower() and fault.kind is not Kind.BUSY and any(m.images for m in request.messages):
        return replace(request, messages=[readable(message, takes_images=False) for message in request.messages])
    if fault.kind is Kind.STALE_REASONING and any(message.reasoning for message in request.messages):
        return replace(request, messages=[replace(message, reasoning="") for message in request.messages])
    if fault.kind is Kind.STALE_REASONING and request.thinking:  # it wants thinking before each tool call
        return replace(request, thinking=None)
    if fault.kind is Kind.THINKING_LEVEL and request.thinking:
        return replace(request, thinking=_NEAREST_LEVEL.get(request.thinking))
    return None


async def _attempt(wire: Wire, request: Request, meter: Meter) -> Message:
    endpoint, answer, refused, whole = request.endpoint, Answer(), False, False
    sent = text_tokens(request.system) + sum(tool.tokens for tool in request.tools) + estimate_tokens(request.messages)
    meter.begin(endpoint.name, endpoint.usage(Tokens(sent)))
    deadline = asyncio.timeout(LONGEST_CALL_SECONDS)
    try:
        async with deadline, aclosing(wire.stream(request, answer)) as stream:
            async for text in stream:
                if text:
                    answer.text.append(text)
                    meter.text(well_formed(text))
        whole = True
        return answer.message(endpoint.name)
    except TimeoutError:
        if deadline.expired():
            raise Fault(Kind.ENDLESS, f"still going after {LONGEST_CALL_SECONDS} s") from None
        raise
    except Fault as fault:
        refused = fault.kind not in (Kind.CUT, Kind.SILENT, Kind.ENDLESS) and not (
            answer.size or answer.tokens or whole
        )
        raise
    finally:
        meter.end(Usage() if refused else endpoint.usage(_spent(answer, sent, whole=whole)))


def _spent(answer: Answer, sent: int, *, whole: bool) -> Tokens:
    """What the provider counted, and an estimate of what it had not counted yet."""
    if whole and answer.tokens:
        return answer.tokens
    text, tokens = "".join(answer.text), answer.tokens or Tokens(sent)
    written = text_tokens(text) + max(0, answer.size - len(text)) * 2 // 7
    return replace(tokens, output=max(tokens.output, written))


def _redacted(detail: str, provider: Provider) -> str:
    """Some servers quote the key that they refuse."""
    for secret in filter(None, (provider.api_key, *provider.headers.values())):
        detail = detail.replace(secret.get_secret_value(), "***")
    return well_formed(detail)
