"""The data types of commands, and the parser for commands that are typed as plain text on any keyboard."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import CODE_PATTERN, UNSPACED_LETTERS, inline_code, to_half_width
from threadcrew.core.i18n import N_, _, join

from .incoming import Attachment, ChatMessage

Value = str | float | bool  # a member or a channel is its id

EXPIRED_BUTTON = "expired"  # the verb that answers for all unknown ones

_QUOTES = {'"': '"”“', "“": '”"“', "„": '“”"', "'": "'’", "‘": "’'", "«": "»", "「": "」"}
_QUOTES |= {"『": "』", "＂": "＂", "＇": "＇", "”": "”“"}
_IN_QUOTES = "|".join(rf"{opening}[\s\S]*?[{closing}]" for opening, closing in _QUOTES.items())
_QUOTED = rf"(?:{_IN_QUOTES})(?=[\s{UNSPACED_LETTERS}]|$)"
_WORD = re.compile(rf"\s*({_QUOTED}|\S+)")
_DASHES = "(?:--|[—–]{1,2})"  # phones join two hyphens into a dash, and an IME types its dash twice
_FLAG = re.compile(
    rf"{CODE_PATTERN}|(?<!\S)(?:{_IN_QUOTES})(?=[\s{UNSPACED_LETTERS}]|$|{_DASHES})"
    rf"|(?:(?<!\S)|(?P<joined>(?=——)|(?<=[{UNSPACED_LETTERS}])))"
    rf"{_DASHES}(?P<flag>[A-Za-z][\w-]*)=?"
)
_SWITCH = re.compile(rf"\s*(true|false|yes|no)(?=\s*$|\s+{_DASHES})", re.IGNORECASE)
_COMMAND_NAME = re.compile(r"\s*/([A-Za-z]+)(?:\s+|$)")
_MENTIONS = {"member": re.compile(r"<@!?(\d+)>"), "channel": re.compile(r"<#(\d+)>")}
_MENTION_ADVICE = {"member": N_("Name a member by a mention."), "channel": N_("Name a channel by a mention.")}


class Choice(NamedTuple):
    """One suggestion of autocompletion."""

    shown: str
    value: str


@dataclass(frozen=True, slots=True)
class Option:
    """One option of a command.

    In a typed command, `word`s come in their order and the one `text` is all the rest. Other kinds can be given as
    `--name`.
    """

    name: str
    description: str
    kind: Literal["word", "text", "integer", "number", "switch", "member", "channel", "file"] = "word"
    required: bool = False
    choices: tuple[str, ...] = ()
    complete: Callable[..., Iterable[Choice]] | None = None  # takes the engine's invocation so far
    minimum: int | None = None  # for Discord's picker; a typed integer can be anything from 0
    flag: bool = False  # typed, it is only taken as `--name`
    typed_only: bool = False
    runs_on: bool = False  # typed without quotes, it stays at the start of the text, for the handler to split off
    any_channel: bool = False  # for Discord's picker: also forums, threads and voice channels


class FormField(NamedTuple):
    """One text input of a form."""

    option: str
    label: str
    required: bool = True
    long: bool = True


class Form(NamedTuple):
    """The dialog that a button or a menu shows before its command runs."""

    title: str
    fields: tuple[FormField, ...]


class Group(NamedTuple):
    """The first word of several commands."""

    name: str
    description: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Signature:
    """A command's name and options, and the button or menu entry that runs it."""

    path: str = ""  # of the slash command, such as "subagents steer"
    description: str = ""
    summary: str = ""  # the description without whom it is for, if it says so
    options: tuple[Option, ...] = ()
    button: str = ""  # the verb of the buttons that give it
    menu: str = ""  # its entry in a message's menu
    form: Form | None = None

    @property
    def name(self) -> str:
        return self.path or str(self.menu) or f"{self.button} button"


