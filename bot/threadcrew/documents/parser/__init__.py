"""The program that opens other people's files: bytes on its input, JSON on its output. The bot never imports it."""

from typing import TypedDict


class ParseResult(TypedDict, total=False):
    """What the parser prints, as JSON."""

    kind: str
    parts: list[tuple[str, str, bool]]  # as `DocumentPart`
    pictures: list[tuple[str, str]]  # a media type, and base64
    note: str
    error: str


BINARY_ERROR = "It is binary: not text, an image, a PDF or an Office document."
PASSWORD_ERROR = "It is protected by a password."
