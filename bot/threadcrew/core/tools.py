"""What a tool is, and what it may ask of the run that calls it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.settings import Agent

from .errors import Refusal
from .models import Meter, ToolSpec
from .posts import File
from .records import Request, Run, Session
from .workdir import Workdir

if TYPE_CHECKING:
    from .permit import Permit

MAX_OUTPUT_BYTES = 50_000


class RunContext(Protocol):
    """The run at work."""

    @property
    def permit(self) -> "Permit": ...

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
    def is_lean(self) -> bool: ...

    @property
    def max_text_bytes(self) -> int:
        """The most that one output or file may take of the model's window."""

    @property
    def meter(self) -> Meter: ...

    @property
    def workdir(self) -> Workdir: ...

    async def checkout(self, repo: str, ref: str | None) -> str:
        """As `Workdir.checkout`, within the requester's rights. The ref `run/3` is that run's result."""

    def owning(self) -> AbstractContextManager[Run]:
        """A transaction, with the run as it is now, that happens only if this caller still owns the run."""


class Caller(RunContext, Protocol):
    """One tool call's own view of its run. Others of the same step may be under way beside it."""

    @property
    def call_key(self) -> str:
        """This call's place in the transcript: the same after a restart, and unlike any other call's."""

    def ask(self, question: str, choices: Sequence[str] = ()) -> str:
        """The requester's answer, or a `Refusal` if none came in time.

        Until there is one, this suspends the run, and the tool is later called again from its start.
        """

    def approve(self, action: str, *, outside: bool = True) -> None:
        """Return once an approver allows `action`, else raise a `Refusal`. Waits as `ask` does.

        `outside` warns the approver that it runs outside the sandbox.
        """


@dataclass(frozen=True, slots=True)
class Picture:
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Result:
    """The model is shown the `images`, if it takes any. The `files` are sent to people with the run's result."""

    text: str
    images: tuple[Picture, ...] = ()
    files: tuple[File, ...] = ()


Role = Literal["channel", "child"]


@dataclass(frozen=True, slots=True)
class Lean:
    """How a lean model is shown a tool. A small model invents a value for every parameter that it sees."""

    parameters: Mapping[str, str]  # the essential ones, each with its description or ""
    description: str = ""  # by default the usual one
    roles: tuple[Role, ...] = ("channel", "child")  # where it is offered without the operator naming it
    required: tuple[str, ...] = ()  # besides those that always are


@dataclass(frozen=True, eq=False)
class Tool:
    spec: ToolSpec
    call: Callable[[Caller, dict[str, Any]], Awaitable[str | Result]]
    group: str = ""
    repeatable: bool = False  # safe to call again when a crash hid its outcome
    usable: Callable[[Agent, Session], bool] = lambda agent, session: True
    overlaps: bool = False  # changes nothing that another call reads, so it may run beside others like it
    lean_spec: ToolSpec | None = None  # None if a lean model is shown `spec`
    lean_roles: tuple[Role, ...] = ()
    # What people are told if a call with these arguments is refused. Empty if they count on no effect of it.
    if_refused: Callable[[dict[str, Any]], str] = lambda arguments: ""


ToolSource = Callable[[], Awaitable[Sequence[Tool]]]
"""Tools that take time to discover. Asked each time a run starts, so it should remember its answer."""


class Arguments(BaseModel):
    """A tool's parameters. The subclass's docstring is the description that the model reads."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, coerce_numbers_to_str=True, extra="forbid"
    )


A = TypeVar("A", bound=Arguments)


def define(
    name: str,
    arguments: type[A],
    function: Callable[[Caller, A], Awaitable[str | Result]],
    *,
    group: str = "",
    repeatable: bool = False,
    overlaps: bool = False,
    usable: Callable[[Agent, Session], bool] = lambda agent, session: True,
    lean: Lean | None = None,
    if_refused: Callable[[dict[str, Any]], str] = lambda arguments: "",
) -> Tool:
    async def call(caller: Caller, values: dict[str, Any]) -> str | Result:
        try:
            # Models often send null for an option that they mean to leave out.
            parsed = arguments.model_validate({key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            shown = lean.parameters if lean and caller.is_lean else properties
            raise Refusal(f"Invalid arguments. {problems}. {name} takes: {', '.join(shown)}.") from None
        return await function(caller, parsed)

    schema = _schema(arguments)
    properties = {key: _plain(value) for key, value in schema["properties"].items()}
    parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    if "$defs" in schema:
        parameters["$defs"] = schema["$defs"]
    description = cleandoc(arguments.__doc__ or "").replace("\n", " ").replace("  ", " ")
    spec = ToolSpec(name, description, parameters)
    lean_spec, lean_roles = (_lean_spec(spec, lean), lean.roles) if lean else (None, ())
    return Tool(spec, call, group, repeatable, usable, overlaps, lean_spec, lean_roles, if_refused)


def _lean_spec(spec: ToolSpec, lean: Lean) -> ToolSpec:
    properties = {
        name: spec.parameters["properties"][name] | ({"description": description} if description else {})
        for name, description in lean.parameters.items()
    }
    required = [*spec.parameters["required"], *lean.required]
    parameters = {"type": "object", "properties": properties, "required": required}
    return ToolSpec(spec.name, lean.description or spec.description, parameters)


@cache
def _schema(arguments: type[Arguments]) -> dict[str, Any]:
    return arguments.model_json_schema()


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """Titles and null alternatives cost tokens on every call and tell the model nothing."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        schema = {**options[0], **schema, "anyOf": None}
    return {key: value for key, value in schema.items() if key != "title" and value is not None}
