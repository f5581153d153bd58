"""The client side of the Agent Client Protocol: one agent, one session, and its work as a queue of events."""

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
from threadcrew.core.formatting import format_duration, to_one_line
from threadcrew.core.i18n import _

from .acp_process import NOT_THE_PROTOCOL, AcpFailed, AcpProcess

try:
    from acp import PROTOCOL_VERSION, RequestError, schema
    from acp.connection import Connection
except ImportError:
    raise ConfigError(
        "External agents need the acp extra. In threadcrew's folder, run `uv sync --extra acp --inexact` or "
        "`pip install '.[acp]'`."
    ) from None

START_SECONDS = 60
MAX_QUEUED_EVENTS = 20_000
_REPLAY_PAUSE_SECONDS = 0.25
_REPLAY_TAIL_CHARACTERS = 100_000
_NOTICE_CHARACTERS = 500
_AUTH_REQUIRED = -32000

log = logging.getLogger(__name__)
R = TypeVar("R", bound=BaseModel)


class LoginRequired(AcpFailed):
    """The agent asks for authentication."""


class RequestDeclined(AcpFailed):
    """The agent answered a request with an error, and can take another."""


class _AuthMethod(BaseModel):
    """The SDK's own model takes a method with no type for a terminal login, though the protocol does not."""

    id: str = ""
    type: str | None = None


class _Greeting(schema.InitializeResponse):
    logins: list[_AuthMethod] | None = Field(None, validation_alias="authMethods")


@dataclass(frozen=True, slots=True)
class PermissionRequest:
    """An agent's request to run a tool call, which waits for our answer."""

    request: schema.RequestPermissionRequest
    outcome: asyncio.Future[dict[str, str]]

    def answer(self, kind: str | None) -> None:
        """Choose the agent's option of this kind. Without one, the request is cancelled."""
        chosen = [option.option_id for option in self.request.options if option.kind == kind]
        if not self.outcome.done():
            self.outcome.set_result(
                {"outcome": "selected", "optionId": chosen[0]} if chosen else {"outcome": "cancelled"}
            )


SessionUpdate = (
    schema.AgentMessageChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.UsageUpdate
    | schema.AgentPlanUpdate
)
AcpEvent = SessionUpdate | PermissionRequest | schema.PromptResponse | AcpFailed  # one of the last two ends each prompt
_UPDATES: dict[str, type[SessionUpdate]] = {
    "agent_message_chunk": schema.AgentMessageChunk,
    "tool_call": schema.ToolCallStart,
    "tool_call_update": schema.ToolCallProgress,
    "usage_update": schema.UsageUpdate,
    "plan": schema.AgentPlanUpdate,
}


