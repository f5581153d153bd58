"""The chat-completions wire format, without an SDK: docs/models.md shows what that saves."""

import base64
import json
import re
from collections.abc import AsyncGenerator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from threadcrew.core.llm.models import ToolSpec
from threadcrew.core.llm.transcript import Message, ToolCall

from .endpoint import Endpoint
from .faults import FaultKind, ProviderFault, classify_http_error, classify_stream_error
from .http_pool import HttpPool, SseParser, auth_headers, provider_url
from .prices import IMPLAUSIBLE_COUNTS, TokenCounts, parse_token_counts, reported_usd
from .wire_format import ModelAnswer, ModelRequest

_FINISHED_NORMALLY = re.compile(r"stop(_sequence)?|tool_(calls?|use)|function_call|end(_turn)?|eos(_token)?|completed?")
_FINISHED_AT_LIMIT = re.compile(r"(model_)?length|max_(output_)?tokens|model_context_window_exceeded")
_FINISHED_WITH_FAULT = {
    FaultKind.BAD_CALL: re.compile("malformed|unexpected_tool_call"),
    FaultKind.DECLINED: re.compile(
        "content_filter|refusal|safety|sensitive|recitation|prohibited|blocklist|spii|guardrail"
    ),
    FaultKind.DOWN: re.compile("error|insufficient_system_resource"),
}

# Not with their values after them: that is a server quoting the whole request over some other fault.
_NO_STREAM_OPTIONS = re.compile(r"stream_options(?!\W+include_usage\W+true)", re.IGNORECASE)
_NO_CACHE_MARKS = re.compile(r"cache_control(?!\W+type\W+ephemeral)")
_UNKNOWN_FIELD = re.compile(
    r"unsupported|unrecognized|unknown|not (supported|permitted)|extra_forbidden", re.IGNORECASE
)
_decode_json = json.JSONDecoder(strict=False).decode  # `json.loads` would build one for each event
_OTHER_CAP_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


@dataclass(frozen=True, slots=True)
class Dialect:
    """The variant of the format that a server is taken to understand, until it says otherwise."""

    cap_field: str
    asks_for_usage: bool
    marks_cache: bool


def guess_dialect(endpoint: Endpoint) -> Dialect:
    """Guess a server's dialect from its address and the model's id."""
    model = endpoint.spec.id
    # OpenAI's reasoning models refuse the older name, and many other servers ignore the newer.
    openai = model.startswith(("gpt-5", "gpt-6", "o1", "o3", "o4")) or "openai." in endpoint.provider.base_url
    # Claude caches only up to a mark. A gateway, which names the maker in the model's id, passes marks on.
    by_gateway = endpoint.is_claude and (endpoint.is_openrouter or "anthropic/" in model)
    return Dialect("max_completion_tokens" if openai else "max_tokens", asks_for_usage=True, marks_cache=by_gateway)


def encode_request(request: ModelRequest, dialect: Dialect) -> bytes:
    """Build the JSON body of a request."""
    messages = [{"role": "system", "content": request.system}] if request.system else []
    messages += (_encode_message(message, request) for message in request.messages)
    if dialect.marks_cache:
        _add_cache_marks(messages)
    body: dict[str, Any] = {"model": request.endpoint.spec.id, "messages": messages, "stream": True}
    body[dialect.cap_field] = request.cap
    if dialect.asks_for_usage:
        body["stream_options"] = {"include_usage": True}
    if request.thinking:
        body["reasoning_effort"] = request.thinking
    if (params := request.endpoint.params).model_fields_set:
        body |= params.model_dump(exclude={"max_tokens", "extra_body"}, exclude_none=True) | (params.extra_body or {})
    if request.text_only:
        body["tool_choice"] = "none"
    encoded = to_json(body)
    return b'%b,"tools":%b}' % (encoded[:-1], _encode_tools(request.tools)) if request.tools else encoded


def _add_cache_marks(messages: list[dict[str, Any]]) -> None:
    """Add cache marks to the system prompt and the last two messages that are not the model's.

    Sessions share the first. The message before the end is marked in case the end is not sent again.
    """
    inputs = [message for message in messages if message["role"] != "assistant"]
    for message in (inputs[0], *inputs[1:][-2:]):
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        message["content"][0]["cache_control"] = {"type": "ephemeral"}


