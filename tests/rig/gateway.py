"""Discord's gateway: hello, identify, heartbeat, dispatch and resume."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from .activity import Activity
from .api import (
    CONTENT_INTENT,
    DM_REACTIONS_INTENT,
    MEMBERS_INTENT,
    MODERATION_INTENT,
    PRESENCES_INTENT,
    REACTIONS_INTENT,
    Json,
    snowflake,
)
from .state import State

HEARTBEAT, IDENTIFY, RESUME, REQUEST_MEMBERS, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 1, 2, 6, 8, 9, 10, 11


@dataclass
class Connection:
    bot: str
    intents: int
    sent: list[str] = field(default_factory=list)
    outbox: asyncio.Queue[str] = field(default_factory=asyncio.Queue)
    socket: web.WebSocketResponse | None = None

    def dispatch(self, event: str, data: Json) -> None:
        frame = json.dumps({"op": 0, "t": event, "s": len(self.sent) + 1, "d": data})
        self.sent.append(frame)
        self.outbox.put_nowait(frame)


class Gateway:
    def __init__(self, state: State, activity: Activity) -> None:
        self.state, self.activity = state, activity
        self.url = ""
        self.down = 0  # how many connections it will yet refuse
        self.tokens: dict[str, str] = {}
        self.connections: dict[str, Connection] = {}

    def online(self, bot: str) -> bool:
        return any(c.bot == bot and c.socket is not None for c in self.connections.values())

    def dispatch(self, event: str, data: Json, only: str | None = None) -> None:
        """Send an event to `only`, or to each bot that Discord would send it to."""
        for connection in self.connections.values():
            if connection.bot == only or (only is None and self._concerns(connection, event, data)):
                connection.dispatch(event, self._redacted(connection, event, data))

    async def drop(self) -> None:
        """Cut every connection with a close code that allows a resume."""
        for connection in list(self.connections.values()):
            if connection.socket is not None:
                await connection.socket.close(code=4000)

    async def serve(self, request: web.Request) -> web.WebSocketResponse:
        if self.down:
            self.down -= 1
            raise web.HTTPBadGateway
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        await self._control(socket, HELLO, {"heartbeat_interval": 41250})
        connection = pump = None
        try:
            async for frame in socket:
                if frame.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                    break
                payload = json.loads(frame.data)
                op, data = payload["op"], payload.get("d")
                if op == HEARTBEAT:
                    await self._control(socket, HEARTBEAT_ACK, None)
                elif op == REQUEST_MEMBERS and connection:
                    members = list(self.state.guilds[str(data["guild_id"])].members.values())
                    chunk = {"members": members, "chunk_index": 0, "chunk_count": 1}
                    connection.dispatch("GUILD_MEMBERS_CHUNK", data | chunk)
                elif op == IDENTIFY and (code := self._refusal(data)):
                    await socket.close(code=code)
                elif op == RESUME and data["session_id"] not in self.connections:
                    await self._control(socket, INVALID_SESSION, False)
                elif op in (IDENTIFY, RESUME):
                    connection = self._identify(data) if op == IDENTIFY else self._resume(data)
                    connection.socket = socket
                    pump = asyncio.create_task(self._pump(connection.outbox, socket))
                    self.activity.notify()
        finally:
            if pump:
                pump.cancel()
            if connection and connection.socket is socket:
                connection.socket = None
            self.activity.notify()
        return socket

    def _concerns(self, connection: Connection, event: str, data: Json) -> bool:
        if event.startswith("GUILD_MEMBER_") and not connection.intents & MEMBERS_INTENT:
            return False
        if event.startswith("GUILD_BAN_") and not connection.intents & MODERATION_INTENT:
            return False
        reactions_intent = REACTIONS_INTENT if "guild_id" in data else DM_REACTIONS_INTENT
        if event.startswith("MESSAGE_REACTION_") and not connection.intents & reactions_intent:
            return False
        if event.startswith("MESSAGE_"):
            return self.state.may(connection.bot, self.state.channel(data["channel_id"]), "view_channel")
        if event in ("THREAD_CREATE", "THREAD_UPDATE"):
            return self.state.may(connection.bot, data, "view_channel")
        return "guild_id" not in data or connection.bot in self.state.guilds[data["guild_id"]].members

    def _redacted(self, connection: Connection, event: str, data: Json) -> Json:
        if event in ("MESSAGE_CREATE", "MESSAGE_UPDATE") and not connection.intents & CONTENT_INTENT:
            return self.state.without_content(data, connection.bot)
        if event.startswith("CHANNEL_") and "guild_id" in data:
            return self.state.guilds[data["guild_id"]].as_dispatched(data, connection.bot)
        return data

    def _refusal(self, data: Json) -> int | None:
        if not (bot := self.tokens.get(data["token"].removeprefix("Bot "))):
            return 4004
        if data["intents"] & CONTENT_INTENT and not self.state.applications[bot].message_content:
            return 4014
        return None

    def _identify(self, data: Json) -> Connection:
        bot, session = self.tokens[data["token"].removeprefix("Bot ")], snowflake()
        self.connections = {key: c for key, c in self.connections.items() if c.bot != bot or c.socket is not None}
        connection = self.connections[session] = Connection(bot, data["intents"])
        guilds = self.state.guilds_of(bot)
        connection.dispatch("READY", {
            "v": 10, "user": self.state.users[bot], "session_id": session, "resume_gateway_url": self.url,
            "guilds": [{"id": guild.id, "unavailable": True} for guild in guilds], "shard": data.get("shard", [0, 1]),
            "application": {"id": bot, "flags": self.state.applications[bot].flags},
        })  # fmt: skip
        all_members = bool(connection.intents & PRESENCES_INTENT)
        for guild in guilds:
            connection.dispatch("GUILD_CREATE", guild.as_created(bot, all_members=all_members))
        return connection

    def _resume(self, data: Json) -> Connection:
        connection = self.connections[data["session_id"]]
        connection.outbox = asyncio.Queue()
        for frame in connection.sent[data["seq"] or 0 :]:
            connection.outbox.put_nowait(frame)
        connection.dispatch("RESUMED", {})
        return connection

    @staticmethod
    async def _control(socket: web.WebSocketResponse, op: int, data: object) -> None:
        await socket.send_json({"op": op, "d": data, "s": None, "t": None})

    @staticmethod
    async def _pump(outbox: asyncio.Queue[str], socket: web.WebSocketResponse) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await socket.send_str(await outbox.get())