@dataclass(frozen=True, slots=True)
class Command:
    """One use of a slash command, typed command, button or menu. All have one form, so that one check covers them."""

    name: str  # its signature's
    options: Mapping[str, Value] = field(default_factory=dict)  # those that were given
    attachments: tuple[Attachment, ...] = ()
    message: ChatMessage | None = None  # whose menu it was picked from
    locale: str = ""  # of the member's client, where the surface tells it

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
    """All commands, by path, by button and by menu entry."""

    def __init__(self, signatures: Iterable[Signature], groups: Iterable[Group]) -> None:
        signatures = list(signatures)
        self.groups = {group.name: group for group in groups}
        self.paths = _index_signatures(signatures, lambda signature: signature.path)
        self.buttons = _index_signatures(signatures, lambda signature: signature.button)
        self.menus = _index_signatures(signatures, lambda signature: signature.menu)

    def get_button(self, verb: str) -> Signature:
        """Return a button's signature. A post can outlive the feature whose button it has."""
        return self.buttons.get(verb) or self.buttons[EXPIRED_BUTTON]

    def normalize(self, command: Command) -> Command:
        """Return a slash command with its words in the form that a typed command's have."""
        options = self.paths[command.name].options if command.name in self.paths else ()
        words = (option.name for option in options if option.kind == "word" and option.name in command.options)
        return replace(command, options={**command.options, **{n: _normalize_word(command.text(n)) for n in words}})

    def command_for_button(self, verb: str, target: str, text: str = "") -> Command:
        """Return the command that a press of this button gives."""
        return Command(self.get_button(verb).name, {"target": target, "text": text})


def _index_signatures(signatures: list[Signature], key: Callable[[Signature], str]) -> dict[str, Signature]:
    found: dict[str, Signature] = {}
    for signature in filter(key, signatures):
        if found.setdefault(key(signature), signature) is not signature:
            raise ValueError(f"two commands are declared as {key(signature)!r}")
    return found


def split_command(text: str) -> tuple[str, str] | None:
    """Split what looks like a command into its name and the rest. A path such as /etc/hosts gives None."""
    match = _COMMAND_NAME.match(to_half_width(text))
    return (match[1].lower(), text[match.end() :]) if match else None


def is_command(catalog: Catalog, text: str) -> bool:
    """Whether the text starts with the name of a command or of a group."""
    found = split_command(text)
    return found is not None and (found[0] in catalog.paths or found[0] in catalog.groups)


def parse_command(catalog: Catalog, text: str) -> Command:
    """Parse a text for which `is_command` is true, or raise a `Refusal` with the valid forms."""
    path, rest = split_command(text) or ("", "")
    if path in catalog.groups:
        verbs = [known.split()[1] for known in catalog.paths if known.startswith(f"{path} ")]
        verb, rest = _split_first_word(rest)
        if (verb := _normalize_word(verb).lower()) not in verbs:
            raise Refusal(_("`/{path}` takes one of: {names}.", path=path, names=", ".join(verbs)))
        path = f"{path} {verb}"
    signature = catalog.paths[path]
    given = _parse_options(signature, rest) if signature.options else {}
    for option in signature.options:
        if option.required and option.name not in given and option.kind != "file" and not option.runs_on:
            lack = (
                _("The {name} is empty.", name=option.name)
                if option.kind == "text"
                else _("The {name} is missing.", name=option.name)
            )
            raise Refusal(
                join(" ", [lack, _("The form is `/{path} {usage}`.", path=path, usage=format_usage(signature))])
            )
    return Command(path, given)


def format_usage(signature: Signature) -> str:
    """Return what follows the command's name in its usage line."""
    positions = list_positional_options(signature)
    needed = any(option.kind == "text" for option in positions)  # what stands before a text cannot be left out
    words = [f"<{option.name}>" if option.required or needed else f"[{option.name}]" for option in positions]
    return " ".join([*words, *(f"[--{option.name}]" for option in list_flags(signature) if option not in positions)])


def list_positional_options(signature: Signature) -> list[Option]:
    """List the options that are typed without a name, in their order."""
    options = [option for option in signature.options if not option.flag and option.kind != "file"]
    text = [option for option in options if option.kind == "text"]
    return [option for option in options if _is_free_word(option)] + text if text else options


def list_flags(signature: Signature) -> list[Option]:
    """List the options that can be typed as `--name`."""
    options = (option for option in signature.options if option.kind not in ("text", "file"))
    return [option for option in options if option.flag or not _is_free_word(option)]


def _is_free_word(option: Option) -> bool:
    return option.kind == "word" and not option.choices


def _parse_options(signature: Signature, rest: str) -> dict[str, Value]:
    positions, known = list_positional_options(signature), {option.name: option for option in list_flags(signature)}
    rest, given = _extract_labelled_options(signature, rest)
    if known or not any(option.kind == "text" for option in positions):
        rest, flagged = _extract_flags(rest, known)
        given |= flagged
    # Mentions and switches are known by their looks, wherever they stand.
    in_order = []
    for option in (option for option in positions if option.name not in given):
        if mention := _MENTIONS.get(option.kind):
            given |= {option.name: found[1]} if (found := mention.search(rest)) else {}
            rest = mention.sub("", rest, count=1)
        elif option.kind == "switch":
            rest, count = re.subn(rf"(?<!\S)-?{option.name}(?!\S)", "", rest, flags=re.IGNORECASE)
            given |= {option.name: True} if count else {}
        else:
            in_order.append(option)
    for option in in_order:
        if option.runs_on and not re.match(rf"\s*(?:{_QUOTED})", rest):
            continue
        word, rest = (unquote(rest), "") if option is in_order[-1] else _split_first_word(rest)
        given |= {option.name: _parse_value(option, word)} if word else {}
    if rest.strip():
        mentions = (_MENTION_ADVICE[option.kind] for option in positions if option.kind in _MENTIONS)
        raise Refusal(
            join(
                " ",
                [_("The form is `/{path} {usage}`.", path=signature.path, usage=format_usage(signature)), *mentions],
            )
        )
    return given


