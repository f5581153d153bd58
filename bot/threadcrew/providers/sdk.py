"""The wire formats that go through pydantic-ai and the providers' own SDKs.

Only an `Agent` prints pydantic-ai's banner and checks for updates, so the `direct` API calls nobody else.
"""

from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from threadcrew.config.sections.models import Params
from threadcrew.core.llm.models import ToolSpec

from .causes import http_fault, stream_fault
from .faults import Fault, Kind
from .prices import Tokens, counted
from .sdk_messages import calls_of, layout_of, model_messages, sources_of
from .sdk_transport import charges
from .wire import Answer, Request


class SdkWire:
    def __init__(self, model: Model[Any], settings: ModelSettings, *, most_searches: int | None = None) -> None:
        self._model = model
        self._settings = settings
        self._search = ModelRequestParameters(native_tools=[WebSearchTool(max_uses=most_searches)])

    async def stream(self, request: Request, answer: Answer) -> AsyncGenerator[str, None]:
        settings = self._settings | _settings_of(request.endpoint.params)
        settings["max_tokens"] = request.cap
        if request.thinking:
            settings["thinking"] = False if request.thinking == "none" else request.thinking
        stream = None
        reported: list[float] = []
        charges.set(reported)
        try:
            async with model_request_stream(
                self._model,
                [*model_messages(request, self._model), *filter(None, [request.paused])],
                model_settings=settings,
                model_request_parameters=self._search if request.search else _parameters(request.tools),
                instrument=False,
            ) as stream:
                async for event in stream:
                    yield _text_of(event, answer)
        except Exception as error:  # on a stream that is out of shape an SDK may raise anything
            if stream is None or stream.finish_reason is None:  # else the answer is whole
                raise _fault(error) from error
        finally:
            if stream is not None:
                answer.tokens = _tokens(stream.usage, reported[-1] if reported else None)
        assert stream is not None
        response = stream.get()
        if request.paused:
            response = replace(response, parts=[*request.paused.parts, *response.parts])
        if response.state == "suspended":  # Anthropic's `pause_turn`, in the middle of a long search
            answer.paused = replace(response, state="complete")
            return
        yield _conclude(response, answer)
        if request.search:
            yield sources_of(response)


def _settings_of(params: Params) -> ModelSettings:
    """pydantic-ai leaves out those that the format, or a model that is thinking, does not take."""
    given = {name: value for name, value in params if value is not None and name != "chat_template_kwargs"}
    if "stop" in given:
        given["stop_sequences"] = list(given.pop("stop"))
    return cast(ModelSettings, given)


@lru_cache(maxsize=256)
def _parameters(tools: tuple[ToolSpec, ...]) -> ModelRequestParameters:
    return ModelRequestParameters(
        function_tools=[
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.parameters, strict=False)
            for t in tools
        ]
    )


def _text_of(event: ai.ModelResponseStreamEvent, answer: Answer) -> str:
    """Counts all that the event adds, and returns what is text."""
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text)):
            # Citations split a sentence into parts, but text after a tool call or a thought starts afresh.
            gap = "\n\n" if answer.text and event.previous_part_kind != "text" else ""
            answer.grow(text)
            return gap + text
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
            answer.grow(text)
            return text
        case (
            ai.PartStartEvent(part=ai.ThinkingPart(content=hidden) | ai.ToolCallPart(args=str(hidden)))
            | ai.PartDeltaEvent(
                delta=ai.ThinkingPartDelta(content_delta=str(hidden)) | ai.ToolCallPartDelta(args_delta=str(hidden))
            )
        ):
            answer.grow(hidden)
    return ""


def _conclude(response: ai.ModelResponse, answer: Answer) -> str:
    """Returns the model's own words of refusal, if it gave any."""
    details = response.provider_details or {}
    if response.finish_reason == "content_filter":
        if details.get("refusal") and "finish_reason" not in details:
            return str(details["refusal"])
        raise Fault(Kind.DECLINED, details)
    if response.finish_reason == "error":
        raise Fault(Kind.DOWN, details)
    if response.finish_reason is None and "finish_reason" in details:
        raise Fault(Kind.GARBLED, f"an unknown finish reason in {details}")
    if response.finish_reason is None:
        raise Fault(Kind.CUT, "the stream ended before the answer did")
    answer.out_of_room = response.finish_reason == "length"
    try:
        answer.calls = calls_of(response)
    except RecursionError as error:
        raise Fault(Kind.GARBLED, error) from None
    answer.reasoning = layout_of(response)
    return ""


def _tokens(usage: RequestUsage, usd: float | None) -> Tokens | None:
    counts = usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens
    return counted(*counts, searches=getattr(usage, "web_searches", 0), usd=usd)


def _fault(error: Exception) -> Fault:
    cause: BaseException | None = error
    while cause is not None:  # the SDKs wrap what our transport raises
        if isinstance(cause, Fault):
            return Fault(cause.kind, cause)
        cause = cause.__cause__
    match error:
        case exceptions.ModelContextWindowExceededError():
            return Fault(Kind.TOO_LONG, error)
        case exceptions.ModelHTTPError():
            return http_fault(error.status_code, str(error.body), (error.headers or {}).get("retry-after", ""))
        case exceptions.ModelAPIError(in_stream=True):
            return stream_fault({"code": error.provider_error_code, "type": error.provider_error_type, "": str(error)})
        case exceptions.UserError():
            return Fault(Kind.REJECTED, error)
    return Fault(Kind.CUT, repr(error))
