"""The wire formats that go through pydantic-ai and the providers' own SDKs.

Only an `Agent` prints pydantic-ai's banner and checks for updates, so the `direct` API calls nobody else.
"""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import httpx2
from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from threadcrew.config.sections.models import Params, Provider
from threadcrew.core.llm.models import ToolSpec
from threadcrew.core.llm.transcript import Message, ToolCall

from .faults import FaultKind, ProviderFault, classify_http_error, classify_stream_error
from .http_pool import HttpPool, HttpResponse, SseParser, auth_headers
from .prices import IMPLAUSIBLE_COUNTS, TokenCounts, parse_token_counts, reported_usd
from .wire_format import ModelAnswer, ModelRequest

# pydantic-ai drops the charge that a gateway reports, so it is read here for the call that is being made.
_reported_charges: ContextVar[list[float]] = ContextVar("charges")
# An SDK also adds headers that it finds in the process's environment. Those were meant for someone else.
_PROTOCOL_HEADERS = ("accept", "anthropic-version", "anthropic-beta")

ReasoningLayout = list[dict[str, Any]]

_MOST_SOURCES = 20


def make_http_client(provider: Provider, pool: HttpPool) -> httpx2.AsyncClient:
    """Return an HTTP client that sends an SDK's requests through our own connection pool."""
    return httpx2.AsyncClient(transport=_PoolTransport(provider, pool), trust_env=False)


class _PoolTransport(httpx2.AsyncBaseTransport):
    def __init__(self, provider: Provider, pool: HttpPool) -> None:
        self._query = provider.base_url.partition("?")[2]  # an SDK would put its path after it
        self._credentials = auth_headers(provider)
        self._silence_seconds = provider.silence_seconds
        self._connections = pool

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: request.headers[name] for name in _PROTOCOL_HEADERS if name in request.headers}
        url = request.url.copy_merge_params(self._query) if self._query else request.url
        body = await request.aread()
        reply = await self._connections.post(str(url), headers | self._credentials, body, self._silence_seconds)
        if 300 <= reply.status < 400:  # an SDK would take it for a fault that may pass
            reply.close()
            raise classify_http_error(reply.status, "a redirect", "")
        passed_on = {"content-type": reply.content_type, "retry-after": reply.retry_after}
        return httpx2.Response(reply.status, headers=passed_on, stream=_ResponseStream(reply))