def _extract_labelled_options(signature: Signature, text: str) -> tuple[str, dict[str, Value]]:
    """Extract the options written as `name: value`, which is how Discord shows and copies a slash command.

    After free text, such a label is part of the text.
    """
    options = {option.name: option for option in signature.options if option.kind != "file"}
    head, *parts = re.split(rf"(?<!\S)({'|'.join(options)})[:：]", text)
    if head.strip() and any(option.kind == "text" for option in options.values()):
        return text, {}
    given = {}
    for name, written in zip(parts[::2], parts[1::2], strict=True):
        if name in given:
            raise Refusal(_("`{name}:` is given twice.", name=name))
        if value := unquote(written):
            given[name] = _parse_value(options[name], value)
    return head, given


def _extract_flags(text: str, known: dict[str, Option]) -> tuple[str, dict[str, Value]]:
    """Return the text without its flags, and their values. What is quoted or in backticks holds no flags."""
    given, kept, start, position = {}, [], 0, 0
    plain = to_half_width(text)
    while match := _FLAG.search(plain, position):
        position = match.end()
        if not match["flag"]:
            continue
        name = match["flag"].lower()
        if name not in known:
            if match["joined"] is not None:  # Chinese prose puts no space before its dash
                continue
            valid = (
                _("The flags are {names}.", names=", ".join(f"`--{flag}`" for flag in known))
                if known
                else _("This takes none.")
            )
            raise Refusal(
                _(
                    "Unknown flag {value}. {valid} Put quotes around text that holds dashes.",
                    value=inline_code("--" + name),
                    valid=valid,
                )
            )
        switch = known[name].kind == "switch"
        value = _SWITCH.match(plain, position) if switch else _WORD.match(text, position)
        if not switch and (not value or re.match(_DASHES, plain[value.start(1) :])):
            raise Refusal(_("`--{name}` needs a value.", name=name))
        given[name] = _parse_value(known[name], unquote(value[1]) if value else "true")
        kept.append(text[start : match.start()].rstrip(" "))
        start = position = value.end() if value else position
    return "".join([*kept, text[start:]]).strip(), given


def _normalize_word(word: str) -> str:
    """Return a number, an id or a keyword in ASCII. A name in another script keeps its own punctuation."""
    return plain if (plain := to_half_width(word)).isascii() else word


def _parse_value(option: Option, text: str) -> Value:
    if option.kind != "text":
        text = _normalize_word(text)
    if option.kind == "switch":
        return text.lower() in ("true", "yes")
    if option.kind in ("integer", "number"):
        if not re.fullmatch(r"\d{1,12}(\.\d+)?", text):
            raise Refusal(_("The {name} must be a number, not {text}.", name=option.name, text=inline_code(text)))
        return float(text)
    if option.kind in _MENTIONS:
        if not (mention := _MENTIONS[option.kind].search(text)):
            raise Refusal(
                _("`{name}` takes a mention of a member.", name=option.name)
                if option.kind == "member"
                else _("`{name}` takes a mention of a channel.", name=option.name)
            )
        return mention[1]
    if option.choices and text.lower() not in option.choices:
        raise Refusal(
            _(
                "Unknown {name} {text}. Choose {names}.",
                name=option.name,
                text=inline_code(text),
                names=join(_(" or "), map(inline_code, option.choices)),
            )
        )
    return text.lower() if option.choices else text


def _split_first_word(text: str) -> tuple[str, str]:
    match = _WORD.match(text)
    return (unquote(match[1]), text[match.end() :].strip()) if match else ("", "")


def unquote(text: str) -> str:
    """Remove the quotes from a text that is quoted as a whole."""
    text = text.strip()
    whole = (word := _WORD.match(text)) and word.end() == len(text)
    quoted = len(text) > 1 and text[-1] in _QUOTES.get(text[0], "")
    return text[1:-1].strip() if whole and quoted else text
