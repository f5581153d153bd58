"""Validates a config document against a section: fills in variables, makes paths absolute and words each error."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from ..errors import ConfigError, closest_match, suggest_choice
from ..values import Section
from .config_document import ConfigDocument, JsonObject, KeyPath, format_key
from .environment import OWN_VARIABLES, absolute_path
from .load_context import LoadContext
from .openclaw import OpenClawTranslator, list_unread_keys
from .openclaw_keys import NOT_MISSED, UNSUPPORTED_KEYS

S = TypeVar("S", bound=Section)

MAX_ERRORS = 10
# Only capitals, so that a prompt or a shell command can hold ${name}.
_VARIABLE = re.compile(r"(\$?)\$\{([A-Z_][A-Z0-9_]*)(?::-([^${}]*))?\}")
_VARIABLE_IN_SECRET = re.compile(_VARIABLE.pattern, re.I)
_OMITTED = object()
_ERROR_MESSAGES = {
    "model_type": "expected an object: { key: value, … }",
    "dict_type": "expected an object: { key: value, … }",
    "tuple_type": "expected a list: [ … ]",
    "string_type": "expected text in quotes",
    "path_type": "expected a path in quotes",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false",
    "missing": "is required",
}


def validate_document(document: ConfigDocument, section_type: type[S], context: LoadContext) -> S:
    """Return the document as a section of the given type, or raise one `ConfigError` that lists its faults."""
    reader = _Preprocessor(document, context)
    data = reader.prepare_value(document.root, section_type, ())
    try:
        section = section_type.model_validate(data)
    except ValidationError as error:
        # A value that fits no side of a union fails once per side; the most useful error comes last.
        for key, details in {_error_key(details, data): details for details in error.errors()}.items():
            reader.add_error(key, _describe_error(details))
        raise reader.combined_error() from None
    if reader.errors:
        raise reader.combined_error()
    return section


@cache
def section_keys(section_type: type[Section]) -> dict[str, Any]:
    """Return the annotation of each key of a section, by the name that the config uses."""
    return {field.alias or name: field.annotation for name, field in section_type.model_fields.items()}


@cache
def accepted_types(annotation: Any) -> dict[Any, Any]:
    """Return the types that an annotation accepts: `Section`, `dict` or `tuple` with what is in it, or a plain type."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return accepted_types(arguments[0])
    if origin in (Union, UnionType):
        return {kind: inner for side in arguments for kind, inner in accepted_types(side).items()}
    if origin in (dict, tuple):
        return {origin: arguments[1 if origin is dict else 0]}
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return {Section: annotation}
    return {annotation: None}