class _ResponseStream(httpx2.AsyncByteStream):
    def __init__(self, reply: HttpResponse) -> None:
        self._reply, self._events, self._charges = reply, SseParser(), _reported_charges.get([])

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._reply.status != 200:
            yield await self._reply.read_all()
        while chunk := await self._reply.read():
            for event in self._events.feed(chunk):
                self._read_usage(event)
            yield chunk

    def _read_usage(self, event: bytes) -> None:
        """Record the charge in an event's usage, and raise a fault if its counts cannot be true. pydantic-ai takes a
        count that cannot be true for one that is missing.
        """
        if b'"usage"' in event:
            with suppress(ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
                fields = json.loads(event)
                usage = (fields.get("response") or fields.get("message") or fields)["usage"]
                if any(parse_token_counts(count, 0, 0, 0) is IMPLAUSIBLE_COUNTS for count in _iter_counts(usage)):
                    raise ProviderFault(FaultKind.GARBLED, "its usage figures cannot be true")
                self._charges += filter(None, [reported_usd(usage)])

    async def aclose(self) -> None:
        self._reply.close()


def _iter_counts(usage: dict[str, Any]) -> Iterator[object]:
    for name, value in usage.items():
        if isinstance(value, dict):
            yield from _iter_counts(value)
        elif name.endswith(("_tokens", "_requests")):
            yield value


def _to_sdk_messages(request: ModelRequest, model: Model[Any]) -> list[ai.ModelMessage]:
    """Convert a request's messages into pydantic-ai's."""
    messages: list[ai.ModelMessage] = []
    parts: list[ai.ModelRequestPart] = []
    names: dict[str, str] = {}
    for message in request.messages:
        if message.role == "assistant":
            response_parts = _to_response_parts(message, request.reasoning_of(message), model.system)
            messages += (
                ai.ModelRequest(parts),
                ai.ModelResponse(
                    response_parts, model_name=model.model_name, provider_name=model.system, provider_url=model.base_url
                ),
            )
            parts, names = [], {call.id: call.name for call in message.calls}
        elif message.role == "tool":
            parts.append(ai.ToolReturnPart(names[message.call_id], message.text, message.call_id))
        else:
            images = [ai.BinaryContent(image.data, media_type=image.media_type) for image in message.images]
            parts.append(ai.UserPromptPart([message.text, *images] if images else message.text))
    return [*messages, ai.ModelRequest(parts, instructions=request.system or None)]


def _extract_calls(response: ai.ModelResponse) -> list[ToolCall]:
    return [
        ToolCall(
            part.tool_call_id or "",
            part.tool_name or "",
            part.args if isinstance(part.args, str) else json.dumps(part.args or {}),
        )
        for part in response.tool_calls
    ]


def _extract_reasoning(response: ai.ModelResponse) -> ReasoningLayout | None:
    """Return a response's reasoning, and where the text and the calls stood in it. Providers check both."""
    layout: ReasoningLayout = []
    for part in response.parts:
        if isinstance(part, ai.ThinkingPart) and (part.signature is not None or part.provider_details):
            entry: dict[str, Any] = {"thought": part.content, "signature": part.signature}
        elif isinstance(part, ai.TextPart):
            entry = {"length": len(part.content)}
        elif isinstance(part, ai.ToolCallPart):
            entry = {}
        else:
            continue
        layout.append({**entry, "id": part.id, "details": part.provider_details})
    return layout if any("thought" in entry or entry["details"] for entry in layout) else None


def _to_response_parts(message: Message, layout: object, provider: str) -> list[ai.ModelResponsePart]:
    """Rebuild the parts of an earlier response, with its reasoning where that stood."""
    entries: ReasoningLayout = layout if isinstance(layout, list) else [{"length": 0}]
    lengths = [entry["length"] for entry in entries if "length" in entry]
    if sum(lengths) != len(message.text):  # changed since, so it all takes the first text's place
        lengths = [len(message.text)] + [0] * len(lengths)
    parts: list[ai.ModelResponsePart] = []
    text, calls = message.text, list(message.calls)
    for entry in entries:
        origin: dict[str, Any] = {
            "id": entry.get("id"),
            "provider_name": provider,
            "provider_details": entry.get("details"),
        }
        if "thought" in entry:
            parts.append(ai.ThinkingPart(entry["thought"], signature=entry["signature"], **origin))
        elif "length" in entry:
            length = lengths.pop(0)
            if text[:length].strip():
                parts.append(ai.TextPart(text[:length], **origin))
            text = text[length:]
        elif calls:
            call = calls.pop(0)
            parts.append(ai.ToolCallPart(call.name, call.arguments, call.id, **origin))
    if text:
        parts.append(ai.TextPart(text))
    return parts + [ai.ToolCallPart(call.name, call.arguments, call.id) for call in calls]


def _format_sources(response: ai.ModelResponse) -> str:
    """List the pages that the answer cites, or failing that those that the search found."""
    cited = {
        source.url: source.title
        for part in response.parts
        if isinstance(part, ai.TextPart)
        for citation in part.citations or ()
        for source in citation.sources
        if isinstance(source, ai.WebCitationSource)
    }
    pages = cited or {
        page["url"]: page.get("title")
        for part in response.parts
        if isinstance(part, ai.NativeToolReturnPart) and isinstance(part.content, list)
        for page in part.content
        if isinstance(page, dict) and "url" in page
    }
    lines = [f"- {title}: {url}" if title else f"- {url}" for url, title in pages.items()]
    return "\n".join(["\n\nSources:", *lines[:_MOST_SOURCES]]) if lines else ""


class SdkFormat:
    """Calls one model through pydantic-ai."""

    def __init__(self, model: Model[Any], settings: ModelSettings, *, most_searches: int | None = None) -> None:
        self._model = model
        self._settings = settings
        self._search = ModelRequestParameters(native_tools=[WebSearchTool(max_uses=most_searches)])

    async def stream(self, request: ModelRequest, answer: ModelAnswer) -> AsyncGenerator[str, None]:
        settings = self._settings | _to_model_settings(request.endpoint.params)
        settings["max_tokens"] = request.cap
        if request.thinking:
            settings["thinking"] = False if request.thinking == "none" else request.thinking
        if request.text_only:
            settings["tool_choice"] = "none"
        stream = None
        reported: list[float] = []
        _reported_charges.set(reported)
        try:
            async with model_request_stream(
                self._model,
                [*_to_sdk_messages(request, self._model), *filter(None, [request.paused])],
                model_settings=settings,
                model_request_parameters=self._search if request.search else _tool_parameters(request.tools),
                instrument=False,
            ) as stream:
                async for event in stream:
                    yield _read_event(event, answer)
        except Exception as error:  # on a stream that is out of shape an SDK may raise anything
            if stream is None or stream.finish_reason is None:  # else the answer is whole
                raise _classify_sdk_error(error) from error
        finally:
            if stream is not None:
                answer.tokens = _convert_usage(stream.usage, reported[-1] if reported else None)
                if answer.estimated_tokens > request.cap:  # so the stream may be closed before its end
                    _collect_calls(stream.get(), answer)
        assert stream is not None
        response = stream.get()
        if request.paused:
            response = replace(response, parts=[*request.paused.parts, *response.parts])
        if response.state == "suspended":  # Anthropic's `pause_turn`, in the middle of a long search
            answer.paused = replace(response, state="complete")
            return
        yield _finish_answer(response, answer)
        if request.search:
            yield _format_sources(response)


def _to_model_settings(params: Params) -> ModelSettings:
    """Convert the config's `params` into pydantic-ai's settings. pydantic-ai leaves out those that the format, or a
    model that is thinking, does not take.
    """
    given = {name: value for name, value in params if value is not None and name != "chat_template_kwargs"}
    if "stop" in given:
        given["stop_sequences"] = list(given.pop("stop"))
    return cast(ModelSettings, given)


@lru_cache(maxsize=256)
def _tool_parameters(tools: tuple[ToolSpec, ...]) -> ModelRequestParameters:
    return ModelRequestParameters(
        function_tools=[
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.parameters, strict=False)
            for t in tools
        ]
    )


