"""Defines tools, and the context through which a tool reaches the run that calls it."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from inspect import cleandoc
from typing import Any, Literal, Protocol, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.settings import Agent
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import Memo, Workdir
from threadcrew.core.immutable import immutable
from threadcrew.core.llm.models import Meter, ToolSpec
from threadcrew.core.llm.parts import Part, Parts, join_parts
from threadcrew.core.policy.permit import Permit
from threadcrew.core.policy.views import Viewer
from threadcrew.core.records import Request, Run, Session
from threadcrew.core.sources import Source, Sources

MAX_OUTPUT_BYTES = 50_000


class RunContext(Protocol):
    """A running run, with its request, session, permit and working directory."""

    @property
    def permit(self) -> Permit: ...

    @property
    def agent(self) -> Agent: ...

    @property
    def request(self) -> Request: ...

    @property
    def session(self) -> Session: ...

    @property
    def run(self) -> Run: ...

    @property
    def model(self) -> ModelChoice: ...

    @property
    def takes_images(self) -> bool: ...

    @property
    def is_lean(self) -> bool:
        """Whether the model is a small one, which is shown few tools and a shorter prompt."""

    @property
    def max_text_bytes(self) -> int:
        """The most that one output or file may take of the model's window."""

    @property
    def meter(self) -> Meter:
        """A meter for one model call whose text is not the answer, such as a summary or a search."""

    @property
    def workdir(self) -> Workdir: ...

    @property
    def directory(self) -> str:
        """The working directory's name. In a server's channel, each asker has their own."""

    @property
    def memo(self) -> Memo:
        """Values that are stored with the working directory."""

    @property
    def reads(self) -> Sources:
        """One source for each other place, private memory and repository whose words the last prompt held."""

    def cite(self, *sources: Source) -> None:
        """Record where the words of this call's result, or of a feature's `context`, come from.

        They are then erased with any of those sources, and shown again only where all of them may be.
        """

    async def fetch_viewer(self, sources: Iterable[Source]) -> Viewer:
        """Ask the audience rule which of these sources the run may be shown now."""

    async def checkout(self, repo: str, ref: str | None) -> str:
        """Check out a repository, within the requester's rights. The ref `run/3` is that run's result."""

    def transaction_if_running(self) -> AbstractContextManager[Run]:
        """Open a transaction and yield the run as it is now. Raises `Suspended` if this task no longer owns the run."""


class CurrentCall(Protocol):
    """The call that a tool is serving. Other calls of the same step may be under way beside it."""

    @property
    def position(self) -> int:
        """This call's index among the calls of its step."""

    @property
    def key(self) -> str:
        """This call's place in the transcript: the same after a restart, and unlike any other call's."""

    def ask(self, question: str, choices: Sequence[str] = ()) -> str:
        """Ask the requester and return their answer, or raise a `Refusal` if none came in time.

        Until there is one, this suspends the run, and the tool is later called again from its start.
        """

    def require_approval(self, action: str, *, outside: bool = True) -> None:
        """Return once an approver allows `action`, else raise a `Refusal`. Waits as `ask` does.

        `outside` warns the approver that it runs outside the sandbox.
        """


class ToolContext(RunContext, Protocol):
    """The run's context, as a tool is given it."""

    @property
    def call(self) -> CurrentCall: ...


@dataclass(frozen=True, slots=True)
class ImageData:
    """The bytes of an image that is not stored yet."""

    media_type: str
    data: bytes
    sources: Sources = ()  # with none, those of its result
    is_shared: bool = False  # the channel shows it


@immutable()
class ToolResult:
    """What a tool returns.

    The model is shown the `images`, if it takes any. The `files` are sent to people with the run's result.
    """

    text: str
    images: tuple[ImageData, ...] = ()
    files: tuple[File, ...] = ()
    parts: Parts = ()  # `text` piece by piece, where the pieces have sources of their own

    @classmethod
    def of_parts(cls, parts: Sequence[Part], images: tuple[ImageData, ...] = ()) -> Self:
        return cls(join_parts(parts), images, parts=tuple(parts))


SessionRole = Literal["channel", "child"]


