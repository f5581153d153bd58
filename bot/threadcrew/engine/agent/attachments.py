"""Saves a file that came with a message, and says what the model is shown of it."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from threadcrew.config.settings import Agent
from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Attachment
from threadcrew.core.posts import File
from threadcrew.core.text import clip, counted
from threadcrew.core.tools import RunContext
from threadcrew.core.workdir import MAX_FILE_BYTES, Exists, Workdir
from threadcrew.core.wrapping import wrap
from threadcrew.documents import reader
from threadcrew.documents.document import SCANS_SHOWN, Document

from ..crew import Crew
from ..patches import received
from ..text import excerpts
from . import voice

MAX_IMAGE_BYTES = 32 * 2**20  # a phone's photo may be too large to save, and can still be shown


@dataclass(slots=True)
class Shown:
    text: str
    images: list[tuple[Attachment, bytes]] = field(default_factory=list)


async def read(crew: Crew, caller: RunContext, attachment: Attachment, *, takes_images: bool) -> Shown:
    """Raises a `Refusal` if the file cannot be had."""
    limit = MAX_IMAGE_BYTES if takes_images and attachment.media_type.startswith("image/") else MAX_FILE_BYTES
    if attachment.size > limit:
        raise Refusal(f"it is over {limit // 2**20} MiB.")
    data = await crew.surface.download(attachment) if attachment.url else await crew.store.files.read(attachment.file)
    if data is None:
        raise Refusal("it has been erased.")
    try:
        path = await save(caller.workdir, _path_for(caller.agent, attachment), data)
        saved = f"Saved as {path} in your working directory."
    except Refusal as why:
        saved = f"Not saved: {why}"
    if attachment.name.lower().endswith(received.SUFFIXES):
        saved = f"{saved} {await received.note(crew, caller, data)}".rstrip()
    if not attachment.url:  # another agent's file is read when it is needed
        return Shown(wrap("file", saved, name=attachment.name))
    if (kind := reader.kind_of(attachment.name, data)) == "image" and not takes_images:
        return Shown(wrap("file", f"{saved} The image was skipped: your model cannot take it.", name=attachment.name))
    if kind == "text" and voice.is_audio(attachment):
        return Shown(await voice.heard(crew, caller, File(attachment.name, data), saved))
    try:
        return await _shown(attachment, data, saved, caller, takes_images)
    except Refusal as why:
        return Shown(wrap("file", f"{saved} Its content was skipped. {why}", name=attachment.name))


async def _shown(attachment: Attachment, data: bytes, saved: str, caller: RunContext, takes_images: bool) -> Shown:
    member, room = caller.request.member.id, caller.max_text_bytes
    document = await reader.read(attachment.name, data, member)
    about = f"{saved} {document.note}".strip()
    if document.picture:
        pictures, text = [document.picture], wrap("file", about, name=attachment.name)
    else:
        pictures = await reader.draw(data, list(document.scans().values())[: SCANS_SHOWN * takes_images], member)
        about += _about_scans(document, len(pictures))
        text = excerpts.of_file(attachment.name, about, document.text, with_end=document.kind == "text", room=room)
    return Shown(text, [(replace(attachment, media_type=picture.media_type), picture.data) for picture in pictures])


def _about_scans(document: Document, drawn: int) -> str:
    if not (lines := list(document.scans())):
        return ""
    about = f" It has {counted(len(lines), 'scanned page')}"
    if not drawn:
        return f"{about}, which your model cannot see."
    if drawn == len(lines):
        return f"{about}, shown as pictures."
    return f"{about}. The first {drawn} are shown as pictures; read with offset {lines[drawn]} shows more."


def _path_for(agent: Agent, attachment: Attachment) -> PurePosixPath:
    """Choose where to save it. A harness finds settings by name, in subfolders too, so it gets a prefixed copy."""
    path = PurePosixPath(attachment.name)
    if attachment.url or agent.acp:
        path = PurePosixPath(path.name.strip(". ") or "attachment")
        path = PurePosixPath(clip(path.stem, 70) + path.suffix[:10])
    return PurePosixPath("attachments", f"copy-of-{path}") if agent.acp else path


async def save(workdir: Workdir, path: PurePosixPath, data: bytes) -> str:
    """Under this name, or a numbered one: a file that is already there is never replaced."""
    # Discord calls every pasted picture image.png, so counting alone would run out.
    for mark in ("", *(f"-{number}" for number in range(2, 10)), f"-{hashlib.sha256(data).hexdigest()[:8]}"):
        name = str(path.with_stem(path.stem + mark))
        with suppress(Exists):
            await workdir.write(name, data, replace=False)
            return name
        with suppress(Refusal):
            if await workdir.read(name) == data:
                return name
    raise Refusal("too many files have this name.")
