"""Adjusts requests to what one model's provider has refused. What is learned here holds until a restart."""

from dataclasses import replace

from threadcrew.config.values import Thinking
from threadcrew.core.i18n import _, ngettext
from threadcrew.core.llm.models import Meter, Prompt, ToolSpec

from .endpoint import Endpoint
from .faults import (
    FaultKind,
    ProviderFault,
    find_refused_tool,
    is_output_cap_fault,
    parse_minute_limit,
    parse_tool_limit,
    wants_mistral_rules,
)
from .request_history import has_mistral_rules, normalize_history, sanitize_message, without_stale_reasoning
from .tool_schemas import make_portable
from .wire_format import ModelRequest, fix_surrogates

_LOWEST_CAP = 1024
_NEAREST_LEVEL: dict[Thinking | None, Thinking] = {"none": "minimal", "minimal": "low", "xhigh": "high"}


class RequestAdjuster:
    """What has been learned from one endpoint's refusals, and the requests that follow from it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._levels: dict[Thinking | None, Thinking | None] = {}  # in place of refused ones
        self._cap = endpoint.traits.max_output
        self._tokens_per_minute: int | None = None
        self._mistral_rules = endpoint.is_mistral
        self._most_tools = endpoint.most_tools
        self._refused_tools: set[ToolSpec] = set()
        self._surplus_named: set[str] = set()

    def build_request(self, prompt: Prompt, meter: Meter, *, search: bool) -> ModelRequest:
        """Build the request for a prompt, within all that this endpoint is known to accept."""
        if (tools := self._accepted_tools(prompt, meter)) != prompt.tools:
            prompt = replace(prompt, tools=tools)
        level = self._thinking_level(prompt)
        messages = normalize_history(prompt, self._endpoint, mistral_rules=self._mistral_rules)
        thinking = self._levels.get(level, level)
        request = ModelRequest(
            self._endpoint, fix_surrogates(prompt.system), messages, self._cap, prompt.tools, thinking, search
        )
        if prompt.text_only and prompt.tools:  # OpenAI refuses a `tool_choice` without tools
            request = replace(request, text_only=True)
        if self._tokens_per_minute:
            request = replace(request, cap=min(self._cap, _cap_within(self._tokens_per_minute - request.tokens)))
        return without_stale_reasoning(request)

    def learn_from_fault(self, request: ModelRequest, fault: ProviderFault, meter: Meter) -> bool:
        """Remember a rule that a refusal states, and return whether the request is worth building again."""
        if tool := find_refused_tool(fault, request.tools):
            self._refused_tools.add(tool)
            meter.warn(
                _(
                    "The model {name} refuses the tool {other_name}, so it is left out.",
                    name=self._endpoint.name,
                    other_name=tool.name,
                )
            )
        elif (most := parse_tool_limit(fault)) and most < len(request.tools):
            self._most_tools = most
        elif wants_mistral_rules(fault) and not has_mistral_rules(request.messages):
            self._mistral_rules = True
        else:
            return False
        return True

    def remember_success(self, prompt: Prompt, request: ModelRequest, faults: list[ProviderFault]) -> None:
        """Remember the changes with which a request passed, after these faults."""
        kinds = {fault.kind for fault in faults}
        if FaultKind.THINKING_LEVEL in kinds:
            self._levels[self._thinking_level(prompt)] = request.thinking
        if FaultKind.REJECTED in kinds and FaultKind.TOO_LONG not in kinds:  # not for this prompt's sake alone
            self._cap = request.cap
        for limit, __ in filter(None, map(parse_minute_limit, faults)):
            self._tokens_per_minute = limit

    def _thinking_level(self, prompt: Prompt) -> Thinking | None:
        return None if self._endpoint.spec.reasoning is False else prompt.thinking

    def _accepted_tools(self, prompt: Prompt, meter: Meter) -> tuple[ToolSpec, ...]:
        tools = [tool for tool in map(make_portable, prompt.tools) if tool not in self._refused_tools]
        if self._most_tools is None or len(tools) <= self._most_tools:
            return tuple(tools)
        tools.sort(key=lambda tool: "__" in tool.name)  # those of MCP servers give way
        if surplus := [tool.name for tool in tools[self._most_tools :] if tool.name not in self._surplus_named]:
            self._surplus_named.update(surplus)
            names = ", ".join(surplus)
            meter.warn(
                ngettext(
                    "The model {name} takes {count} tool, so these are left out: {names}.",
                    "The model {name} takes {count} tools, so these are left out: {names}.",
                    self._most_tools,
                    name=self._endpoint.name,
                    names=names,
                )
            )
        return tuple(tools[: self._most_tools])


def simplify_request(request: ModelRequest, fault: ProviderFault) -> ModelRequest | None:
    """Return the request without what the provider objected to, or None if the call cannot do without it."""
    # Too large, damaged, or shown to a model that has no eyes: it would fail every later call of the session too.
    if "image" in str(fault).lower() and fault.kind is not FaultKind.BUSY and any(m.images for m in request.messages):
        return replace(
            request, messages=[sanitize_message(message, takes_images=False) for message in request.messages]
        )
    if fault.kind is FaultKind.STALE_REASONING and any(message.reasoning for message in request.messages):
        return replace(request, messages=[replace(message, reasoning="") for message in request.messages])
    if fault.kind is FaultKind.STALE_REASONING and request.thinking:  # it wants thinking before each tool call
        return replace(request, thinking=None)
    if fault.kind is FaultKind.THINKING_LEVEL and request.thinking:
        return replace(request, thinking=_NEAREST_LEVEL.get(request.thinking))
    if fault.kind is FaultKind.REJECTED and request.text_only and "tool_choice" in str(fault):
        return replace(request, text_only=False)
    if figures := parse_minute_limit(fault):
        limit, requested = figures
        room = limit - (requested - fault.cap)
        return replace(request, cap=_cap_within(room)) if _LOWEST_CAP <= room < fault.cap else None
    if is_output_cap_fault(fault) and request.cap > _LOWEST_CAP:
        return replace(request, cap=2 ** ((request.cap - 1).bit_length() - 1))  # models' limits are powers of two
    return None


def _cap_within(room: int) -> int:
    """Return an output cap of half of what the prompt leaves of a minute's tokens.

    The next call then does not wait the whole minute.
    """
    return max(room // 2, _LOWEST_CAP)