def _read_event(event: ai.ModelResponseStreamEvent, answer: ModelAnswer) -> str:
    """Count all that an event adds to the answer, and return the part that is text."""
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text)):
            # Citations split a sentence into parts, but text after a tool call or a thought starts afresh.
            gap = "\n\n" if answer.text and event.previous_part_kind != "text" else ""
            answer.count_output(text)
            return gap + text
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
            answer.count_output(text)
            return text
        case (
            ai.PartStartEvent(part=ai.ThinkingPart(content=hidden) | ai.ToolCallPart(args=str(hidden)))
            | ai.PartDeltaEvent(
                delta=ai.ThinkingPartDelta(content_delta=str(hidden)) | ai.ToolCallPartDelta(args_delta=str(hidden))
            )
        ):
            answer.count_output(hidden)
    return ""


def _finish_answer(response: ai.ModelResponse, answer: ModelAnswer) -> str:
    """Put a response's calls and reasoning in the answer, or raise a fault if it did not end well.

    Returns the model's own words of refusal, if it gave any.
    """
    details = response.provider_details or {}
    if response.finish_reason == "content_filter":
        if details.get("refusal") and "finish_reason" not in details:
            return str(details["refusal"])
        raise ProviderFault(FaultKind.DECLINED, details)
    if response.finish_reason == "error":
        raise ProviderFault(FaultKind.DOWN, details)
    if response.finish_reason is None and "finish_reason" in details:
        raise ProviderFault(FaultKind.GARBLED, f"an unknown finish reason in {details}")
    if response.finish_reason is None:
        raise ProviderFault(FaultKind.CUT, "the stream ended before the answer did")
    answer.reached_cap = response.finish_reason == "length"
    _collect_calls(response, answer)
    return ""


def _collect_calls(response: ai.ModelResponse, answer: ModelAnswer) -> None:
    """Put the tool calls and reasoning in the answer, as far as they have arrived."""
    try:
        answer.calls = _extract_calls(response)
    except RecursionError as error:
        raise ProviderFault(FaultKind.GARBLED, error) from None
    answer.reasoning = _extract_reasoning(response)


def _convert_usage(usage: RequestUsage, usd: float | None) -> TokenCounts | None:
    counts = usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens
    return parse_token_counts(*counts, searches=getattr(usage, "web_searches", 0), usd=usd)


def _classify_sdk_error(error: Exception) -> ProviderFault:
    cause: BaseException | None = error
    while cause is not None:  # the SDKs wrap what our transport raises
        if isinstance(cause, ProviderFault):
            return ProviderFault(cause.kind, cause)
        cause = cause.__cause__
    match error:
        case exceptions.ModelContextWindowExceededError():
            return ProviderFault(FaultKind.TOO_LONG, error)
        case exceptions.ModelHTTPError():
            return classify_http_error(error.status_code, str(error.body), (error.headers or {}).get("retry-after", ""))
        case exceptions.ModelAPIError(in_stream=True):
            return classify_stream_error(
                {"code": error.provider_error_code, "type": error.provider_error_type, "": str(error)}
            )
        case exceptions.UserError():
            return ProviderFault(FaultKind.REJECTED, error)
    return ProviderFault(FaultKind.CUT, repr(error))
