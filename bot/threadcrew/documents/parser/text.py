"""Decodes text that is not plain UTF-8, by guessing its encoding."""

import chardet

from . import BINARY_ERROR, ParseResult


def parse(data: bytes) -> ParseResult:
    uncoloured = data.replace(b"\x1b[", b"")  # a log's colour codes are control bytes, which would count as binary
    encoding = chardet.detect(uncoloured, max_bytes=len(data), prefer_superset=True)["encoding"]
    if encoding is None:
        return {"error": BINARY_ERROR}
    text = data.decode(encoding, "replace").removeprefix("\ufeff").replace("\0", "\ufffd")
    notes = [f"It is not UTF-8 text throughout. It was decoded as {encoding}, which is a guess: letters may be wrong."]
    notes += ["Bytes that are not text show as \ufffd."] * ("\ufffd" in text)
    return {"parts": [("", text, False)], "note": " ".join(notes)}
