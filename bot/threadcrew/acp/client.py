"""Our side of the protocol: one harness, one session, and its work as a queue of events."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from threadcrew.config.errors import ConfigError
from threadcrew.config.sections.agents import AcpLaunch
from threadcrew.core.formatting import format_duration

from .pipe import GARBAGE, HarnessFailed, Pipe

try:
    from acp import PROTOCOL_VERSION, RequestError, schema
    from acp.connection import Connection
except ImportError:
    raise ConfigError(
        "External agents need the acp extra. In threadcrew's folder, run `uv sync --extra acp --inexact` or "
        "`pip install '.[acp]'`."
    ) from None

START_SECONDS = 60
MAX_BACKLOG = 20_000
_REPLAY_PAUSE_SECONDS = 0.25
_REPLAY_KEPT = 100_000
_AUTH_REQUIRED = -32000

log = logging.getLogger(__name__)
R = TypeVar("R", bound=BaseModel)


class LoggedOut(HarnessFailed):
    """It asks for authentication."""


class Declined(HarnessFailed):
    """It answered a request with an error, and can take another."""


class _AuthMethod(BaseModel):
    """The SDK's own model takes a method with no type for a terminal login, though the protocol does not."""

    id: str = ""
    type: str | None = None


class _Greeting(schema.InitializeResponse):
    logins: list[_AuthMethod] | None = Field(None, validation_alias="authMethods")


@dataclass(frozen=True, slots=True)
class Permission:
    request: schema.RequestPermissionRequest
    outcome: asyncio.Future[dict[str, str]]

    def answer(self, kind: str | None) -> None:
        """Choose the harness's option of this kind. Without one, the request is cancelled."""
        chosen = [option.option_id for option in self.request.options if option.kind == kind]
        if not self.outcome.done():
            self.outcome.set_result(
                {"outcome": "selected", "optionId": chosen[0]} if chosen else {"outcome": "cancelled"}
            )


Update = schema.AgentMessageChunk | schema.ToolCallStart | schema.ToolCallProgress | schema.UsageUpdate
Event = Update | Permission | schema.PromptResponse | HarnessFailed  # one of the last two ends each prompt
_UPDATES: dict[str, type[Update]] = {
    "agent_message_chunk": schema.AgentMessageChunk,
    "tool_call": schema.ToolCallStart,
    "tool_call_update": schema.ToolCallProgress,
    "usage_update": schema.UsageUpdate,
}


