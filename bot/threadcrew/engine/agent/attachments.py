"""Saves the files that come with a message, and turns them into the text and images that the model is shown."""

import asyncio
import hashlib
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from threadcrew.config.settings import Agent
from threadcrew.core.agent.tools import ImageData, RunContext
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.chat.posts import File, Post, Quote
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.files.workdir import MAX_FILE_BYTES, FileExists, Workdir
from threadcrew.core.formatting import inline_code, pluralize, truncate
from threadcrew.core.i18n import N_, _, localize
from threadcrew.core.llm.parts import Part, Reach
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.policy.shares import divide
from threadcrew.core.sources import Sources
from threadcrew.documents import excerpt, reader
from threadcrew.documents.reader import MAX_SCANS_SHOWN, Document, DocumentPart
from threadcrew.engine.crew import Crew
from threadcrew.engine.patches import received

from . import workdir_files

MAX_IMAGE_BYTES = 32 * 2**20  # a phone's photo may be too large to save, and can still be shown


_AUDIO_SUFFIXES = (".ogg", ".oga", ".opus", ".mp3", ".m4a", ".wav", ".flac")
_NOT_SET_UP = N_("The operator has not set up transcription (`tools.media.audio`).")

PERMANENT_TEXT_BYTES = 8000  # a text up to this stays in the conversation
REQUEST_BYTES = 32_000  # of all of a request's files, for an agent that can read the rest
WHOLE_BYTES = 100_000  # of each file, for an agent that cannot
_FRAME_BYTES = 500  # for a file's name, path and notes


@dataclass(slots=True)
class AttachmentContent:
    """What a model is shown of one file."""

    text: str
    images: list[tuple[Attachment, bytes]] = field(default_factory=list)
    excerpt: str = ""  # of a long text. Only its own turn is shown it

    def to_parts(self, file: Attachment, reach: Reach) -> list[Part]:
        excerpt = [Part(self.excerpt, file.sources, reach="turn")] if self.excerpt else []
        return [Part(self.text, file.sources, reach=reach), *excerpt]

    def to_images(self, reach: Reach) -> list[ImageData]:
        return [ImageData(file.media_type, data, file.sources, reach == "channel") for file, data in self.images]


def has_read_tool(crew: Crew, ctx: RunContext) -> bool:
    return "read" in ctx.permit.filter_tools(ctx.agent, ctx.session, crew.tools)


def choose_room(crew: Crew, ctx: RunContext, used: int, later: Sequence[Attachment]) -> int:
    """Return the bytes that a file may take, after those that took `used` and before the `later` ones."""
    if not has_read_tool(crew, ctx):
        return min(WHOLE_BYTES, ctx.max_text_bytes)

    def estimate(file: Attachment) -> int:
        has_text = file.url and not (file.is_nearby or file.media_type.startswith("image/"))
        return _FRAME_BYTES + (file.size if has_text else 0)

    left = max(min(REQUEST_BYTES, ctx.max_text_bytes) - used, 0)
    return divide(left, dict(enumerate((left, *map(estimate, later)))))[0]


async def read_attachment(
    crew: Crew, ctx: RunContext, attachment: Attachment, reach: Reach, room: int
) -> AttachmentContent:
    """Download and save a file, and return what the model is shown of it, in `room` bytes.

    Raises a `Refusal` if it cannot be had.
    """
    takes_images, position = ctx.takes_images, crew.store.sources.position
    limit = MAX_IMAGE_BYTES if takes_images and attachment.media_type.startswith("image/") else MAX_FILE_BYTES
    if attachment.size > limit:
        raise Refusal(f"it is over {limit // 2**20} MiB.")
    data = await crew.surface.download(attachment) if attachment.url else await crew.store.files.read(attachment.file)
    if data is None:
        raise Refusal("it has been erased.")
    try:
        path = await save_attachment(
            ctx.workdir,
            ctx.workdir.get_attachments_folder() / _choose_path(ctx.agent, attachment),
            data,
            workdir_files.list_others_paths(crew, ctx),
        )
        shared = attachment if reach == "channel" and not ctx.session.depth else None
        workdir_files.record_file(crew, ctx, path, attachment.sources, position, shared)
        saved = f"Saved as {path} in your working directory."
        # `read` takes no audio, so that is transcribed wherever it stood.
        is_named_only = attachment.is_nearby and has_read_tool(crew, ctx) and not _is_audio(attachment)
    except Refusal as why:
        saved, is_named_only = f"Not saved: {why}", False
    if attachment.name.lower().endswith(received.SUFFIXES):
        await received.record_patch(crew, ctx, data)
    if not attachment.url:  # another agent's file is read when it is needed
        return AttachmentContent(wrap_in_tag("file", saved, name=attachment.name))
    if is_named_only:
        about = f"{saved} It was posted earlier; read it only if the request needs it."
        return AttachmentContent(wrap_in_tag("file", about, name=attachment.name))
    if (kind := reader.detect_kind(attachment.name, data)) == "image" and not takes_images:
        return AttachmentContent(
            wrap_in_tag("file", f"{saved} The image was skipped: your model cannot take it.", name=attachment.name)
        )
    if kind == "text" and _is_audio(attachment):
        return await _transcribe_audio(crew, ctx, File(attachment.name, data), attachment.sources, saved, room)
    try:
        return await _read_document(crew, ctx, attachment, data, saved, room)
    except Refusal as why:
        return AttachmentContent(wrap_in_tag("file", f"{saved} Its content was skipped. {why}", name=attachment.name))


