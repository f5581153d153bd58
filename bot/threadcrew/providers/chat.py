"""Chat completions, without an SDK: docs/models.md shows what that saves."""

import re
from collections.abc import AsyncGenerator
from contextlib import closing
from dataclasses import replace

from .causes import http_fault
from .chat_reply import ChatReply
from .chat_request import Dialect, encode_request, likely_dialect
from .connections import Connections, address, credentials
from .endpoint import Endpoint
from .faults import Fault, Kind
from .sse import EventReader
from .wire import Answer, Request

# Not with their values after them: that is a server quoting the whole request over some other fault.
_NO_STREAM_OPTIONS = re.compile(r"stream_options(?!\W+include_usage\W+true)", re.IGNORECASE)
_NO_CACHE_MARKS = re.compile(r"cache_control(?!\W+type\W+ephemeral)")
_UNKNOWN_FIELD = re.compile(
    r"unsupported|unrecognized|unknown|not (supported|permitted)|extra_forbidden", re.IGNORECASE
)
_OTHER_CAP_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


class ChatWire:
    def __init__(self, endpoint: Endpoint, connections: Connections) -> None:
        self._url = address(endpoint.provider, "/chat/completions")
        self._headers = credentials(endpoint.provider)
        self._silence_seconds = endpoint.provider.silence_seconds
        self._connections = connections
        self._dialect = likely_dialect(endpoint)

    async def stream(self, request: Request, answer: Answer) -> AsyncGenerator[str, None]:
        completion, events, dialect = ChatReply(answer), EventReader(), self._dialect
        body = encode_request(request, dialect)
        with closing(await self._connections.post(self._url, self._headers, body, self._silence_seconds)) as reply:
            if reply.status != 200:
                detail = (await reply.whole()).decode(errors="replace")
                if reply.status in (400, 422) and (plainer := _without_objection(dialect, detail[:8000])):
                    self._dialect = plainer
                    raise Fault(Kind.DOWN, detail)
                raise http_fault(reply.status, detail, reply.retry_after)
            try:
                while not completion.done:
                    chunk = await reply.read()
                    for event in events.feed(chunk):
                        yield completion.take(event)
                    if not chunk:
                        break
            except Fault:
                if not completion.finished:  # else only the usage is lost, and a second answer would cost more
                    raise
            else:
                await reply.linger()
        completion.conclude()


def _without_objection(dialect: Dialect, refusal: str) -> Dialect | None:
    if dialect.asks_for_usage and _NO_STREAM_OPTIONS.search(refusal):
        return replace(dialect, asks_for_usage=False)
    if dialect.marks_cache and _NO_CACHE_MARKS.search(refusal):
        return replace(dialect, marks_cache=False)
    if re.search(rf"{dialect.cap_field}(?!\W+\d)", refusal) and _UNKNOWN_FIELD.search(refusal):
        return replace(dialect, cap_field=_OTHER_CAP_FIELD[dialect.cap_field])
    return None