class _Preprocessor:
    """Prepares raw config values for pydantic, and collects the errors that it finds on the way."""

    def __init__(self, document: ConfigDocument, context: LoadContext) -> None:
        self.document, self.context = document, context
        self.translator = OpenClawTranslator(document, context)
        self.errors: dict[KeyPath, str] = {}

    def add_error(self, key: KeyPath, cause: str) -> None:
        self.errors.setdefault(key, str(self.document.error(key, cause)))
        if len(self.errors) >= MAX_ERRORS:
            raise self.combined_error()

    def combined_error(self) -> ConfigError:
        return ConfigError("\n".join(self.errors.values()))

    def prepare_value(self, value: Any, annotation: Any, key: KeyPath) -> Any:
        """Prepare a value according to the types that its key accepts. `_OMITTED` means that the key is left out."""
        kinds = accepted_types(annotation)
        if SecretStr in kinds:
            return self.prepare_secret(value, key)
        if isinstance(value, str):
            return self.prepare_text(value, kinds, key)
        if isinstance(value, JsonObject) and Section in kinds:
            return self.prepare_section(value, kinds[Section], key)
        if isinstance(value, dict) and dict in kinds:
            pairs = ((name, self.prepare_value(item, kinds[dict], (*key, name))) for name, item in value.items())
            return {self.prepare_name(name, key): item for name, item in pairs if item is not _OMITTED}
        if isinstance(value, list) and tuple in kinds:
            items = (self.prepare_value(item, kinds[tuple], (*key, index)) for index, item in enumerate(value))
            return [item for item in items if item is not _OMITTED]
        if isinstance(value, bool) and not kinds.keys().isdisjoint((int, float)):
            self.add_error(key, "expected a number.")
        return value

    def prepare_section(self, table: JsonObject, section_type: type[Section], key: KeyPath) -> dict[str, Any]:
        """Prepare each known key of an object, after translating OpenClaw's spellings, and report the other keys."""
        known, data = section_keys(section_type), {}
        self.translator.translate(section_type, table, key)
        for name, value in table.items():
            if name not in known:
                self.report_unknown_key(section_type, (*key, name), value)
            elif value is not None and (result := self.prepare_value(value, known[name], (*key, name))) is not _OMITTED:
                data[name] = result
            elif value is not None and _is_required_secret(section_type, name):
                data[name] = "${UNSET}"  # its variable has been reported, and a command that goes on does not use it
        return data

    def report_unknown_key(self, section_type: type[Section], key: KeyPath, value: Any) -> None:
        name, unsupported = str(key[-1]), UNSUPPORTED_KEYS.get(section_type, {})
        if name not in unsupported:
            if name != "$schema":
                self.add_error(key, f"unknown key. {_suggest_key(name, section_type)}")
        elif unsupported[name].restricts(value):
            self.add_error(key, f"restricts access in a way that threadcrew cannot honour. {unsupported[name].remedy}")
        else:
            self.context.from_openclaw = True
            rule = unsupported[name]
            remedy = NOT_MISSED if rule.is_minor(value) else rule.remedy
            for unread in list_unread_keys(key, value):
                self.context.add_note(format_key(unread), "This OpenClaw key is ignored.", remedy, warn=rule.warn)

    def prepare_name(self, name: str, key: KeyPath) -> str:
        return self.substitute_variables(name, (*key, name)) or name

    def prepare_text(self, raw: str, kinds: dict[Any, Any], key: KeyPath) -> Any:
        text = self.substitute_variables(raw, key)
        if text is None:
            return raw if str in kinds or tuple in kinds else _OMITTED
        if Path in kinds:
            if not text.strip() or "\0" in text:
                self.add_error(key, "expected a path.")
                return _OMITTED
            return absolute_path(text, self.document.folder)
        self.context.record_url_password(text)
        return text

    def prepare_secret(self, value: Any, key: KeyPath) -> Any:
        if isinstance(value, dict):
            if value.get("source") != "env" or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(value.get("id", ""))):
                self.add_error(key, 'secrets come from the environment only. Put it in .env and write "${NAME}" here.')
                return _OMITTED
            value = f"${{{value['id']}}}"
        if isinstance(value, int | float):
            return str(value).lower()
        if not isinstance(value, str):
            return value
        text = self.substitute_variables(value, key, _VARIABLE_IN_SECRET)
        self.context.record_secret(text or "")
        return _OMITTED if text is None else text

    def substitute_variables(self, text: str, key: KeyPath, pattern: re.Pattern[str] = _VARIABLE) -> str | None:
        """Return the text with its variables filled in, or None if one of them is unset."""
        if "${" not in text:
            return text
        unset = []

        def fill(match: re.Match[str]) -> str:
            escaped, name, default = match.groups()
            value = match[0][1:] if escaped else self.context.get_variable(name) or default
            if value is None:
                unset.append(name)
            return value or ""

        text = pattern.sub(fill, text)
        for name in unset:
            self.report_unset_variable(name, key)
        return None if unset else text

    def report_unset_variable(self, name: str, key: KeyPath) -> None:
        context = self.context
        for_discord = key[0] in ("channels", "bindings", "moderation")
        message, remedy = f"${{{name}}} is not set.", f"Add {name}=… to .env."
        if not (context.need_token if for_discord else context.need_model):
            context.add_note(format_key(key), message, remedy)
        elif name in OWN_VARIABLES:
            context.missing[name] = f"{name}, which {self.document.file_prefix(key)}{format_key(key)} uses"
        else:
            self.add_error(key, f"{message} {remedy}")


def _is_required_secret(section_type: type[Section], name: str) -> bool:
    return accepted_types(section_keys(section_type)[name]).keys() == {SecretStr}


def _suggest_key(name: str, section_type: type[Section]) -> str:
    if match := closest_match(name, section_keys(section_type)) or closest_match(
        name, UNSUPPORTED_KEYS.get(section_type, ()), cutoff=0.8
    ):
        return f'Did you mean "{match}"?'
    # A key that is spelt right but sits a level too high.
    for outer, annotation in section_keys(section_type).items():
        if (inner := accepted_types(annotation).get(Section)) and name in section_keys(inner):
            return f'Did you mean "{outer}.{name}"?'
    return suggest_choice(name, section_keys(section_type))


def _error_key(details: ErrorDetails, data: Any) -> KeyPath:
    """Return the key that a pydantic error is about, without the names that it gives to the sides of a union."""
    key: list[str | int] = []
    for part in details["loc"]:
        with suppress(LookupError, TypeError):
            data = data[part]
            key.append(part)
    return (*key, details["loc"][-1]) if details["type"] == "missing" else tuple(key)


def _describe_error(details: ErrorDetails) -> str:
    if details["type"] == "literal_error":
        expected = details["ctx"]["expected"]
        match = closest_match(str(details["input"]), re.findall(r"'([^']+)'", expected))
        return f"expected {expected}.".replace("'", '"') + (f' Did you mean "{match}"?' if match else "")
    message = details["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    return _ERROR_MESSAGES.get(details["type"], message.split(", unable to parse")[0]) + "."