async def _read_document(
    crew: Crew, ctx: RunContext, attachment: Attachment, data: bytes, saved: str, room: int
) -> AttachmentContent:
    member, takes_images = ctx.request.member.id, ctx.takes_images
    document = await reader.read_document(attachment.name, data, member)
    about = f"{saved} {document.note}".strip()
    if document.picture:
        pictures, content = [document.picture], AttachmentContent(wrap_in_tag("file", about, name=attachment.name))
    else:
        pictures = await reader.render_pages(
            data, list(document.scanned_pages().values())[: MAX_SCANS_SHOWN * takes_images], member
        )
        about += _describe_scans(document, len(pictures))
        content = _format_file_text(attachment.name, about, document, room, can_read=has_read_tool(crew, ctx))
    content.images = [(replace(attachment, media_type=picture.media_type), picture.data) for picture in pictures]
    return content


def _describe_scans(document: Document, drawn: int) -> str:
    if not (lines := list(document.scanned_pages())):
        return ""
    about = f" It has {pluralize(len(lines), 'scanned page')}"
    if not drawn:
        return f"{about}, which your model cannot see."
    if drawn == len(lines):
        return f"{about}, shown as pictures."
    return f"{about}. The first {drawn} are shown as pictures; read with offset {lines[drawn]} shows more."


def _choose_path(agent: Agent, attachment: Attachment) -> PurePosixPath:
    """Choose a file's path. An external agent finds settings by name, in any subfolder, so its copy has a prefix."""
    path = PurePosixPath(attachment.name)
    if path.is_absolute():  # as another agent's tools name it, which means nothing here
        path = path.relative_to("/work" if path.is_relative_to("/work") else path.parent)
    if attachment.url or agent.acp:
        path = PurePosixPath(path.name.strip(". ") or "attachment")
        path = PurePosixPath(truncate(path.stem, 70) + path.suffix[:10])
    return PurePosixPath("attachments", f"copy-of-{path}") if agent.acp else path


async def save_attachment(workdir: Workdir, path: PurePosixPath, data: bytes, taken: Container[str] = ()) -> str:
    """Save the file under this name, or a numbered one, and return that.

    An existing file is never replaced, and no name in `taken` is used.
    """
    # Discord calls every pasted picture image.png, so counting alone would run out.
    for mark in ("", *(f"-{number}" for number in range(2, 10)), None):
        if mark is None:
            mark = f"-{(await asyncio.to_thread(hashlib.sha256, data)).hexdigest()[:8]}"
        if (name := str(path.with_stem(path.stem + mark))) in taken:
            continue
        with suppress(FileExists):
            await workdir.write(name, data, replace=False)
            return name
        with suppress(Refusal):
            if await workdir.read(name) == data:
                return name
    raise Refusal("too many files have this name.")


def _is_audio(attachment: Attachment) -> bool:
    return attachment.media_type.startswith("audio/") or attachment.name.lower().endswith(_AUDIO_SUFFIXES)


async def _transcribe_audio(
    crew: Crew, ctx: RunContext, recording: File, sources: Sources, saved: str, room: int
) -> AttachmentContent:
    """Return a voice message's words for the model, or tell the member why it was not transcribed."""
    audio, why = crew.settings.tools.media.audio, _NOT_SET_UP
    if audio.transcribers:
        position = crew.store.sources.position
        try:
            words = await crew.models.transcribe(ctx.agent, audio, recording, ctx.meter)
        except RunFailed as failure:
            why = localize(failure)
        else:
            about = f"{saved} What its sender says in it, transcribed:"
            whole = wrap_in_tag("file", f"{about}\n{words or '(no words)'}", name=recording.name)
            if len(whole.encode(errors="replace")) <= min(room, PERMANENT_TEXT_BYTES):
                return AttachmentContent(whole)
            target = ctx.workdir.get_attachments_folder() / _choose_path(ctx.agent, Attachment(name="transcript.txt"))
            taken = workdir_files.list_others_paths(crew, ctx)
            path = await save_attachment(ctx.workdir, target, words.encode(errors="replace"), taken)
            workdir_files.record_file(crew, ctx, path, sources, position)
            about, document = (
                f"{saved} Its transcript is saved as {path}.",
                Document("text", (DocumentPart("", words),)),
            )
            return _format_file_text(recording.name, about, document, room, can_read=has_read_tool(crew, ctx))
    with ctx.transaction_if_running() as run:
        if not run.parent:  # else the run that passed the file on has said so
            notice = Post(
                _("🎙️ {name} was not transcribed. {why}", name=inline_code(recording.name), why=why),
                reply_to=ctx.request.message,
            )
            crew.outbox.post(
                ctx.request.place,
                notice,
                sources=(run.task_source,),
                quotes=[Quote(sources)],
                session=run.session,
            )
    return AttachmentContent(
        wrap_in_tag("file", f"{saved} It is audio, which was skipped. The member has been told.", name=recording.name)
    )


def _format_file_text(name: str, about: str, document: Document, room: int, *, can_read: bool) -> AttachmentContent:
    """Format a file's text for a message, in `room` bytes. A long one goes in an excerpt, which only its turn sees."""
    text = document.text
    lines = f" The whole is there: {excerpt.count_lines(text):,} lines."
    room = max(room - len((wrap_in_tag("file", about + lines, name=name) + wrap_in_tag("excerpt", "")).encode()), 0)
    size = len(text[: room + 1].encode())
    if size <= min(PERMANENT_TEXT_BYTES, room):
        about += f" Its content:\n{text}" if text else " It has no text."
        return AttachmentContent(wrap_in_tag("file", about, name=name))
    if size > room:
        by_rows = can_read and excerpt.is_table(name, document)
        text = excerpt.cut_to_first_rows(document, room) if by_rows else excerpt.cut_to_ends(text, room)
    return AttachmentContent(wrap_in_tag("file", about + lines, name=name), excerpt=wrap_in_tag("excerpt", text))
