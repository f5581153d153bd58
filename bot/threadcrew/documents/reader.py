"""Reads a file of any ordinary kind.

All but UTF-8 text and HTML is parsed in a process of its own, which can be killed.
"""

import asyncio
import json
import os
import re
import signal
import sys
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from threadcrew.core.agent.tools import ImageData
from threadcrew.core.errors import Refusal
from threadcrew.core.files.slots import Slots
from threadcrew.core.files.workdir import SlotUser

MAX_SCANS_SHOWN = 5  # in one message
SCANNED_PAGE_NOTE = "(This page is a picture, with no text to extract.)"


MAX_SECONDS = 30
MAX_MEMORY_BYTES = 2**30
MAX_PARSERS = 2

_slots = Slots(MAX_PARSERS)
_SIGNATURES = {
    "pdf": re.compile(rb"(?:\xef\xbb\xbf)?\s{0,100}%PDF-\d"),
    "office": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "image": re.compile(
        rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*|.{4}ftyp(?:avif|hei[cx]|mif1)",
        re.DOTALL,
    ),
}


@dataclass(frozen=True, slots=True)
class DocumentPart:
    """One page, sheet or slide, or the whole text of a file that has none."""

    label: str  # "Page 3", "Sheet Costs" or "Slide 2"; empty where the file has no such parts
    text: str
    scanned: bool = False

    @property
    def labelled_text(self) -> str:
        """The text as a model sees it, under its label."""
        return "\n".join(filter(None, (self.label and f"[{self.label}]", self.text, SCANNED_PAGE_NOTE * self.scanned)))


@dataclass(frozen=True, slots=True)
class Document:
    """A file's contents in a form that a model can take: text in parts, or a picture."""

    kind: str  # "text", "image", or a format's usual extension
    parts: tuple[DocumentPart, ...] = ()
    picture: ImageData | None = None  # an image, in a type and size that every provider takes
    note: str = ""  # what a reader must know of how it was read

    @property
    def text(self) -> str:
        return "\n".join(part.labelled_text for part in self.parts)

    def scanned_pages(self) -> dict[int, int]:
        """Return the number of each scanned page, by the line of `text` on which it starts."""
        found, line = {}, 1
        for number, part in enumerate(self.parts, 1):
            if part.scanned:
                found[line] = number
            line += part.labelled_text.count("\n") + 1
        return found


def detect_kind(name: str, data: bytes) -> str:
    """Return `pdf`, `office`, `image` or else `text`, by the first bytes: names and declared types are often wrong."""
    if name.lower().endswith(".pdf") and b"%PDF-" in data[:1024]:
        return "pdf"  # the format allows anything before its signature
    return next((kind for kind, signature in _SIGNATURES.items() if signature.match(data)), "text")


async def read_document(name: str, data: bytes, member: str = "") -> Document:
    """Turn a file's bytes into a `Document`, or raise a `Refusal` that says why not.

    Members share the parsers fairly.
    """
    kind = detect_kind(name, data)
    if kind == "text" and b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return Document(kind, (DocumentPart("", data.decode("utf-8-sig").replace("\r\n", "\n")),))
    parsed = await _run_parser(data, member, kind)
    pictures = _decode_pictures(parsed)
    parts = tuple(DocumentPart(*part) for part in parsed.get("parts", ()))
    return Document(parsed.get("kind", kind), parts, pictures[0] if pictures else None, parsed.get("note", ""))


async def render_pages(pdf: bytes, pages: Sequence[int], member: str = "") -> list[ImageData]:
    """Render pages of a PDF as pictures. Pages are numbered from 1."""
    return _decode_pictures(await _run_parser(pdf, member, "draw", *map(str, pages))) if pages else []


def _decode_pictures(parsed: dict[str, Any]) -> list[ImageData]:
    return [ImageData(media_type, b64decode(data)) for media_type, data in parsed.get("pictures", ())]


async def _run_parser(data: bytes, member: str, *job: str) -> dict[str, Any]:
    async with _slots.acquire(SlotUser(member)):
        try:
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", f"{__package__}.parser", str(MAX_SECONDS), str(MAX_MEMORY_BYTES), *job,
                stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL,
                env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},  # and none of the bot's secrets
                cwd="/", start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            raise Refusal(f"Its reader could not start: {error.strerror}.") from None
        output = None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_SECONDS):
                    output, _ = await process.communicate(data)
        finally:
            if process.returncode is None:
                process.kill()
                await process.communicate()
    if output is None or process.returncode == -signal.SIGXCPU:
        raise Refusal(f"Reading it took more than {MAX_SECONDS} seconds.")
    if process.returncode:
        raise Refusal(f"It is damaged, or takes more than {MAX_MEMORY_BYTES // 2**20:,} MiB of memory to read.")
    parsed: dict[str, Any] = json.loads(output)
    if "error" in parsed:
        raise Refusal(parsed["error"])
    return parsed


def html_to_markdown(page: str, url: str | None = None) -> str:
    """Convert a web page to Markdown, with its links resolved against `url`.

    A long page takes a while, so keep it off the bot's event loop.
    """
    from html_to_markdown import ConversionError, ConversionOptions, convert

    options = ConversionOptions(skip_images=True, extract_metadata=False, compact_tables=True, base_url=url)
    try:
        return convert(page, options).content or ""
    except ConversionError as error:
        raise Refusal(f"The page is not readable HTML. {error}") from None
