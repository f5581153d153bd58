"""Discord's REST server: it records each call, applies faults and rate limits, and hands it to a route."""

import asyncio
import json
import re
from collections import defaultdict
from typing import Any

from aiohttp import web

from .activity import Activity
from .api import CHAT_INPUT, Accepted, ApiError, Created, Json
from .calls import Call, Interaction
from .faults import REJECTIONS, Fault
from .gateway import Gateway
from .messages import Messages
from .posts import Post
from .rate_limits import Headers, RateLimits, TooMany, bucket_headers
from .routes import ROUTES
from .state import State

QUERY_ARRAYS = ("author_id", "channel_id")  # sent as the name repeated, once for each value


class Rest(Messages):
    def __init__(self, state: State, gateway: Gateway, activity: Activity) -> None:
        super().__init__(state, gateway)
        self.activity = activity
        self.calls: list[Call] = []
        self.faults: list[Fault] = []
        self.commands: dict[tuple[str, str], dict[tuple[int, str], Json]] = defaultdict(dict)
        self.interactions: dict[str, Interaction] = {}
        self.nonces: dict[tuple[str | None, str], Post] = {}
        self.rate_limited = False  # on: five message writes per channel or webhook in five seconds
        self.globally_limited = False  # on: 50 requests a second, interactions exempt
        self.acknowledge_within: float = 3
        self._limits = RateLimits()

    def command(self, app: str, name: str, guild: str = "", type: int = CHAT_INPUT) -> Json | None:
        """A command, whether it was registered for the server or globally."""
        return self.commands[app, guild].get((type, name)) or self.commands[app, ""].get((type, name))

    async def serve(self, request: web.Request) -> web.Response:
        call = await self._read(request)
        token = re.match(r"/(?:interactions|webhooks)/\d+/([^/]+)", call.path)
        interaction = self.interactions.get(token[1]) if token else None
        fault = None
        if not (interaction and interaction.probe):
            self.calls.append(call)
            if fault := next((f for f in self.faults if f.hits < f.times and f.when(call)), None):
                fault.hits += 1
        if fault and fault.kind == "delay":
            self.activity.notify()
            await fault.released.wait()
            fault = None
        self.activity.notify()  # waiters run once this call has had its effect, as nothing below yields before that
        headers = bucket_headers()
        try:
            self._refuse(fault)
            if self.globally_limited and not interaction:
                self._limits.count_globally(call)
            if self.rate_limited:
                headers = self._limits.count_route(call)
            result = self._handle(call)
        except TooMany as refusal:
            return self._reply(call, 429, refusal.body | {"code": fault.code if fault else 0}, refusal.headers)
        except ApiError as error:
            call.error = str(error)
            return self._reply(call, error.status, {"message": call.error, "code": error.code}, headers)
        if not fault:
            status = 204 if result is None else {Created: 201, Accepted: 202}.get(type(result), 200)
            return self._reply(call, status, result, headers)
        if fault.kind == "lose_reply":
            return self._reply(call, 502, {"message": "Bad Gateway", "code": 0}, headers)
        if fault.kind == "drop":
            request.transport.abort()
        return await asyncio.Future()  # cancelled when the connection ends

    @staticmethod
    def _refuse(fault: Fault | None) -> None:
        match fault and fault.kind:
            case "refuse":
                raise ApiError(500, 0, "Internal Server Error")
            case "unavailable":
                raise ApiError(503, 0, "Service Unavailable")
            case "rate_limit":
                raise TooMany(fault.retry_after, "shared", bucket_headers())
            case "reject":
                status, message = REJECTIONS[fault.code]
                raise ApiError(status, fault.code, message)

    def _handle(self, call: Call) -> Any:
        if call.bot is None and not re.match(r"/(webhooks/\d+/|interactions/|gateway$)", call.path):
            raise ApiError(401, 0, "401: Unauthorized")
        for method, pattern, handler in ROUTES:
            if method == call.method and (match := pattern.fullmatch(call.path)):
                return handler(self, call, *match.groups())
        raise ApiError(404, 0, "No such route in the stand-in")

    async def _read(self, request: web.Request) -> Call:
        body, files = {}, {}
        if request.content_type in ("multipart/form-data", "application/x-www-form-urlencoded"):
            for name, part in (await request.post()).items():
                if name == "payload_json":
                    body = json.loads(part.file.read() if isinstance(part, web.FileField) else part)
                elif isinstance(part, web.FileField):
                    files[part.filename] = part.file.read()
        elif raw := await request.read():
            body = json.loads(raw)
        bot = self.gateway.tokens.get(request.headers.get("Authorization", "").removeprefix("Bot "))
        path = re.sub(r"^/api(/v\d+)?", "", request.path)
        query = {
            name: request.query.getall(name) if name in QUERY_ARRAYS else text for name, text in request.query.items()
        }
        return Call(request.method, path, query, body, files, bot, user_agent=request.headers["User-Agent"])

    @staticmethod
    def _reply(call: Call, status: int, body: Any, headers: Headers) -> web.Response:
        call.status = status
        if body is None:
            return web.Response(status=status, headers=headers)
        # discord.py takes the body for JSON only if the type names no charset.
        headers = {"Content-Type": "application/json", **headers}
        return web.Response(status=status, body=json.dumps(body).encode(), headers=headers)
