"""Reads commands that were typed as plain text, on any keyboard."""

import re

from .commands import Catalog, Command, Option, Signature, Value
from .errors import Refusal
from .text import CODE, code

_QUOTES = {'"': '"”“', "“": '”"“', "„": '“”"', "'": "'’", "‘": "’'", "«": "»", "「": "」"}
_QUOTED = "|".join(rf"{opening}[\s\S]*?[{closing}](?=\s|$)" for opening, closing in _QUOTES.items())
_WORD = re.compile(rf"\s*({_QUOTED}|\S+)")
_FLAG = re.compile(rf"{CODE}|(?<!\S)(?:{_QUOTED})|(?<!\S)(?:--|—|–)(?P<flag>[A-Za-z][\w-]*)=?")
_SWITCH = re.compile(r"\s*(true|false|yes|no)(?=\s*$|\s+(?:--|—|–))", re.IGNORECASE)
_SLASHED = re.compile(r"\s*[/／]([A-Za-z]+)(?:\s+|$)")
_MENTIONS = {"member": re.compile(r"<@!?(\d+)>"), "channel": re.compile(r"<#(\d+)>")}


def slashed(text: str) -> tuple[str, str] | None:
    """The name and the rest of what looks like a command. A path such as /etc/hosts does not."""
    match = _SLASHED.match(text)
    return (match[1].lower(), text[match.end() :]) if match else None


def is_command(catalog: Catalog, text: str) -> bool:
    found = slashed(text)
    return found is not None and (found[0] in catalog.paths or found[0] in catalog.groups)


def parse(catalog: Catalog, text: str) -> Command:
    """For text that `is_command`. What cannot be read is a `Refusal` with the valid forms."""
    path, rest = slashed(text) or ("", "")
    if path in catalog.groups:
        verbs = [known.split()[1] for known in catalog.paths if known.startswith(f"{path} ")]
        verb, rest = _first_word(rest)
        if verb.lower() not in verbs:
            raise Refusal(f"`/{path}` takes one of: {', '.join(verbs)}.")
        path = f"{path} {verb.lower()}"
    signature = catalog.paths[path]
    given = _options(signature, rest) if signature.options else {}
    for option in signature.options:
        if option.required and option.name not in given and option.kind != "file":
            lack = "empty" if option.kind == "text" else "missing"
            raise Refusal(f"The {option.name} is {lack}. The form is `/{path} {usage(signature)}`.")
    return Command(path, given)


def usage(signature: Signature) -> str:
    """What follows the command's name."""
    positions = positional(signature)
    needed = any(option.kind == "text" for option in positions)  # what stands before a text cannot be left out
    words = [f"<{option.name}>" if option.required or needed else f"[{option.name}]" for option in positions]
    return " ".join([*words, *(f"[--{option.name}]" for option in flags(signature) if option not in positions)])


def positional(signature: Signature) -> list[Option]:
    options = [option for option in signature.options if not option.flag and option.kind != "file"]
    text = [option for option in options if option.kind == "text"]
    return [option for option in options if _is_free_word(option)] + text if text else options


def flags(signature: Signature) -> list[Option]:
    options = (option for option in signature.options if option.kind not in ("text", "file"))
    return [option for option in options if option.flag or not _is_free_word(option)]


def _is_free_word(option: Option) -> bool:
    return option.kind == "word" and not option.choices


def _options(signature: Signature, rest: str) -> dict[str, Value]:
    positions, known = positional(signature), {option.name: option for option in flags(signature)}
    rest, given = _take_labelled(signature, rest)
    if known or not any(option.kind == "text" for option in positions):
        rest, flagged = _take_flags(rest, known)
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
        word, rest = (_unquote(rest), "") if option is in_order[-1] else _first_word(rest)
        given |= {option.name: _value(option, word)} if word else {}
    if rest.strip():
        mentions = "".join(f" Name a {option.kind} by a mention." for option in positions if option.kind in _MENTIONS)
        raise Refusal(f"The form is `/{signature.path} {usage(signature)}`.{mentions}")
    return given


def _take_labelled(signature: Signature, text: str) -> tuple[str, dict[str, Value]]:
    """`name: value`, as Discord shows and copies a slash command. In a text that was typed without, it is text."""
    options = {option.name: option for option in signature.options if option.kind != "file"}
    head, *parts = re.split(rf"(?<!\S)({'|'.join(options)}):", text)
    if head.strip() and any(option.kind == "text" for option in options.values()):
        return text, {}
    given = {}
    for name, written in zip(parts[::2], parts[1::2], strict=True):
        if name in given:
            raise Refusal(f"`{name}:` is given twice.")
        if value := _unquote(written):
            given[name] = _value(options[name], value)
    return head, given


def _take_flags(text: str, known: dict[str, Option]) -> tuple[str, dict[str, Value]]:
    """The text without its flags, and their values. What is quoted or in backticks holds no flags."""
    given, kept, start, position = {}, [], 0, 0
    while match := _FLAG.search(text, position):
        position = match.end()
        if not match["flag"]:
            continue
        name = match["flag"].lower()
        if name not in known:
            valid = f"The flags are {', '.join(f'`--{flag}`' for flag in known)}." if known else "This takes none."
            raise Refusal(f"Unknown flag {code('--' + name)}. {valid} Put quotes around text that holds dashes.")
        switch = known[name].kind == "switch"
        value = (_SWITCH if switch else _WORD).match(text, position)
        if not switch and (not value or value[1].startswith(("--", "—", "–"))):
            raise Refusal(f"`--{name}` needs a value.")
        given[name] = _value(known[name], _unquote(value[1]) if value else "true")
        kept.append(text[start : match.start()].rstrip(" "))
        start = position = value.end() if value else position
    return "".join([*kept, text[start:]]).strip(), given


def _value(option: Option, text: str) -> Value:
    if option.kind == "switch":
        return text.lower() in ("true", "yes")
    if option.kind in ("integer", "number"):
        if not re.fullmatch(r"\d{1,12}(\.\d+)?", text):
            raise Refusal(f"The {option.name} must be a number, not {code(text)}.")
        return float(text)
    if option.kind in _MENTIONS:
        if not (mention := _MENTIONS[option.kind].search(text)):
            raise Refusal(f"`{option.name}` takes a mention of a {option.kind}.")
        return mention[1]
    if option.choices and text.lower() not in option.choices:
        raise Refusal(f"Unknown {option.name} {code(text)}. Choose {' or '.join(map(code, option.choices))}.")
    return text.lower() if option.choices else text


def _first_word(text: str) -> tuple[str, str]:
    match = _WORD.match(text)
    return (_unquote(match[1]), text[match.end() :].strip()) if match else ("", "")


def _unquote(text: str) -> str:
    text = text.strip()
    whole = (word := _WORD.match(text)) and word.end() == len(text)
    quoted = len(text) > 1 and text[-1] in _QUOTES.get(text[0], "")
    return text[1:-1].strip() if whole and quoted else text
