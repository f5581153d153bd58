"""How a command is given: what surfaces and the reader of typed commands need to know of it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .incoming import Attachment, Quote

Value = str | float | bool  # a member or a channel is its id


class Choice(NamedTuple):
    shown: str
    value: str


@dataclass(frozen=True, slots=True)
class Option:
    """Typed, `word`s come in their order and the one `text` is all the rest. Other kinds can be given as `--name`."""

    name: str
    description: str
    kind: Literal["word", "text", "integer", "number", "switch", "member", "channel", "file"] = "word"
    required: bool = False
    choices: tuple[str, ...] = ()
    complete: Callable[..., Iterable[Choice]] | None = None  # takes the engine's invocation so far
    minimum: int | None = None  # for Discord's picker; a typed integer can be anything from 0
    flag: bool = False  # typed, it is only taken as `--name`
    typed_only: bool = False


class Field(NamedTuple):
    option: str
    label: str
    required: bool = True
    long: bool = True


class Form(NamedTuple):
    """What a button or a menu asks for before its command is given."""

    title: str
    fields: tuple[Field, ...]


class Group(NamedTuple):
    """The first word of several commands."""

    name: str
    description: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Signature:
    path: str = ""  # of the slash command, such as "subagents steer"
    description: str = ""
    options: tuple[Option, ...] = ()
    button: str = ""  # the verb of the buttons that give it
    menu: str = ""  # its entry in a message's menu
    form: Form | None = None

    @property
    def name(self) -> str:
        return self.path or self.menu or f"{self.button} button"


@dataclass(frozen=True, slots=True)
class Command:
    """A slash command, a typed command, a button or a menu: one form, so that one check covers them all."""

    name: str  # its signature's
    options: Mapping[str, Value] = field(default_factory=dict)  # those that were given
    attachments: tuple[Attachment, ...] = ()
    message: Quote | None = None  # whose menu it was picked from

    def text(self, option: str) -> str:
        return str(self.options.get(option, ""))

    def number(self, option: str) -> float | None:
        return float(self.options[option]) if option in self.options else None

    def switch(self, option: str) -> bool:
        return self.options.get(option) is True

    @property
    def target(self) -> str:
        return self.text("target")


class Catalog:
    """Every command that there is."""

    def __init__(self, signatures: Iterable[Signature], groups: Iterable[Group]) -> None:
        signatures = list(signatures)
        self.groups = {group.name: group for group in groups}
        self.paths = _by(signatures, lambda signature: signature.path)
        self.buttons = _by(signatures, lambda signature: signature.button)
        self.menus = _by(signatures, lambda signature: signature.menu)

    def pressed(self, verb: str, target: str, text: str = "") -> Command:
        return Command(self.buttons[verb].name, {"target": target, "text": text})


def _by(signatures: list[Signature], key: Callable[[Signature], str]) -> dict[str, Signature]:
    found: dict[str, Signature] = {}
    for signature in filter(key, signatures):
        if found.setdefault(key(signature), signature) is not signature:
            raise ValueError(f"two commands are declared as {key(signature)!r}")
    return found