@dataclass(frozen=True, slots=True)
class LeanForm:
    """How a lean model is shown a tool. A small model invents a value for every parameter that it sees."""

    parameters: Mapping[str, str]  # the essential ones, each with its description or ""
    description: str = ""  # by default the usual one
    roles: tuple[SessionRole, ...] = ("channel", "child")  # where it is offered without the operator naming it
    required: tuple[str, ...] = ()  # besides those that always are
    hint: str = ""  # when to call it, for the system prompt of a channel's agent


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that a model may call, with its schema and how it may be run."""

    spec: ToolSpec
    call: Callable[[ToolContext, dict[str, Any]], Awaitable[str | ToolResult]]
    group: str = ""
    repeatable: bool = False  # safe to call again when a crash hid its outcome
    usable: Callable[[Agent, Session], bool] = lambda agent, session: True
    overlaps: bool = False  # changes nothing that another call reads, so it may run beside others like it
    lean_spec: ToolSpec | None = None  # None if a lean model is shown `spec`
    lean_roles: tuple[SessionRole, ...] = ()
    lean_hint: str = ""
    # What people are told if a call with these arguments is refused. Empty if they count on no effect of it.
    if_refused: Callable[[dict[str, Any]], str] = lambda arguments: ""
    only_confirms: bool = False  # its result tells the model nothing new, so text beside the call may be the answer

    def to_lean(self) -> Self:
        """Return a copy with the short spec that a lean model is shown."""
        return replace(self, spec=self.lean_spec or self.spec)

    def with_approval(self) -> Self:
        """Return a copy that asks an approver before each call."""

        async def call(ctx: ToolContext, arguments: dict[str, Any]) -> str | ToolResult:
            outside = self.spec.name == "exec" and not ctx.session.sandboxed  # the command asks no second time
            ctx.call.require_approval(
                f"{self.spec.name} {json.dumps(arguments, ensure_ascii=False, indent=1)}", outside=outside
            )
            return await self.call(ctx, arguments)

        return replace(self, call=call)


ToolLoader = Callable[[], Awaitable[Sequence[Tool]]]
"""Tools that take time to discover. Asked each time a run starts, so it should remember its answer."""


class ToolArguments(BaseModel):
    """A tool's parameters. The subclass's docstring is the description that the model reads."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, coerce_numbers_to_str=True, extra="forbid"
    )


A = TypeVar("A", bound=ToolArguments)


def define_tool(
    name: str,
    arguments: type[A],
    function: Callable[[ToolContext, A], Awaitable[str | ToolResult]],
    *,
    group: str = "",
    repeatable: bool = False,
    overlaps: bool = False,
    usable: Callable[[Agent, Session], bool] = lambda agent, session: True,
    lean: LeanForm | None = None,
    if_refused: Callable[[dict[str, Any]], str] = lambda arguments: "",
    only_confirms: bool = False,
) -> Tool:
    """Build a tool from a model of its arguments and a function. Invalid arguments become a `Refusal`."""

    async def call(ctx: ToolContext, values: dict[str, Any]) -> str | ToolResult:
        try:
            # Models often send null for an option that they mean to leave out.
            parsed = arguments.model_validate({key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            shown = lean.parameters if lean and ctx.is_lean else properties
            raise Refusal(f"Invalid arguments. {problems}. {name} takes: {', '.join(shown)}.") from None
        return await function(ctx, parsed)

    schema = _build_schema(arguments)
    properties = {key: _simplify_schema(value) for key, value in schema["properties"].items()}
    parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    if "$defs" in schema:
        parameters["$defs"] = schema["$defs"]
    description = cleandoc(arguments.__doc__ or "").replace("\n", " ").replace("  ", " ")
    spec = ToolSpec(name, description, parameters)
    lean_spec, lean_roles, lean_hint = (_build_lean_spec(spec, lean), lean.roles, lean.hint) if lean else (None, (), "")
    return Tool(
        spec, call, group, repeatable, usable, overlaps, lean_spec, lean_roles, lean_hint, if_refused, only_confirms
    )


def _build_lean_spec(spec: ToolSpec, lean: LeanForm) -> ToolSpec:
    properties = {
        name: spec.parameters["properties"][name] | ({"description": description} if description else {})
        for name, description in lean.parameters.items()
    }
    required = [*spec.parameters["required"], *lean.required]
    parameters = {"type": "object", "properties": properties, "required": required}
    return ToolSpec(spec.name, lean.description or spec.description, parameters)


@cache
def _build_schema(arguments: type[ToolArguments]) -> dict[str, Any]:
    return arguments.model_json_schema()


def _simplify_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop titles and null alternatives, which cost tokens on every call and tell the model nothing."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        schema = {**options[0], **schema, "anyOf": None}
    return {key: value for key, value in schema.items() if key != "title" and value is not None}