class AcpClient:
    """The connection to one agent. What it does during a prompt arrives in `events`."""

    def __init__(self, launch: AcpLaunch) -> None:
        self.process = AcpProcess(launch)
        self._keys = {name for name, value in launch.env.items() if value.get_secret_value()}
        self.handshake = schema.InitializeResponse(protocol_version=PROTOCOL_VERSION)
        self._logins: list[_AuthMethod] = []
        self.session = ""
        self.events: asyncio.Queue[AcpEvent] = asyncio.Queue()
        self._connection: Connection | None = None
        self._prompt: asyncio.Task[None] | None = None
        self._chunks = 0
        self._replayed = ""
        self._error_text: str | None = None  # set while the agent reports that its prompt has failed

    @property
    def _capabilities(self) -> schema.AgentCapabilities:
        return self.handshake.agent_capabilities or schema.AgentCapabilities()

    @property
    def takes_images(self) -> bool:
        return bool(self._capabilities.prompt_capabilities and self._capabilities.prompt_capabilities.image)

    @property
    def reload_method(self) -> str | None:
        """The protocol's method by which this agent reopens a session, if it has one."""
        if self._capabilities.load_session:
            return "session/load"
        sessions = self._capabilities.session_capabilities
        return "session/resume" if sessions and sessions.resume else None

    async def start(self, cwd: Path, previous_session: str | None = None, last_reply: str = "") -> bool:
        """Start the agent and open a session.

        Returns whether that is the `previous_session`, with its history as far as `last_reply`.
        """
        await self.process.start(cwd)
        self._connection = Connection(self._handle_message, self.process)
        try:
            async with asyncio.timeout(START_SECONDS):
                await self._initialize()
                return await self._open_session({"cwd": str(cwd), "mcpServers": []}, previous_session, last_reply)
        except TimeoutError:
            raise self.process.make_error(
                _(
                    "The external agent did not answer within {duration} of its start.",
                    duration=format_duration(START_SECONDS),
                )
            ) from None

    def send_prompt(self, blocks: Sequence[dict[str, str]]) -> None:
        """Send a prompt, without waiting for its answer.

        The prompt belongs to the agent, not to the caller's task, which ends whenever the run waits.
        """
        self._prompt = asyncio.create_task(self._run_prompt(blocks), name="agent prompt")

    async def cancel_prompt(self) -> None:
        await self.process.send({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.session}})

    async def close(self) -> None:
        try:
            await self.process.wait_for_save()
            if self._connection:
                await self._connection.close()
            if self._prompt:
                await self._prompt
        finally:
            await self.process.shut_down()

    async def _initialize(self) -> None:
        hello = {
            "protocolVersion": PROTOCOL_VERSION,
            # It has files and a shell of its own. Without notices, Codex puts its warnings in the answer.
            "clientCapabilities": {"session": {"notices": {}}},
            "clientInfo": {"name": "threadcrew", "version": version("threadcrew")},
        }
        self.handshake = greeting = await self._send_request("initialize", hello, _Greeting)
        self._logins = greeting.logins or []
        if (theirs := self.handshake.protocol_version) != PROTOCOL_VERSION:
            raise self.process.make_error(
                _(
                    "The external agent speaks version {theirs} of the protocol, and the bot version {ours}.",
                    theirs=theirs,
                    ours=PROTOCOL_VERSION,
                )
            )

    async def _open_session(self, place: dict[str, Any], previous_session: str | None, last_reply: str) -> bool:
        if previous_session and (method := self.reload_method):
            try:
                await self._request(method, {**place, "sessionId": previous_session}, schema.LoadSessionResponse)
            except RequestDeclined as why:
                log.warning("an agent could not reload its session: %s", why.detail)
            else:
                self.session = previous_session
                return method == "session/resume" or await self._has_replayed(last_reply)
        self.session = (await self._request("session/new", place, schema.NewSessionResponse)).session_id
        return False

    async def _has_replayed(self, last_reply: str) -> bool:
        """Whether the history that the agent replays contains `last_reply`.

        An agent may go on replaying after it has answered, or load a session that it saved only in part.
        """
        seen_chunks = None
        while seen_chunks != self._chunks:
            seen_chunks = self._chunks
            await asyncio.sleep(_REPLAY_PAUSE_SECONDS)
        return bool(seen_chunks) and "".join(last_reply.split())[-200:] in self._replayed

    async def _run_prompt(self, blocks: Sequence[dict[str, str]]) -> None:
        try:
            params = {"sessionId": self.session, "prompt": blocks}
            response = await self._request("session/prompt", params, schema.PromptResponse)
            if self._error_text:
                raise self._make_declined_error("session/prompt", self._error_text)
            self.events.put_nowait(response)
        except AcpFailed as failure:
            self.events.put_nowait(failure)

    async def _request(self, method: str, params: dict[str, Any], reply: type[R]) -> R:
        """Send a request. If the agent asks for a login, have it use its key, and send the request once more."""
        try:
            return await self._send_request(method, params, reply)
        except LoginRequired as refusal:
            if not (chosen := self._choose_auth_method()):
                raise
            try:
                async with asyncio.timeout(START_SECONDS):
                    await self._send_request("authenticate", {"methodId": chosen}, schema.AuthenticateResponse)
            except RequestDeclined as why:
                raise _make_key_error(why) from None
            except TimeoutError:
                raise refusal from None
        try:
            return await self._send_request(method, params, reply)
        except LoginRequired as why:  # Codex takes any key, and learns only from its provider that it is wrong
            raise _make_key_error(why) from None

    def _choose_auth_method(self) -> str | None:
        """Choose a method that only reads a key from `env`. Any other may open a browser or wait for a person.

        The protocol does not mark them, but their ids name the variable: `gemini-api-key` reads `GEMINI_API_KEY`, and
        plain `api-key` the agent's usual one.
        """
        for method in self._logins:
            variable = "_" + method.id.upper().replace("-", "_")
            reads_key = method.type != "terminal" and variable.endswith("_API_KEY")
            if reads_key and any(f"_{name}".endswith(variable) for name in self._keys):
                return method.id
        return None

    async def _send_request(self, method: str, params: dict[str, Any], reply: type[R]) -> R:
        assert self._connection
        try:
            return reply.model_validate(await self._connection.send_request(method, params) or {})
        except ConnectionError:
            raise self.process.make_error() from None
        except ValidationError as error:
            raise self.process.make_error(NOT_THE_PROTOCOL, str(error)) from None
        except RequestError as error:
            declined = self._make_declined_error(method, f"{error} {error.data or ''}")
            if error.code == _AUTH_REQUIRED:
                why = _(
                    "The external agent is not logged in. The operator can log in with it on the bot's machine, "
                    "or put its key in `runtime.acp.env`."
                )
                raise LoginRequired(why, declined.detail) from None
            raise declined from None

    def _make_declined_error(self, method: str, words: str) -> RequestDeclined:
        detail = self.process.make_error(detail=f"{method}: {words}").detail
        return RequestDeclined(_("The external agent answered `{method}` with an error.", method=method), detail)

    async def _handle_message(self, method: str, params: Any, is_notification: bool) -> Any:
        if method == "session/request_permission" and not is_notification:
            request = schema.RequestPermissionRequest.model_validate(params)
            permission = PermissionRequest(request, asyncio.get_running_loop().create_future())
            if not self._queue_event(permission):
                permission.answer(None)
            return {"outcome": await permission.outcome}
        if not is_notification:
            raise RequestError.method_not_found(method)
        match method, params:
            case "session/update", {"update": {"sessionUpdate": "notice"} as notice}:
                words = self.process.hide_secrets(f"{notice.get('title')} {notice.get('description') or ''}")
                log.warning("an agent says: %s", to_one_line(words, _NOTICE_CHARACTERS))
            case "session/update", {"update": {"sessionUpdate": str(kind)} as update}:
                if self._prompt is None:
                    self._record_replay(kind, update)
                elif params.get("sessionId") == self.session:
                    self._handle_update(kind, update)
        return None

    def _handle_update(self, kind: str, update: dict[str, Any]) -> None:
        """Queue an update of the current prompt, unless it is the text of an error.

        Codex ends a failed prompt as it does any other, with its provider's error as the answer. Only the status that
        it sends before that tells them apart.
        """
        match kind, update:
            case "session_info_update", {"_meta": {"codex": {"threadStatus": {"type": status}}}}:
                self._error_text = "" if status == "systemError" else None
            case "agent_message_chunk", {"content": {"text": str(text)}} if self._error_text is not None:
                self._error_text = text
            case _ if kind in _UPDATES:
                try:
                    self._queue_event(_UPDATES[kind].model_validate(update))
                except ValidationError:
                    log.debug("an agent sent a %s that cannot be read", kind)

    def _record_replay(self, kind: str, update: dict[str, Any]) -> None:
        """Keep the end of a reloaded session's old messages, which show how much the agent remembers."""
        self._chunks += kind.endswith("_message_chunk")
        match kind, update:
            case "agent_message_chunk", {"content": {"text": str(text)}}:
                self._replayed = (self._replayed + "".join(text.split()))[-_REPLAY_TAIL_CHARACTERS:]

    def _queue_event(self, event: AcpEvent) -> bool:
        """Queue an event of the current prompt, and return whether it was queued. A flood kills the agent."""
        if self._prompt is None or self._prompt.done():
            return False
        if self.events.qsize() >= MAX_QUEUED_EVENTS:
            self.process.kill()
            return False
        self.events.put_nowait(event)
        return True


def _make_key_error(cause: AcpFailed) -> LoginRequired:
    return LoginRequired(_("The external agent did not accept the key in `runtime.acp.env`."), cause.detail)
