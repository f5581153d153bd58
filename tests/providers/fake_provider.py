"""A provider on loopback that speaks all three formats, and is as strict as the strictest real one."""

import asyncio
import itertools
import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from tests.providers.scripted_streams import ANTHROPIC, CHAT, RESPONSES, STREAMS, ScriptedAnswer, encode
from tests.rig.provider_rules import schema_fault

PATHS = {"/v1/chat/completions": CHAT, "/v1/responses": RESPONSES, "/v1/messages": ANTHROPIC}
HANG_UP = object()


@dataclass
class ErrorResponse:
    code: int
    message: str = "SECRET detail"
    headers: dict = field(default_factory=dict)


@dataclass
class RawResponse:
    pieces: list[bytes]
    content_type: str = "text/event-stream"


@dataclass
class SeenRequest:
    api: str
    body: dict
    headers: dict
    port: int
    query: str = ""
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def cap(self):
        (cap,) = (value for name, value in self.body.items() if re.fullmatch("max_.*tokens", name))
        return cap

    @property
    def dump(self):
        return json.dumps(self.body)

    @property
    def items(self):
        """The conversation in no format: (role, text), ("call", id, arguments) and ("result", id, text)."""
        items = []
        for message in self.body["input" if self.api == RESPONSES else "messages"]:
            content = message.get("content")
            if message.get("type") == "function_call":
                items.append(("call", message["call_id"], json.loads(message["arguments"])))
            elif message.get("type") == "function_call_output":
                items.append(("result", message["call_id"], message["output"]))
            elif message.get("role") == "tool":
                items.append(("result", message["tool_call_id"], content))
            elif message.get("role") in ("user", "assistant"):
                blocks = [{"text": content}] if isinstance(content, str) else content or []
                items += filter(None, (_block(message["role"], block) for block in blocks))
                calls = message.get("tool_calls", ())
                items += (("call", call["id"], json.loads(call["function"]["arguments"])) for call in calls)
        return items

    def check(self):
        json.dumps(self.body, ensure_ascii=False).encode()  # no lone surrogates
        items, waiting, used = self.items, set(), set()
        assert items[0][0] == "user" and (items[-1][0] in ("user", "result") or "server_tool_use" in self.dump)
        for kind, first, *rest in items:
            if kind == "call":
                assert re.fullmatch(r"[\w.:-]{1,40}" if self.api == CHAT else r"[\w-]{1,40}", first, re.ASCII)
                assert first not in used and isinstance(rest[0], dict)
                assert self.api != ANTHROPIC or self.body.get("tools")
                used.add(first)
                waiting.add(first)
            elif kind == "result":
                waiting.remove(first)
            else:
                assert first.strip() and not waiting
        assert not waiting
        for tool in self.body.get("tools", ()):
            assert not schema_fault(tool.get("function", tool).get("parameters") or tool.get("input_schema", {}))
        if self.api != RESPONSES:
            roles = [message["role"] for message in self.body["messages"]]
            assert all(one != other or one == "tool" for one, other in itertools.pairwise(roles))


def _block(role, block):
    if block.get("type") == "tool_use":
        return "call", block["id"], block["input"]
    if block.get("type") == "tool_result":
        return "result", block["tool_use_id"], "".join(part["text"] for part in block["content"])
    return (role, block["text"]) if "text" in block else None


class FakeProvider:
    """Gives its replies in order, and repeats the last."""

    def __init__(self):
        self.replies = [ScriptedAnswer(("Hello",))]
        self.seen = []
        self.arrived = asyncio.Semaphore(0)
        self.gate = asyncio.Event()
        self.gate.set()

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._serve, handler_cancellation=True, access_log=None))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _serve(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        seen = SeenRequest(
            PATHS[request.path], await request.json(), headers, request.transport.get_extra_info("peername")[1]
        )
        seen.query = request.query_string
        seen.check()
        self.seen.append(seen)
        self.arrived.release()
        try:
            await self.gate.wait()
            return await self._reply(request, seen, self.replies.pop(0) if self.replies[1:] else self.replies[0])
        except (asyncio.CancelledError, ConnectionError):
            seen.hung_up.set()
            raise

    async def _reply(self, request, seen, reply):
        if reply is HANG_UP:
            request.transport.close()
            return web.Response()
        if isinstance(reply, ErrorResponse):
            error = {"type": "error", "error": {"type": "some_error", "message": reply.message}}
            return web.json_response(error, status=reply.code, headers=reply.headers)
        response = web.StreamResponse(headers={"Content-Type": getattr(reply, "content_type", "text/event-stream")})
        await response.prepare(request)
        if isinstance(reply, RawResponse):
            for piece in reply.pieces:
                await response.write(piece)
                await asyncio.sleep(0)
            return response
        body, ending = STREAMS[seen.api](reply)
        await response.write(encode(body))
        while reply.finish == "endless":
            await response.write(b": still here\n\n" * 1000)
            await asyncio.sleep(0)
        if reply.finish == "hang":
            await asyncio.Event().wait()
        elif reply.finish == "drop":
            request.transport.close()
        elif reply.finish != "cut":
            await response.write(encode(ending))
        return response