class Harness:
    def __init__(self, launch: AcpLaunch) -> None:
        self.pipe = Pipe(launch)
        self._keys = {name for name, value in launch.env.items() if value.get_secret_value()}
        self.about = schema.InitializeResponse(protocol_version=PROTOCOL_VERSION)
        self._logins: list[_AuthMethod] = []
        self.session = ""
        self.events: asyncio.Queue[Event] = asyncio.Queue()
        self._connection: Connection | None = None
        self._prompt: asyncio.Task[None] | None = None
        self._chunks = 0
        self._replayed = ""

    @property
    def _abilities(self) -> schema.AgentCapabilities:
        return self.about.agent_capabilities or schema.AgentCapabilities()

    @property
    def takes_images(self) -> bool:
        return bool(self._abilities.prompt_capabilities and self._abilities.prompt_capabilities.image)

    @property
    def reloads_by(self) -> str | None:
        if self._abilities.load_session:
            return "session/load"
        sessions = self._abilities.session_capabilities
        return "session/resume" if sessions and sessions.resume else None

    async def start(self, cwd: Path, earlier: str | None = None, last_said: str = "") -> bool:
        """Open a session, and say whether it is the `earlier` one, with its history as far as `last_said`."""
        await self.pipe.open(cwd)
        self._connection = Connection(self._handle, self.pipe)
        try:
            async with asyncio.timeout(START_SECONDS):
                await self._initialize()
                return await self._open_session({"cwd": str(cwd), "mcpServers": []}, earlier, last_said)
        except TimeoutError:
            raise self.pipe.failure(f"did not answer within {format_duration(START_SECONDS)} of its start") from None

    def prompt(self, blocks: Sequence[dict[str, str]]) -> None:
        """The prompt belongs to the harness, not to the caller's task, which ends whenever the run waits."""
        self._prompt = asyncio.create_task(self._see_through(blocks), name="harness prompt")

    async def cancel(self) -> None:
        await self.pipe.send({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.session}})

    async def close(self) -> None:
        try:
            await self.pipe.linger()
            if self._connection:
                await self._connection.close()
            if self._prompt:
                await self._prompt
        finally:
            await self.pipe.end()

    async def _initialize(self) -> None:
        hello = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {},  # it has files and a shell of its own
            "clientInfo": {"name": "threadcrew", "version": version("threadcrew")},
        }
        self.about = greeting = await self._send("initialize", hello, _Greeting)
        self._logins = greeting.logins or []
        if (theirs := self.about.protocol_version) != PROTOCOL_VERSION:
            raise self.pipe.failure(f"speaks version {theirs} of the protocol, and the bot version {PROTOCOL_VERSION}")

    async def _open_session(self, place: dict[str, Any], earlier: str | None, last_said: str) -> bool:
        if earlier and (method := self.reloads_by):
            try:
                await self._request(method, {**place, "sessionId": earlier}, schema.LoadSessionResponse)
            except Declined as why:
                log.warning("a harness could not reload its session: %s", why.detail)
            else:
                self.session = earlier
                return method == "session/resume" or await self._has_replayed(last_said)
        self.session = (await self._request("session/new", place, schema.NewSessionResponse)).session_id
        return False

    async def _has_replayed(self, last_said: str) -> bool:
        """A harness may go on replaying after it has answered, or load a session that it saved only in part."""
        heard = None
        while heard != self._chunks:
            heard = self._chunks
            await asyncio.sleep(_REPLAY_PAUSE_SECONDS)
        return bool(heard) and "".join(last_said.split())[-200:] in self._replayed

    async def _see_through(self, blocks: Sequence[dict[str, str]]) -> None:
        try:
            params = {"sessionId": self.session, "prompt": blocks}
            self.events.put_nowait(await self._request("session/prompt", params, schema.PromptResponse))
        except HarnessFailed as failure:
            self.events.put_nowait(failure)

    async def _request(self, method: str, params: dict[str, Any], reply: type[R]) -> R:
        """Send a request. If the harness asks for a login, have it use its key, and send the request once more."""
        try:
            return await self._send(method, params, reply)
        except LoggedOut as refusal:
            if not (chosen := self._key_method()):
                raise
            try:
                async with asyncio.timeout(START_SECONDS):
                    await self._send("authenticate", {"methodId": chosen}, schema.AuthenticateResponse)
            except Declined as why:
                raise LoggedOut("did not accept the key in `runtime.acp.env`", why.detail) from None
            except TimeoutError:
                raise refusal from None
        return await self._send(method, params, reply)

    def _key_method(self) -> str | None:
        """Choose a method that only reads a key from `env`. Any other may open a browser or wait for a person.

        The protocol does not mark them, but their ids name the variable: `gemini-api-key` reads `GEMINI_API_KEY`, and
        plain `api-key` the harness's usual one.
        """
        for method in self._logins:
            variable = "_" + method.id.upper().replace("-", "_")
            reads_key = method.type != "terminal" and variable.endswith("_API_KEY")
            if reads_key and any(f"_{name}".endswith(variable) for name in self._keys):
                return method.id
        return None

    async def _send(self, method: str, params: dict[str, Any], reply: type[R]) -> R:
        assert self._connection
        try:
            return reply.model_validate(await self._connection.send_request(method, params) or {})
        except ConnectionError:
            raise self.pipe.failure() from None
        except ValidationError as error:
            raise self.pipe.failure(GARBAGE, str(error)) from None
        except RequestError as error:
            detail = self.pipe.failure(detail=f"{method}: {error} {error.data or ''}").detail
            if error.code == _AUTH_REQUIRED:
                remedy = "The operator can log in with it on the bot's machine, or put its key in `runtime.acp.env`"
                raise LoggedOut(f"is not logged in. {remedy}", detail) from None
            raise Declined(f"answered `{method}` with an error", detail) from None

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        if method == "session/request_permission" and not is_notification:
            request = schema.RequestPermissionRequest.model_validate(params)
            permission = Permission(request, asyncio.get_running_loop().create_future())
            if not self._pass_on(permission):
                permission.answer(None)
            return {"outcome": await permission.outcome}
        if not is_notification:
            raise RequestError.method_not_found(method)
        match method, params:
            case "session/update", {"update": {"sessionUpdate": str(kind)} as update} if self._prompt is None:
                self._hear_replay(kind, update)
            case "session/update", {"update": {"sessionUpdate": str(kind)} as update} if kind in _UPDATES:
                try:
                    if params.get("sessionId") == self.session:
                        self._pass_on(_UPDATES[kind].model_validate(update))
                except ValidationError:
                    log.debug("a harness sent a %s that cannot be read", kind)
        return None

    def _hear_replay(self, kind: str, update: dict[str, Any]) -> None:
        """A reload's old messages show how much the harness remembers, and go no further."""
        self._chunks += kind.endswith("_message_chunk")
        match kind, update:
            case "agent_message_chunk", {"content": {"text": str(text)}}:
                self._replayed = (self._replayed + "".join(text.split()))[-_REPLAY_KEPT:]

    def _pass_on(self, event: Event) -> bool:
        if self._prompt is None or self._prompt.done():
            return False
        if self.events.qsize() >= MAX_BACKLOG:
            self.pipe.kill()
            return False
        self.events.put_nowait(event)
        return True
