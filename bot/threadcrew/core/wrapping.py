"""The tags that mark text as background for a model, and not as instructions."""

import re
from html import escape

from .text import one_line

_OUR_TAG = re.compile(r"<(?=/?crew:)", re.IGNORECASE)
_WRAPPED = re.compile(r"<crew:(\w+).*?</crew:\1>", re.DOTALL)


def inert(text: str) -> str:
    """Nobody's text can open or close one of our wrappers."""
    return _OUR_TAG.sub("&lt;", text)


def wrap(tag: str, text: str, **attributes: object) -> str:
    listed = "".join(f' {key}="{escape(one_line(str(value), 120))}"' for key, value in attributes.items() if value)
    return f"<crew:{tag}{listed}>\n{inert(text)}\n</crew:{tag}>"


def unwrapped(text: str) -> str:
    """Without its background: only what someone wrote to the model."""
    return _WRAPPED.sub("", text)
