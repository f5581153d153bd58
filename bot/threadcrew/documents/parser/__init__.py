"""The program that opens other people's files: bytes on its input, JSON on its output. The bot never imports it."""

from typing import TypedDict


class Parsed(TypedDict, total=False):
    kind: str
    parts: list[tuple[str, str, bool]]  # as `Part`
    pictures: list[tuple[str, str]]  # a media type, and base64
    note: str
    error: str


BINARY = "It is binary: not text, an image, a PDF or an Office document."
LOCKED = "It is protected by a password."
