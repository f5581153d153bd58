"""Reads a file of cases. Every fault in it is reported with its line."""

from pathlib import Path
from string import Template
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from threadcrew.config.errors import ConfigError, suggest_choice
from threadcrew.config.load.config_document import JsonObject, KeyPath, format_key, lines_of_items, parse_json5
from threadcrew.config.settings import DocumentRoot
from threadcrew.config.text_files import read_text

BUILT_IN = Path(__file__).with_name("cases.json5")
HANDBOOK = DocumentRoot(Path(__file__).with_name("handbook"))  # what the built-in cases ask about
MAX_FILE_BYTES = 1_000_000
_ROLES = ("coder", "reviewer")
_ERRORS_SHOWN = 10
_EXAMPLE = '[{ name: "greeting", say: "Hello", expect: { contains: ["hello"] } }]'
_CAUSES = {
    "missing": "is required.",
    "model_type": "expected an object: { key: value, … }.",
    "list_type": "expected a list: [ … ].",
    "string_type": "expected text in quotes.",
    "bool_type": "expected true or false.",
    "string_pattern_mismatch": "is empty.",
    "too_short": "is empty.",
}

Text = Annotated[str, Field(pattern=r"\S")]


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class Expectation(BaseModel):
    """What a case's posts and tool calls must show."""

    model_config = ConfigDict(extra="forbid", strict=True)

    contains: list[Text] = []
    lacks: list[Text] = []
    calls: list[Text] = []  # a tool that is listed twice must succeed twice
    thread: bool | None = None  # whether an agent posts in a thread


class EvalCase(BaseModel):
    """One test case: what a member says, and what must come of it."""

    model_config = ConfigDict(extra="forbid", strict=True)

    name: Text
    say: Annotated[list[Text], Field(min_length=1), BeforeValidator(_wrap_in_list)]
    expect: Expectation = Expectation()


def read_cases(file: Path) -> list[EvalCase]:
    """Read and check a file of cases, or raise `ConfigError` with the line of each fault."""
    text = read_text(file, MAX_FILE_BYTES)
    written = parse_json5(text, file) if text.strip() else None
    if not (isinstance(written, list) and written):
        raise ConfigError(f"{file}:1: expected a list of cases, such as {_EXAMPLE}.")
    try:
        cases = TypeAdapter(list[EvalCase]).validate_python(written)
    except ValidationError as error:
        faults = [(details["loc"], _describe_fault(details)) for details in error.errors()]
    else:
        first: dict[str, int] = {}
        repeats = [index for index, case in enumerate(cases) if first.setdefault(case.name, index) != index]
        if not repeats:
            return cases
        faults = [((index, "name"), "an earlier case has this name.") for index in repeats]
    starts = lines_of_items(text)
    lines = (
        f"{file}:{_find_line(written, key, starts)}: {format_key(key)}: {why}" for key, why in faults[:_ERRORS_SHOWN]
    )
    raise ConfigError("\n".join(lines))


def read_built_in_cases(helpers: list[str]) -> list[EvalCase]:
    """Return the built-in cases, with this crew's agents in them.

    `helpers` are the agents that may stand in for those that the cases name.
    """
    names = {role: role if role in helpers else helpers[index % len(helpers)] for index, role in enumerate(_ROLES)}
    return [
        case.model_copy(update={"say": [Template(message).substitute(names) for message in case.say]})
        for case in read_cases(BUILT_IN)
    ]


def _describe_fault(details: ErrorDetails) -> str:
    if details["type"] == "extra_forbidden":
        *outer, name = details["loc"]
        model = Expectation if outer[-1] == "expect" else EvalCase
        return f"unknown key. {suggest_choice(str(name), model.model_fields)}"
    return _CAUSES.get(details["type"], details["msg"])


def _find_line(written: list[Any], key: KeyPath, starts: list[int]) -> int:
    """Return the line of a key, or of the nearest thing around it that was written."""
    node, line = written[int(key[0])], starts[int(key[0])]
    for part in map(str, key[1:]):
        if not (isinstance(node, JsonObject) and part in node):
            break
        node, line = node[part], node.lines[part]
    return line
