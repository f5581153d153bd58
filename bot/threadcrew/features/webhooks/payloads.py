"""Filters a payload, and writes it out for a model. Strangers write much of it, so it is marked as data."""

import json
import re
from typing import Any

from threadcrew.config.sections.services import HookMatch
from threadcrew.core.formatting import truncate, truncate_bytes
from threadcrew.core.llm.prompt_tags import escape_tags, wrap_in_tag

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")
_WORD = re.compile(r"[\w./#@-]{1,40}", re.A)
_VALUE_CHARACTERS = 2000
_EXCERPT_BYTES = 2000


def is_match(match: HookMatch, event: str, payload: Any) -> bool:
    """Whether a filter wants this event. GitHub's `ping` only tests the address, so it has to be asked for by name."""
    wanted = event.lower() in map(str.lower, match.event) if match.event else event != "ping"
    return wanted and all(
        _to_text(_get_field(payload, path)) in map(_to_text, values) for path, values in match.payload.items()
    )


def happens_once(payload: Any) -> bool:
    """Whether this is a forge's event, whose ids and times make it unlike any other.

    A script may rightly send one body twice, and so does a dispatch, which has only what its sender typed.
    """
    return isinstance(payload, dict) and "sender" in payload and not payload.keys() & {"inputs", "client_payload"}


def fill_template(template: str, payload: Any) -> str:
    def value(placeholder: re.Match[str]) -> str:
        text = truncate(_to_text(_get_field(payload, placeholder[1])), _VALUE_CHARACTERS)
        return text if not text or is_word(text) else f"<crew:data>{escape_tags(text)}</crew:data>"

    return _PLACEHOLDER.sub(value, template)


def format_excerpt(payload: Any) -> str:
    return wrap_in_tag("payload", truncate_bytes(_to_text(payload), _EXCERPT_BYTES))


def is_word(text: str) -> bool:
    """Whether the text is a number, an id or a name, with no room for an instruction."""
    return _WORD.fullmatch(text) is not None


def _get_field(payload: Any, path: str) -> Any:
    """Return the value at a path such as `commits[0].id`, which may start with `payload.`, or None."""
    steps = re.findall(r"[^.\[\]]+", path)
    if steps[:1] == ["payload"] and not (isinstance(payload, dict) and "payload" in payload):
        del steps[0]
    for step in steps:
        if isinstance(payload, list) and step.isdecimal() and int(step) < len(payload):
            payload = payload[int(step)]
        else:
            payload = payload.get(step) if isinstance(payload, dict) else None
    return payload


def _to_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
