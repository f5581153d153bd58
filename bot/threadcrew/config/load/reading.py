"""Reads a document as a section: known keys kept, variables filled in, paths made absolute, values checked."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from ..errors import ConfigError, nearest, suggest
from ..sections.base import Section
from .document import Document
from .environment import OWN_VARIABLES, absolute
from .findings import Findings
from .openclaw import Respeller
from .openclaw_keys import FOREIGN
from .syntax import Key, Table, dotted

S = TypeVar("S", bound=Section)

MAX_ERRORS = 10
# Only capitals, so that a prompt or a shell command can hold ${name}.
_VARIABLE = re.compile(r"(\$?)\$\{([A-Z_][A-Z0-9_]*)(?::-([^${}]*))?\}")
_VARIABLE_IN_SECRET = re.compile(_VARIABLE.pattern, re.I)
_OMITTED = object()
_EXPECTED = {
    "model_type": "expected an object: { key: value, … }",
    "dict_type": "expected an object: { key: value, … }",
    "tuple_type": "expected a list: [ … ]",
    "string_type": "expected text in quotes",
    "path_type": "expected a path in quotes",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false",
    "missing": "is required",
}


def read(document: Document, shape: type[S], findings: Findings) -> S:
    reader = _Reader(document, findings)
    data = reader.value(document.root, shape, ())
    try:
        section = shape.model_validate(data)
    except ValidationError as error:
        # A value that fits no side of a union fails once per side; the most telling error comes last.
        for key, details in {_key_of(details, data): details for details in error.errors()}.items():
            reader.refuse(key, _cause(details))
        raise reader.failure() from None
    if reader.errors:
        raise reader.failure()
    return section


@cache
def keys_of(shape: type[Section]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in shape.model_fields.items()}


@cache
def kinds_of(annotation: Any) -> dict[Any, Any]:
    """What a key may hold: `Section`, `dict` or `tuple` with what is in it, or a plain type."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return kinds_of(arguments[0])
    if origin in (Union, UnionType):
        return {kind: inner for side in arguments for kind, inner in kinds_of(side).items()}
    if origin in (dict, tuple):
        return {origin: arguments[1 if origin is dict else 0]}
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return {Section: annotation}
    return {annotation: None}


