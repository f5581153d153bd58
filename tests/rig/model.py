"""A model server whose replies a test scripts. It speaks chat completions, and a little of Anthropic's format."""

import asyncio
import itertools
import json
import time
import uuid
from collections.abc import Awaitable

from aiohttp import web

from . import anthropic
from .activity import Activity
from .api import Json
from .prompts import Prompt
from .provider_rules import request_fault
from .scripts import Failure, Reply, Script, Stream, Tool

EVENT_STREAM = {"Content-Type": "text/event-stream"}


class Model:
    """Each model name has a script of its own, so a test can tell the agents apart."""

    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.scripts: dict[str, Script] = {}
        self.prompts: list[Prompt] = []
        self.malformed: list[Prompt] = []
        self.usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}

    def of(self, name: str) -> list[Prompt]:
        return [prompt for prompt in self.prompts if prompt.model == name]

    async def listing(self, request: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [{"id": name, "object": "model"} for name in self.scripts]})

    async def serve(self, request: web.Request) -> web.StreamResponse:
        body, is_anthropic = await request.json(), request.path.endswith("/messages")
        key = request.headers.get("x-api-key" if is_anthropic else "Authorization", "").removeprefix("Bearer ")
        prompt = Prompt(anthropic.to_chat_request(body) if is_anthropic else body, key)
        self.prompts.append(prompt)
        self.activity.notify()
        try:
            response = await self._respond(request, prompt, await self._reply(prompt))
            prompt.answered_at = time.monotonic()
            return response
        except ConnectionError:
            return web.Response()
        finally:
            if prompt.open:
                prompt.aborted_at = time.monotonic()
            self.activity.notify()

    async def _reply(self, prompt: Prompt) -> Reply:
        if fault := request_fault(prompt):
            self.malformed.append(prompt)
            return Failure(400, fault)
        reply = self.scripts.get(prompt.model, lambda _: "NO_REPLY")(prompt)
        return await reply if isinstance(reply, Awaitable) else reply

    async def _respond(self, request: web.Request, prompt: Prompt, reply: Reply) -> web.StreamResponse:
        if isinstance(reply, Failure):
            error = {"error": {"message": reply.message, "type": "api_error"}}
            return web.json_response(error, status=reply.status, headers=reply.headers)
        if request.path.endswith("/messages"):
            return anthropic.stream_reply(reply)
        completion = Completion(prompt, self.usage)
        if isinstance(reply, Stream):
            return await self._stream(request, completion, reply)
        pieces = reply if isinstance(reply, list) else [reply]
        if not prompt.body.get("stream"):
            return web.json_response(completion.whole(pieces))
        return web.Response(body=completion.piece(*pieces) + completion.ending(), headers=EVENT_STREAM)

    @staticmethod
    async def _stream(request: web.Request, completion: "Completion", stream: Stream) -> web.StreamResponse:
        if completion.prompt.body.get("stream"):
            response = web.StreamResponse(headers=EVENT_STREAM)
            await response.prepare(request)
            async for piece in stream:
                await response.write(completion.piece(piece))
            if stream.ending == "finished":
                await response.write(completion.ending())
        else:
            response = web.json_response(completion.whole([piece async for piece in stream]))
        if stream.ending == "dropped" or (stream.ending == "unfinished" and not response.prepared):
            completion.prompt.answered_at = time.monotonic()  # it is not the caller who hangs up
            request.transport.close()
            await asyncio.Future()  # cancelled when the connection ends
        return response


class Completion:
    """One reply on the wire, whole or as server-sent events."""

    def __init__(self, prompt: Prompt, usage: Json) -> None:
        self.prompt, self._usage = prompt, usage
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": prompt.model}
        self._indexes, self._finish = itertools.count(), "stop"

    def whole(self, pieces: list[str | Tool]) -> Json:
        choice = {"index": 0, "message": self._message(pieces), "finish_reason": self._finish}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": self._usage}

    def piece(self, *pieces: str | Tool) -> bytes:
        return self._event(choices=[{"index": 0, "delta": self._message(list(pieces)), "finish_reason": None}])

    def ending(self) -> bytes:
        events = self._event(choices=[{"index": 0, "delta": {}, "finish_reason": self._finish}])
        if (self.prompt.body.get("stream_options") or {}).get("include_usage"):
            events += self._event(choices=[], usage=self._usage)
        return events + b"data: [DONE]\n\n"

    def _event(self, **chunk: object) -> bytes:
        return f"data: {json.dumps(self._head | {'object': 'chat.completion.chunk'} | chunk)}\n\n".encode()

    def _message(self, pieces: list[str | Tool]) -> Json:
        texts = [piece for piece in pieces if isinstance(piece, str)]
        message: Json = {"role": "assistant", "content": "".join(texts) if texts else None}
        if calls := [self._call(piece) for piece in pieces if isinstance(piece, Tool)]:
            message["tool_calls"], self._finish = calls, "tool_calls"
        return message

    def _call(self, tool: Tool) -> Json:
        arguments = tool.arguments if isinstance(tool.arguments, str) else json.dumps(tool.arguments)
        return {
            "index": next(self._indexes), "id": tool.id or f"call_{uuid.uuid4().hex[:20]}", "type": "function",
            "function": {"name": tool.name, "arguments": arguments},
        }  # fmt: skip
