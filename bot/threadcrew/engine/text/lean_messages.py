"""Rewrites the messages of a prompt as plain prose for a lean model.

A small model answers in the form that it is shown: after a `<crew:...>` tag or a line of a chat log, it writes
another, in place of an answer or a call.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from threadcrew.core.llm.transcript import Message

_BLOCK = r"<crew:(?P<tag>\w+)(?P<attributes>[^>\n]*)>\n(?P<body>(?s:.*?))\n</crew:(?P=tag)>"
_SENDER = r"^\[(?P<time>\w{3} [\d-]{10} [\d:]{5} [\w/+:-]{1,40})\] (?P<name>.{1,80}?): "
_BLOCK_OR_SENDER = re.compile(f"{_BLOCK}|{_SENDER}", re.MULTILINE)


def rewrite_as_prose(messages: Iterable[Message]) -> list[Message]:
    return [
        replace(message, text=_BLOCK_OR_SENDER.sub(_rewrite_match, message.text)) if message.role == "user" else message
        for message in messages
    ]


def _rewrite_match(match: re.Match[str]) -> str:
    if not match["tag"]:
        return f"Message from {match['name']}, sent {match['time']}:\n\n"
    if match["tag"] == "file":  # its lines must stay exact, and within the room that they were given
        return match[0]
    quoted = "\n".join(f"> {line}" for line in match["body"].splitlines())  # so that no line can end the block
    return f"Background, {match['tag'].replace('_', ' ')}{match['attributes']}:\n{quoted}"
