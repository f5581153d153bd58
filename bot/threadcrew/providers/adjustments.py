"""Fits requests to what one model's provider has refused. What is learned here holds until a restart."""

from dataclasses import replace

from threadcrew.config.values import Thinking
from threadcrew.core.llm.models import Meter, Prompt, ToolSpec

from . import causes
from .binding import without_stale_reasoning
from .endpoint import Endpoint
from .faults import Fault, Kind
from .history import acceptable_history, has_mistral_rules, readable
from .schemas import portable
from .wire import Request, well_formed

_LOWEST_CAP = 1024
_NEAREST_LEVEL: dict[Thinking | None, Thinking] = {"none": "minimal", "minimal": "low", "xhigh": "high"}


class Adjustments:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._levels: dict[Thinking | None, Thinking | None] = {}  # in place of refused ones
        self._cap = endpoint.traits.max_output
        self._tokens_per_minute: int | None = None
        self._mistral_rules = endpoint.is_mistral
        self._most_tools = endpoint.most_tools
        self._refused_tools: set[ToolSpec] = set()
        self._surplus_named: set[str] = set()

    def build_request(self, prompt: Prompt, meter: Meter, *, search: bool) -> Request:
        prompt, level = replace(prompt, tools=self._accepted_tools(prompt, meter)), self._level(prompt)
        messages = acceptable_history(prompt, self._endpoint, mistral_rules=self._mistral_rules)
        thinking = self._levels.get(level, level)
        request = Request(
            self._endpoint, well_formed(prompt.system), messages, self._cap, prompt.tools, thinking, search
        )
        if self._tokens_per_minute:
            request = replace(request, cap=min(self._cap, _cap_within(self._tokens_per_minute - request.tokens)))
        return without_stale_reasoning(request)

    def learn(self, request: Request, fault: Fault, meter: Meter) -> bool:
        """Takes in a rule that the refusal states. Returns whether the request is worth building again."""
        if tool := causes.blamed_tool(fault, request.tools):
            self._refused_tools.add(tool)
            meter.warn(f"The model {self._endpoint.name} refuses the tool {tool.name}, so it is left out.")
        elif (most := causes.tool_limit(fault)) and most < len(request.tools):
            self._most_tools = most
        elif causes.wants_mistral_rules(fault) and not has_mistral_rules(request.messages):
            self._mistral_rules = True
        else:
            return False
        return True

    def keep(self, prompt: Prompt, request: Request, faults: list[Fault]) -> None:
        """Remembers the changes with which a request passed, after these faults."""
        kinds = {fault.kind for fault in faults}
        if Kind.THINKING_LEVEL in kinds:
            self._levels[self._level(prompt)] = request.thinking
        if Kind.REJECTED in kinds and Kind.TOO_LONG not in kinds:  # not for this prompt's sake alone
            self._cap = request.cap
        for limit, _ in filter(None, map(causes.minute_limit, faults)):
            self._tokens_per_minute = limit

    def _level(self, prompt: Prompt) -> Thinking | None:
        return None if self._endpoint.spec.reasoning is False else prompt.thinking

    def _accepted_tools(self, prompt: Prompt, meter: Meter) -> tuple[ToolSpec, ...]:
        tools = [tool for tool in map(portable, prompt.tools) if tool not in self._refused_tools]
        if self._most_tools is None or len(tools) <= self._most_tools:
            return tuple(tools)
        tools.sort(key=lambda tool: "__" in tool.name)  # those of MCP servers give way
        if surplus := [tool.name for tool in tools[self._most_tools :] if tool.name not in self._surplus_named]:
            self._surplus_named.update(surplus)
            names = ", ".join(surplus)
            meter.warn(
                f"The model {self._endpoint.name} takes {self._most_tools} tools, so these are left out: {names}."
            )
        return tuple(tools[: self._most_tools])


def mended(request: Request, fault: Fault) -> Request | None:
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
    if figures := causes.minute_limit(fault):
        limit, requested = figures
        room = limit - (requested - fault.cap)
        return replace(request, cap=_cap_within(room)) if _LOWEST_CAP <= room < fault.cap else None
    if causes.blames_cap(fault) and request.cap > _LOWEST_CAP:
        return replace(request, cap=2 ** ((request.cap - 1).bit_length() - 1))  # models' limits are powers of two
    return None


def _cap_within(room: int) -> int:
    """Half of what the prompt leaves of a minute's tokens, so that the next call does not wait the whole minute."""
    return max(room // 2, _LOWEST_CAP)
