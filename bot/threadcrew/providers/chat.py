"""Chat completions, without an SDK: docs/models.md shows what that saves."""

from collections.abc import AsyncGenerator
from contextlib import closing

from .chat_reply import ChatReply
from .chat_request import encode_request
from .connections import Connections, credentials
from .endpoint import Endpoint
from .faults import Fault, http_fault
from .sse import EventReader
from .wire import Answer, Request


class ChatWire:
    def __init__(self, endpoint: Endpoint, connections: Connections) -> None:
        base, mark, query = endpoint.provider.base_url.partition("?")
        self._url = f"{base.rstrip('/')}/chat/completions{mark}{query}"
        self._headers = credentials(endpoint.provider)
        self._connections = connections

    async def stream(self, request: Request, answer: Answer) -> AsyncGenerator[str, None]:
        completion, events = ChatReply(answer), EventReader()
        with closing(await self._connections.post(self._url, self._headers, encode_request(request))) as reply:
            if reply.status != 200:
                raise http_fault(reply.status, (await reply.whole()).decode(errors="replace"), reply.retry_after)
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
