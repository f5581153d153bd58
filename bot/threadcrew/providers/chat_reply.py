"""Assembles a chat completion from its chunks. Few servers follow the format to the letter."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from threadcrew.core.llm.transcript import ToolCall

from .causes import stream_fault
from .faults import Fault, Kind
from .prices import ABSURD, Tokens, counted, reported_usd
from .wire import Answer

_ENDED = re.compile(r"stop(_sequence)?|tool_(calls?|use)|function_call|end(_turn)?|eos(_token)?|completed?")
_OUT_OF_ROOM = re.compile(r"(model_)?length|max_(output_)?tokens|model_context_window_exceeded")
_FAILED = {
    Kind.BAD_CALL: re.compile("malformed|unexpected_tool_call"),
    Kind.DECLINED: re.compile("content_filter|refusal|safety|sensitive|recitation|prohibited|blocklist|spii|guardrail"),
    Kind.DOWN: re.compile("error|insufficient_system_resource"),
}


@dataclass(slots=True)
class _Call:
    index: int | None
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None  # Gemini signs its reasoning here


class ChatReply:
    def __init__(self, answer: Answer) -> None:
        self.done = False  # the stream has said its last word
        self.finished = ""  # why the model stopped
        self._answer = answer
        self._calls: list[_Call] = []
        self._thoughts: dict[str, list[str]] = {}
        self._details: list[dict[str, Any]] = []

    def take(self, event: bytes) -> str:
        """Returns the text that the event adds."""
        if event == b"[DONE]":
            self.done = True
        if self.done or not event:
            return ""
        try:
            return self._take_chunk(json.loads(event.decode(errors="replace"), strict=False))
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
            raise Fault(Kind.CUT, f"{error!r} in {event[:500]!r}") from error

    def conclude(self) -> None:
        answer = self._answer
        if not self.finished and not (self.done and answer.size):
            raise Fault(Kind.CUT, "the stream ended before the answer did")
        answer.out_of_room = bool(_OUT_OF_ROOM.fullmatch(self.finished))
        if self.finished and not (answer.out_of_room or _ENDED.fullmatch(self.finished)):
            kind = next((kind for kind, words in _FAILED.items() if words.search(self.finished)), Kind.GARBLED)
            raise Fault(kind, f"it finished with {self.finished!r}")
        answer.calls = [ToolCall(call.id, call.name, _arguments(call)) for call in self._calls]
        # Reasoning goes back in the field that it came in; OpenRouter's details hold its plain text too.
        thoughts = {name: "".join(parts) for name, parts in self._thoughts.items()}
        fields = {"reasoning_details": self._details} if self._details else thoughts
        extras = [call.extra for call in self._calls]
        if fields or any(extras):
            answer.reasoning = {"message": fields, "calls": extras}

    def _take_chunk(self, chunk: dict[str, Any]) -> str:
        choice = (chunk.get("choices") or [{}])[0]
        if error := chunk.get("error") or choice.get("error") or (chunk.get("object") == "error" and chunk):
            raise stream_fault(error)
        if (chunk.get("base_resp") or {}).get("status_code"):  # MiniMax
            raise stream_fault(chunk["base_resp"])
        if usage := chunk.get("usage") or choice.get("usage"):
            self._answer.tokens = _tokens(usage) or self._answer.tokens
        self.finished = str(choice.get("finish_reason") or self.finished).lower()
        delta = choice.get("delta") or {}
        # The server ignored `stream`. Perplexity then adds an empty delta, and else repeats the text so far here.
        if choice.get("message") and not self._answer.size and not any(map(delta.get, ("content", "tool_calls"))):
            delta, self.done = choice["message"], "delta" not in choice or bool(self.finished)
        for part in delta.get("tool_calls") or ():
            self._take_call(part, whole=self.done)
        for name in ("reasoning_content", "reasoning"):
            if isinstance(thought := delta.get(name), str) and thought:
                self._answer.grow(thought)
                self._thoughts.setdefault(name, []).append(thought)
                break
        for detail in delta.get("reasoning_details") or ():
            self._take_detail(detail)
        content = delta.get("content") or delta.get("refusal") or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self._answer.grow(content)
        return content

    def _take_call(self, part: dict[str, Any], *, whole: bool) -> None:
        function = part.get("function") or {}
        index, key, name = part.get("index"), str(part.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call = None if whole else self._continued(index, key, name, arguments)
        if call is None:
            self._answer.grow(name.ljust(30))
            self._calls.append(call := _Call(index, key))
        call.id, call.name = call.id or key, call.name or name
        call.extra = part.get("extra_content") or call.extra
        if arguments:
            self._answer.grow(arguments)
            call.arguments.append(arguments)

    def _continued(self, index: int | None, key: str, name: str, arguments: str) -> _Call | None:
        """The call that a part adds to, if any. Indexes and ids may each be missing, or the same for every call."""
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

    def _take_detail(self, detail: dict[str, Any]) -> None:
        """OpenRouter streams a reasoning block in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        body = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if body and not last.get("signature") and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            joined = (last.get(body) or "") + (detail.get(body) or "")
            last.update({key: value for key, value in detail.items() if value}, **{body: joined})
        else:
            self._details.append(detail)
        if not self._thoughts:
            self._answer.grow(detail.get(body or "") or " ")


def _arguments(call: _Call) -> str:
    arguments = "".join(call.arguments)
    return "" if arguments.strip() == "null" else arguments


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _tokens(usage: Any) -> Tokens | None:
    try:
        prompt, output = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
        details = usage.get("prompt_tokens_details") or {}
        thought = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)
        # Gemini and Grok count reasoning in the total alone, and a gateway to them may count it in neither.
        if output >= 0:
            output = max(output + thought if thought > output else output, int(usage.get("total_tokens") or 0) - prompt)
        read = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
        return counted(prompt, output, read, written, usd=reported_usd(usage))
    except (ValueError, TypeError, AttributeError, OverflowError):
        return ABSURD
