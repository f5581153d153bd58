"""Makes a tool's JSON Schema one that every provider accepts.

A provider refuses the whole request over one schema. What is dropped here only loosens a schema, and each tool still
checks its own arguments.
"""

import json
from functools import lru_cache
from typing import Any

from threadcrew.core.llm.models import ToolSpec

Schema = dict[str, Any]

_LARGEST_NUMBER = 2**53 - 1  # that every JSON parser reads exactly
_ALTERNATIVES = ("oneOf", "anyOf")
_NOT_AT_THE_TOP = ("$ref", "allOf", *_ALTERNATIVES, "not", "enum", "const", "if", "then", "else")


@lru_cache(maxsize=2048)
def make_portable(tool: ToolSpec) -> ToolSpec:
    """Return the tool with a schema that every provider accepts.

    The same tool gives the same object, since the wire formats cache what they derive from one.
    """
    root = _clean_keywords(tool.parameters)
    schema = _flatten(root, root, set())
    if schema == tool.parameters:
        return tool
    options = [option for keyword in _ALTERNATIVES for option in _get_keyword(root, keyword, list)]
    groups = [" and ".join(_flatten(option, root, set()).get("required", ())) for option in options]
    hint = f" Give {', or '.join(dict.fromkeys(groups))}." if all(groups) and len(set(groups)) > 1 else ""
    return ToolSpec(tool.name, (tool.description + hint).strip(), schema)


def _clean_keywords(value: Any) -> Any:
    """Drops keywords that hold a huge number, which Anthropic refuses, and gives arrays the `items` OpenAI wants."""
    if isinstance(value, list):
        return [_clean_keywords(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: _clean_keywords(item) for key, item in value.items() if not _is_huge(item)}
    if value.get("type") == "array" or "array" in _get_keyword(value, "type", list):
        kept.setdefault("items", {})
    return kept


def _is_huge(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_huge, value))
    return isinstance(value, int | float) and not abs(value) <= _LARGEST_NUMBER


def _flatten(schema: Any, root: Schema, followed: set[str]) -> Schema:
    """Merge a schema's parts into one object, which requires only what every alternative does."""
    schema = schema if isinstance(schema, dict) else {}
    parts = _get_keyword(schema, "allOf", list)
    if (reference := _get_keyword(schema, "$ref", str)) and reference not in followed:
        followed.add(reference)
        parts = [_resolve_reference(reference, root), *parts]
    parts = [_flatten(part, root, followed) for part in parts]
    required = [
        name for part in (schema, *parts) for name in _get_keyword(part, "required", list) if isinstance(name, str)
    ]
    for keyword in _ALTERNATIVES:
        options = [_flatten(option, root, followed) for option in _get_keyword(schema, keyword, list)]
        needs = [option.get("required", []) for option in options]
        required += (name for first in needs[:1] for name in first if all(name in other for other in needs))
        parts += options
    flat = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    flat |= {"type": "object", "properties": _merge_properties(parts) | _get_keyword(schema, "properties", dict)}
    return flat | ({"required": list(dict.fromkeys(required))} if required or "required" in flat else {})


def _merge_properties(parts: list[Schema]) -> Schema:
    """Join the properties of several schemas.

    Alternatives are allowed below the top, so a property that the parts describe differently keeps each form.
    """
    forms: dict[str, dict[str, Any]] = {}
    for part in parts:
        for name, form in part["properties"].items():
            forms.setdefault(name, {})[json.dumps(form, sort_keys=True)] = form
    return {name: {"anyOf": [*each.values()]} if len(each) > 1 else each.popitem()[1] for name, each in forms.items()}


def _resolve_reference(reference: str, root: Schema) -> Schema:
    for step in reference.removeprefix("#/").split("/"):
        root = _get_keyword(root, step, dict)
    return root


def _get_keyword(schema: Schema, keyword: str, kind: type) -> Any:
    """Return a keyword's value, or an empty one if a server sent another type."""
    return value if isinstance(value := schema.get(keyword), kind) else kind()
