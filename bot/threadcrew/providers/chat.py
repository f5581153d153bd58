"""Chat completions, without an SDK: docs/models.md shows what that saves."""

import re
from collections.abc import AsyncGenerator
from contextlib import closing

from .causes import http_fault
from .chat_reply import ChatReply
from .chat_request import encode_request
from .connections import Connections, credentials
from .endpoint import Endpoint
from .faults import Fault, Kind
from .sse import EventReader
from .wire import Answer, Request

# Not with `include_usage` after it: that is a server quoting the whole request over some other fault.
_NO_STREAM_OPTIONS = re.compile(r"stream_options(?!\W+include_usage\W+true)", re.IGNORECASE)


class ChatWire:
    def __init__(self, endpoint: Endpoint, connections: Connections) -> None:
        base, mark, query = endpoint.provider.base_url.partition("?")
        self._url = f"{base.rstrip('/')}/chat/completions{mark}{query}"
        self._headers = credentials(endpoint.provider)
        self._connections = connections
        self._ask_for_usage = True

    async def stream(self, request: Request, answer: Answer) -> AsyncGenerator[str, None]:
        completion, events, asked = ChatReply(answer), EventReader(), self._ask_for_usage
        body = encode_request(request, ask_for_usage=asked)
        with closing(await self._connections.post(self._url, self._headers, body)) as reply:
            if reply.status != 200:
                detail = (await reply.whole()).decode(errors="replace")
                if asked and reply.status in (400, 422) and _NO_STREAM_OPTIONS.search(detail):
                    self._ask_for_usage = False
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
