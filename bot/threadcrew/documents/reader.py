"""Reads a file of any ordinary kind.

All but UTF-8 text and HTML is parsed in a process of its own, which can be killed.
"""

import asyncio
import hashlib
import json
import logging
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
CACHE_SECONDS = 300
CACHE_DOCUMENTS = 16
CACHE_CHARACTERS = 16_000_000

log = logging.getLogger(__name__)

_slots = Slots(MAX_PARSERS)
_SIGNATURES = {
    "pdf": re.compile(rb"(?:\xef\xbb\xbf)?\s{0,100}%PDF-\d"),
    "office": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "image": re.compile(
        rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*|.{4}ftyp(?:avif|hei[cx]|mif1)",
        re.DOTALL,
    ),
}


class ParserFailed(Refusal):
    """The parser gave no verdict on a file, so another try may succeed."""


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

    kind: str  # "text", "image", "workbook", or a format's usual extension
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
            if number < len(self.parts):  # a text file is one part, of up to millions of lines
                line += part.labelled_text.count("\n") + 1
        return found


class _Cache:
    """The documents that were parsed lately, by a digest of their bytes.

    It holds members' words, so it is in memory only, and a document expires soon after its last use.
    """

    def __init__(self) -> None:
        self._entries: dict[bytes, tuple[Document, asyncio.TimerHandle]] = {}

    def get(self, digest: bytes) -> Document | None:
        if document := self._remove(digest):
            self.add(digest, document)
        return document

    def add(self, digest: bytes, document: Document) -> None:
        self._remove(digest)
        self._entries[digest] = document, asyncio.get_running_loop().call_later(CACHE_SECONDS, self._remove, digest)
        while (
            sum(len(part.text) for kept, _ in self._entries.values() for part in kept.parts) > CACHE_CHARACTERS
            or len(self._entries) > CACHE_DOCUMENTS
        ):
            self._remove(next(iter(self._entries)))

    def clear(self) -> None:
        for digest in list(self._entries):
            self._remove(digest)

    def _remove(self, digest: bytes) -> Document | None:
        if digest not in self._entries:
            return None
        document, expiry = self._entries.pop(digest)
        expiry.cancel()
        return document


cache = _Cache()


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
            return Document(kind, (DocumentPart("", _end_lines_with_lf(data.decode("utf-8-sig"))),))
    digest = (await asyncio.to_thread(hashlib.sha256, data)).digest() + kind.encode()
    if document := cache.get(digest):
        return document
    async with _slots.acquire(SlotUser(member)):
        if document := cache.get(digest):  # a read that overlaps this one has parsed it meanwhile
            return document
        parsed = await _run_parser(data, kind)
        pictures = _decode_pictures(parsed)
        parts = tuple(
            DocumentPart(label, _end_lines_with_lf(text), scanned) for label, text, scanned in parsed.get("parts", ())
        )
        document = Document(parsed.get("kind", kind), parts, pictures[0] if pictures else None, parsed.get("note", ""))
        if parts:
            cache.add(digest, document)
    return document


async def render_pages(pdf: bytes, pages: Sequence[int], member: str = "") -> list[ImageData]:
    """Render pages of a PDF as pictures. Pages are numbered from 1."""
    if not pages:
        return []
    async with _slots.acquire(SlotUser(member)):
        return _decode_pictures(await _run_parser(pdf, "draw", *map(str, pages)))


def _end_lines_with_lf(text: str) -> str:
    """Convert line ends. A lone CR is one only in a file with no LF, such as a Mac's CSV: logs redraw with it."""
    if "\r" not in text:  # far quicker than the search for two characters
        return text
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def _decode_pictures(parsed: dict[str, Any]) -> list[ImageData]:
    return [ImageData(media_type, b64decode(data)) for media_type, data in parsed.get("pictures", ())]


async def _run_parser(data: bytes, *job: str) -> dict[str, Any]:
    try:
        parsed: dict[str, Any] = json.loads(await _run_process(data, job))
    except ParserFailed as failure:
        log.warning("the parser failed on a file (%s, %d bytes): %s", job[0], len(data), failure)
        raise
    if "error" in parsed:
        raise Refusal(parsed["error"])
    return parsed


async def _run_process(data: bytes, job: Sequence[str]) -> bytes:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", f"{__package__}.parser", str(MAX_SECONDS), str(MAX_MEMORY_BYTES), *job,
            stdin=pipe, stdout=pipe, stderr=pipe, cwd="/", start_new_session=True,
            env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},  # and none of the bot's secrets
        )  # fmt: skip
    except OSError as error:
        raise ParserFailed(f"Its reader could not start: {error.strerror}.") from None
    output, errors = None, b""
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(MAX_SECONDS):
                output, errors = await process.communicate(data)
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()
    if output is None or process.returncode == -signal.SIGXCPU:
        raise ParserFailed(f"Reading it took more than {MAX_SECONDS} seconds.")
    if process.returncode:
        raise ParserFailed(_explain_crash(process.returncode, errors[-4000:].decode(errors="replace")))
    return output


def _explain_crash(exit_code: int, errors: str) -> str:
    """Name the cause of a parser's crash. An exception's message is left out, since it may quote the file."""
    if "MemoryError" in errors or "memory allocation of" in errors:  # Python's words, and Rust's
        return f"It takes more than {MAX_MEMORY_BYTES // 2**20:,} MiB of memory to read."
    if exit_code == -signal.SIGKILL:
        return "Its reader was killed, as happens when the machine is short of memory. Try again."
    raised = re.findall(r"^[\w.]+(?:Error|Exception)\b", errors, re.MULTILINE)
    return f"Its reader crashed ({raised[-1] if raised else f'exit code {exit_code}'})."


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
