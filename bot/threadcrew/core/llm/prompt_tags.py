"""The `<crew:...>` tags that mark text in a prompt as background, and not as instructions."""

import re

from threadcrew.core.formatting import to_one_line

_OUR_TAG = re.compile(r"<(?=/?crew:)", re.IGNORECASE)
_WRAPPED = re.compile(r"<crew:(\w+).*?</crew:\1>", re.DOTALL)
# As `html.escape`, whose import costs 0.4 MiB.
_ATTRIBUTE_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;"})


def escape_tags(text: str) -> str:
    """Escape `<crew:` tags, so that nobody's text can open or close one of ours."""
    return _OUR_TAG.sub("&lt;", text)


def escape_attribute(value: object) -> str:
    return to_one_line(str(value), 120).translate(_ATTRIBUTE_ESCAPES)


def format_opening_tag(tag: str, **attributes: object) -> str:
    """Return the start of a `<crew:tag>` element. Empty attributes are left out."""
    listed = "".join(f' {key}="{escape_attribute(value)}"' for key, value in attributes.items() if value)
    return f"<crew:{tag}{listed}>"


def wrap_in_tag(tag: str, text: str, **attributes: object) -> str:
    """Put the text in a `<crew:tag>` element."""
    return f"{format_opening_tag(tag, **attributes)}\n{escape_tags(text)}\n</crew:{tag}>"


def strip_tagged_blocks(text: str) -> str:
    """Remove every `<crew:...>` element, which leaves only what someone wrote to the model."""
    return _WRAPPED.sub("", text)