class _Reader:
    def __init__(self, document: Document, findings: Findings) -> None:
        self.document, self.findings = document, findings
        self.respeller = Respeller(document, findings)
        self.errors: dict[Key, str] = {}

    def refuse(self, key: Key, cause: str) -> None:
        self.errors.setdefault(key, str(self.document.error(key, cause)))
        if len(self.errors) >= MAX_ERRORS:
            raise self.failure()

    def failure(self) -> ConfigError:
        return ConfigError("\n".join(self.errors.values()))

    def value(self, value: Any, annotation: Any, key: Key) -> Any:
        kinds = kinds_of(annotation)
        if SecretStr in kinds:
            return self.secret(value, key)
        if isinstance(value, str):
            return self.text(value, kinds, key)
        if isinstance(value, Table) and Section in kinds:
            return self.section(value, kinds[Section], key)
        if isinstance(value, dict) and dict in kinds:
            pairs = ((name, self.value(item, kinds[dict], (*key, name))) for name, item in value.items())
            return {self.name(name, key): item for name, item in pairs if item is not _OMITTED}
        if isinstance(value, list) and tuple in kinds:
            items = (self.value(item, kinds[tuple], (*key, index)) for index, item in enumerate(value))
            return [item for item in items if item is not _OMITTED]
        if isinstance(value, bool) and not kinds.keys().isdisjoint((int, float)):
            self.refuse(key, "expected a number.")
        return value

    def section(self, table: Table, shape: type[Section], key: Key) -> dict[str, Any]:
        known, data = keys_of(shape), {}
        self.respeller.respell(shape, table, key)
        for name, value in table.items():
            if name not in known:
                self.stranger(shape, (*key, name), value)
            elif value is not None and (result := self.value(value, known[name], (*key, name))) is not _OMITTED:
                data[name] = result
        return data

    def stranger(self, shape: type[Section], key: Key, value: Any) -> None:
        name, foreign = str(key[-1]), FOREIGN.get(shape, {})
        if name not in foreign:
            if name != "$schema":
                self.refuse(key, f"unknown key. {_correction(name, shape)}")
        elif foreign[name].restricts(value):
            self.refuse(key, f"restricts access in a way that threadcrew cannot honour. {foreign[name].remedy}")
        else:
            self.findings.from_openclaw = True
            self.findings.note(
                dotted(key), "This OpenClaw key is ignored.", foreign[name].remedy, warn=foreign[name].warn
            )

    def name(self, name: str, key: Key) -> str:
        return self.filled(name, (*key, name)) or name

    def text(self, written: str, kinds: dict[Any, Any], key: Key) -> Any:
        text = self.filled(written, key)
        if text is None:
            return written if str in kinds or tuple in kinds else _OMITTED
        if Path in kinds:
            if not text.strip() or "\0" in text:
                self.refuse(key, "expected a path.")
                return _OMITTED
            return absolute(text, self.document.folder)
        self.findings.keep_url_password(text)
        return text

    def secret(self, value: Any, key: Key) -> Any:
        if isinstance(value, dict):
            if value.get("source") != "env" or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(value.get("id", ""))):
                self.refuse(key, 'secrets come from the environment only. Put it in .env and write "${NAME}" here.')
                return _OMITTED
            value = f"${{{value['id']}}}"
        if isinstance(value, int | float):
            return str(value).lower()
        if not isinstance(value, str):
            return value
        text = self.filled(value, key, _VARIABLE_IN_SECRET)
        self.findings.keep_secret(text or "")
        return _OMITTED if text is None else text

    def filled(self, text: str, key: Key, pattern: re.Pattern[str] = _VARIABLE) -> str | None:
        """The text with its variables filled in; None if one of them is unset."""
        if "${" not in text:
            return text
        unset = []

        def fill(match: re.Match[str]) -> str:
            escaped, name, default = match.groups()
            value = match[0][1:] if escaped else self.findings.variable(name) or default
            if value is None:
                unset.append(name)
            return value or ""

        text = pattern.sub(fill, text)
        for name in unset:
            self.unset(name, key)
        return None if unset else text

    def unset(self, name: str, key: Key) -> None:
        findings = self.findings
        for_discord = key[0] in ("channels", "bindings", "moderation")
        message, remedy = f"${{{name}}} is not set.", f"Add {name}=… to .env."
        if not (findings.need_token if for_discord else findings.need_model):
            findings.note(dotted(key), message, remedy)
        elif name in OWN_VARIABLES:
            findings.missing[name] = f"{name}, which {self.document.place(key)}{dotted(key)} uses"
        else:
            self.refuse(key, f"{message} {remedy}")


def _correction(name: str, shape: type[Section]) -> str:
    if match := nearest(name, keys_of(shape)) or nearest(name, FOREIGN.get(shape, ()), cutoff=0.8):
        return f'Did you mean "{match}"?'
    # A key that is spelt right but sits a level too high.
    for outer, annotation in keys_of(shape).items():
        if (inner := kinds_of(annotation).get(Section)) and name in keys_of(inner):
            return f'Did you mean "{outer}.{name}"?'
    return suggest(name, keys_of(shape))


def _key_of(details: ErrorDetails, data: Any) -> Key:
    """The error's place, without the names that pydantic gives to the sides of a union."""
    key: list[str | int] = []
    for part in details["loc"]:
        with suppress(LookupError, TypeError):
            data = data[part]
            key.append(part)
    return (*key, details["loc"][-1]) if details["type"] == "missing" else tuple(key)


def _cause(details: ErrorDetails) -> str:
    if details["type"] == "literal_error":
        expected = details["ctx"]["expected"]
        match = nearest(str(details["input"]), re.findall(r"'([^']+)'", expected))
        return f"expected {expected}.".replace("'", '"') + (f' Did you mean "{match}"?' if match else "")
    message = details["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    return _EXPECTED.get(details["type"], message.split(", unable to parse")[0]) + "."