@lru_cache(maxsize=256)
def _encode_tools(tools: tuple[ToolSpec, ...]) -> bytes:
    functions = ({"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools)
    return to_json([{"type": "function", "function": function} for function in functions])


def _encode_message(message: Message, request: ModelRequest) -> dict[str, Any]:
    encoded: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        encoded["tool_call_id"] = message.call_id
    if message.images:
        urls = (f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}" for image in message.images)
        parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        encoded["content"] = [{"type": "text", "text": message.text}, *parts]
    reasoning = request.reasoning_of(message)
    if not isinstance(reasoning, dict):
        reasoning = _placeholder_reasoning(request.endpoint) if message.calls else {}
    if message.calls:
        encoded["content"] = message.text or None
        encoded["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
        for call, extra in zip(encoded["tool_calls"], reasoning.get("calls", ()), strict=False):
            if extra:
                call["extra_content"] = extra
    encoded.update(reasoning.get("message", ()))
    return encoded


def _placeholder_reasoning(endpoint: Endpoint) -> dict[str, Any]:
    """Return the dummy reasoning that this provider wants with a tool call, if any.

    Some providers refuse a tool call that has no reasoning of theirs, as after a fallback or a fork.
    """
    address = endpoint.provider.base_url
    if "googleapis.com" in address:
        return {"calls": [{"google": {"thought_signature": "skip_thought_signature_validator"}}]}
    if "deepseek.com" in address or "moonshot." in address:
        return {"message": {"reasoning_content": " "}}
    return {}


@dataclass(slots=True)
class _PartialCall:
    index: int | None
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None  # Gemini signs its reasoning here


class ChatReplyParser:
    """Assembles a chat completion from its chunks. Few servers follow the format to the letter."""

    def __init__(self, answer: ModelAnswer) -> None:
        self.done = False  # the stream has said its last word
        self.finish_reason = ""  # why the model stopped
        self._answer = answer
        self._calls: list[_PartialCall] = []
        self._thoughts: dict[str, list[str]] = {}
        self._details: list[dict[str, Any]] = []

    def feed(self, event: bytes) -> str:
        """Parse one event of the stream, and return the text that it adds."""
        if event == b"[DONE]":
            self.done = True
        if self.done or not event:
            return ""
        try:
            return self._add_chunk(_decode_json(event.decode(errors="replace")))
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
            raise ProviderFault(FaultKind.CUT, f"{error!r} in {event[:500].decode(errors='replace')!r}") from error

    def finish(self) -> None:
        """Note whether the answer reached its cap, or raise a fault if the stream did not end well."""
        answer = self._answer
        if not self.finish_reason and not (self.done and answer.size):
            raise ProviderFault(FaultKind.CUT, "the stream ended before the answer did")
        answer.reached_cap = bool(_FINISHED_AT_LIMIT.fullmatch(self.finish_reason))
        if self.finish_reason and not (answer.reached_cap or _FINISHED_NORMALLY.fullmatch(self.finish_reason)):
            kind = next(
                (kind for kind, words in _FINISHED_WITH_FAULT.items() if words.search(self.finish_reason)),
                FaultKind.GARBLED,
            )
            raise ProviderFault(kind, f"it finished with {self.finish_reason!r}")

    def collect_calls(self) -> None:
        """Put the tool calls and reasoning in the answer, as far as they have arrived."""
        answer = self._answer
        answer.calls = [ToolCall(call.id, call.name, _join_arguments(call)) for call in self._calls]
        # Reasoning goes back in the field that it came in; OpenRouter's details hold its plain text too.
        thoughts = {name: "".join(parts) for name, parts in self._thoughts.items()}
        fields = {"reasoning_details": self._details} if self._details else thoughts
        extras = [call.extra for call in self._calls]
        if fields or any(extras):
            answer.reasoning = {"message": fields, "calls": extras}

    def _add_chunk(self, chunk: dict[str, Any]) -> str:
        choice = (chunk.get("choices") or [{}])[0]
        if error := chunk.get("error") or choice.get("error") or (chunk.get("object") == "error" and chunk):
            raise classify_stream_error(error)
        if (chunk.get("base_resp") or {}).get("status_code"):  # MiniMax
            raise classify_stream_error(chunk["base_resp"])
        if usage := chunk.get("usage") or choice.get("usage"):
            self._answer.tokens = _parse_usage(usage) or self._answer.tokens
        self.finish_reason = str(choice.get("finish_reason") or self.finish_reason).lower()
        delta = choice.get("delta") or {}
        # The server ignored `stream`. Perplexity then adds an empty delta, and else repeats the text so far here.
        if choice.get("message") and not self._answer.size and not any(map(delta.get, ("content", "tool_calls"))):
            delta, self.done = choice["message"], "delta" not in choice or bool(self.finish_reason)
        for part in delta.get("tool_calls") or ():
            self._add_call_part(part, whole=self.done)
        for name in ("reasoning_content", "reasoning"):
            if isinstance(thought := delta.get(name), str) and thought:
                self._answer.count_output(thought)
                self._thoughts.setdefault(name, []).append(thought)
                break
        for detail in delta.get("reasoning_details") or ():
            self._add_reasoning_detail(detail)
        content = delta.get("content") or delta.get("refusal") or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self._answer.count_output(content)
        return content

    def _add_call_part(self, part: dict[str, Any], *, whole: bool) -> None:
        function = part.get("function") or {}
        index, key, name = part.get("index"), str(part.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call = None if whole else self._find_continued_call(index, key, name, arguments)
        if call is None:
            self._answer.count_output(name.ljust(30))
            self._calls.append(call := _PartialCall(index, key))
        call.id, call.name = call.id or key, call.name or name
        call.extra = part.get("extra_content") or call.extra
        if arguments:
            self._answer.count_output(arguments)
            call.arguments.append(arguments)

    def _find_continued_call(self, index: int | None, key: str, name: str, arguments: str) -> _PartialCall | None:
        """Return the call that a part adds to, if any.

        Indexes and ids may each be missing, or the same for all calls.
        """
        same_index = [call for call in self._calls[-128:] if index is None or call.index == index]
        if not same_index:
            return None
        call = next((call for call in reversed(same_index) if key and call.id == key), same_index[-1])
        if not name or not call.name:
            return call
        if name != call.name or (key and call.id and key != call.id):
            return None
        # The same name again is a second call, unless this server repeats it with every part.
        starts_anew = arguments.lstrip().startswith("{") or (not arguments and index is None)
        return None if starts_anew and _is_json("".join(call.arguments)) else call

    def _add_reasoning_detail(self, detail: dict[str, Any]) -> None:
        """Add a piece of a reasoning block. OpenRouter streams a reasoning block in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        body = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if body and not last.get("signature") and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            joined = (last.get(body) or "") + (detail.get(body) or "")
            last.update({key: value for key, value in detail.items() if value}, **{body: joined})
        else:
            self._details.append(detail)
        if not self._thoughts:
            self._answer.count_output(detail.get(body or "") or " ")


def _join_arguments(call: _PartialCall) -> str:
    arguments = "".join(call.arguments)
    return "" if arguments.strip() == "null" else arguments


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _parse_usage(usage: Any) -> TokenCounts | None:
    try:
        prompt, output = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
        details = usage.get("prompt_tokens_details") or {}
        thought = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)
        # Gemini and Grok count reasoning in the total alone, and a gateway to them may count it in neither.
        if output >= 0:
            output = max(output + thought if thought > output else output, int(usage.get("total_tokens") or 0) - prompt)
        read = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
        return parse_token_counts(prompt, output, read, written, usd=reported_usd(usage))
    except (ValueError, TypeError, AttributeError, OverflowError):
        return IMPLAUSIBLE_COUNTS


class ChatCompletionsFormat:
    """Calls one model in the chat-completions format, and learns its server's dialect from refusals."""

    def __init__(self, endpoint: Endpoint, pool: HttpPool) -> None:
        self._url = provider_url(endpoint.provider, "/chat/completions")
        self._headers = auth_headers(endpoint.provider)
        self._silence_seconds = endpoint.provider.silence_seconds
        self._connections = pool
        self._dialect = guess_dialect(endpoint)

    async def stream(self, request: ModelRequest, answer: ModelAnswer) -> AsyncGenerator[str, None]:
        completion, events, dialect = ChatReplyParser(answer), SseParser(), self._dialect
        body = encode_request(request, dialect)
        with closing(await self._connections.post(self._url, self._headers, body, self._silence_seconds)) as reply:
            if reply.status != 200:
                detail = (await reply.read_all()).decode(errors="replace")
                if reply.status in (400, 422) and (plainer := _adjust_dialect(dialect, detail[:8000])):
                    self._dialect = plainer
                    raise ProviderFault(FaultKind.DOWN, detail)
                raise classify_http_error(reply.status, detail, reply.retry_after)
            try:
                while not completion.done:
                    chunk = await reply.read()
                    for event in events.feed(chunk):
                        yield completion.feed(event)
                    if not chunk:
                        break
            except ProviderFault:
                if not completion.finish_reason:  # else only the usage is lost, and a second answer would cost more
                    raise
            else:
                await reply.drain()
            finally:
                completion.collect_calls()
        completion.finish()


def _adjust_dialect(dialect: Dialect, refusal: str) -> Dialect | None:
    """Return the dialect without what the server's error objects to, or None if it objects to something else."""
    if dialect.asks_for_usage and _NO_STREAM_OPTIONS.search(refusal):
        return replace(dialect, asks_for_usage=False)
    if dialect.marks_cache and _NO_CACHE_MARKS.search(refusal):
        return replace(dialect, marks_cache=False)
    if re.search(rf"{dialect.cap_field}(?!\W+\d)", refusal) and _UNKNOWN_FIELD.search(refusal):
        return replace(dialect, cap_field=_OTHER_CAP_FIELD[dialect.cap_field])
    return None
