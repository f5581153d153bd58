"""Reads a file of any ordinary kind. All but UTF-8 text goes to a process of its own, which can be given up on."""

import asyncio
import json
import os
import re
import signal
import sys
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from threadcrew.core.agent.tools import ImageData
from threadcrew.core.errors import Refusal
from threadcrew.core.files.slots import Slots
from threadcrew.core.files.workdir import SlotUser

from .document import Document, Part

MAX_SECONDS = 30
MAX_MEMORY_BYTES = 2**30
AT_ONCE = 2

_slots = Slots(AT_ONCE)
_SIGNATURES = {
    "pdf": re.compile(rb"(?:\xef\xbb\xbf)?\s{0,100}%PDF-\d"),
    "office": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "image": re.compile(
        rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*|.{4}ftyp(?:avif|hei[cx]|mif1)",
        re.DOTALL,
    ),
}


def kind_of(name: str, data: bytes) -> str:
    """`pdf`, `office`, `image` or else `text`, by the first bytes: names and declared types are often wrong."""
    if name.lower().endswith(".pdf") and b"%PDF-" in data[:1024]:
        return "pdf"  # the format allows anything before its signature
    return next((kind for kind, signature in _SIGNATURES.items() if signature.match(data)), "text")


async def read(name: str, data: bytes, member: str = "") -> Document:
    """Raises a `Refusal` that says why the file cannot be read. Members take turns at the parsers."""
    kind = kind_of(name, data)
    if kind == "text" and b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return Document(kind, (Part("", data.decode("utf-8-sig").replace("\r\n", "\n")),))
    parsed = await _parse(data, member, kind)
    pictures = _pictures(parsed)
    parts = tuple(Part(*part) for part in parsed.get("parts", ()))
    return Document(parsed.get("kind", kind), parts, pictures[0] if pictures else None, parsed.get("note", ""))


async def draw(pdf: bytes, pages: Sequence[int], member: str = "") -> list[ImageData]:
    """Pages are numbered from 1."""
    return _pictures(await _parse(pdf, member, "draw", *map(str, pages))) if pages else []


def _pictures(parsed: dict[str, Any]) -> list[ImageData]:
    return [ImageData(media_type, b64decode(data)) for media_type, data in parsed.get("pictures", ())]


async def _parse(data: bytes, member: str, *job: str) -> dict[str, Any]:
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
