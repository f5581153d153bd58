"""Turns the items in an inbox into the one message that the model reads, with files saved and history fetched."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from threadcrew.core.agent.tools import ImageData, RunContext
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.errors import Refusal
from threadcrew.core.llm.parts import Part, Reach
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.llm.transcript import Image
from threadcrew.core.records import InboxItem
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import disk_space
from threadcrew.engine.policy.permissions import may_control
from threadcrew.engine.provenance import trace_files
from threadcrew.engine.text import prompt_text
from threadcrew.store.sessions import SessionChanges
from threadcrew.store.stored_files import StagedContent

from . import attachments
from .channel_context import ChannelContextLoader

MAX_ATTACHMENTS = 10
_MAX_NAMED_FILES = 50  # a directory's kept files can be thousands
_MAX_NOTES, _MAX_NOTES_OF_ONE = 12, 6


@dataclass(slots=True)
class MessageContent:
    """The text and images of a message that is not stored yet."""

    parts: list[Part] = field(default_factory=list)
    images: list[ImageData] = field(default_factory=list)
    file_bytes: int = 0  # of the text that its files have taken

    async def add_files(
        self, crew: Crew, ctx: RunContext, files: Sequence[Attachment], reach: Reach, later: Sequence[Attachment] = ()
    ) -> None:
        """Read each attachment, leaving room for the `later` ones. One that cannot be read becomes a note on why."""
        for index, file in enumerate(trace_files(files, ctx.run.sources)):
            if index >= _MAX_NAMED_FILES and not file.url:
                with suppress(Refusal):
                    await attachments.read_attachment(crew, ctx, file, reach, 0)
                continue
            try:
                if file.url and index >= MAX_ATTACHMENTS:
                    raise Refusal(f"a message can bring {MAX_ATTACHMENTS} files.")
                room = attachments.choose_room(crew, ctx, self.file_bytes, [*files[index + 1 :], *later])
                content = await attachments.read_attachment(crew, ctx, file, reach, room)
                if content.images:
                    pending = [*(image.data for image in self.images), *(data for _, data in content.images)]
                    await disk_space.require_room(crew, ctx.run.member, pending)
            except Refusal as why:
                content = attachments.AttachmentContent(wrap_in_tag("file", f"Skipped: {why}", name=file.name))
            self.file_bytes += len(f"{content.text}{content.excerpt}".encode(errors="replace"))
            self.parts += content.to_parts(file, reach)
            self.images += content.to_images(reach)


async def read_items(crew: Crew, ctx: RunContext, items: list[InboxItem]) -> tuple[MessageContent, SessionChanges]:
    """Build the next user message from these inbox items, and the changes to store on the session with it."""
    loader, content = ChannelContextLoader(crew, ctx), MessageContent()
    if ctx.session.place.guild and not ctx.session.depth:
        items = _drop_old_notes(items)
    for index, item in enumerate(items):
        later = [file for other in items[index + 1 :] for file in other.attachments]
        context = await loader.load(item)
        content.parts += context.parts
        await content.add_files(crew, ctx, context.files, "channel", [*context.linked_files, *item.attachments, *later])
        await content.add_files(crew, ctx, context.linked_files, "asker", [*item.attachments, *later])
        _share_with_children(crew, ctx, [*context.files, *context.linked_files])
        if item is items[-1]:
            _add_active_children(crew, ctx, content)
        content.parts += (
            replace(part, reach="place") if context.is_opening and part.is_shared else part for part in item.parts
        )
        reach: Reach = "channel" if any(part.is_shared for part in item.parts) else "asker"
        await content.add_files(crew, ctx, await _filter_visible(ctx, item), reach, later)
    return content, loader.changes


def _drop_old_notes(items: list[InboxItem]) -> list[InboxItem]:
    """Keep only the newest results that wait for a shared channel's agent, and few of them for any one member."""
    kept, notes = [], Counter[str]()
    for item in reversed(items):
        if item.run is None:
            member = next((source.member for part in item.parts for source in part.sources), "")
            if notes.total() >= _MAX_NOTES or notes[member] >= _MAX_NOTES_OF_ONE:
                continue
            notes[member] += 1
        kept.append(item)
    return kept[::-1]


def store_images(
    crew: Crew, ctx: RunContext, images: Iterable[ImageData], contents: Iterable[StagedContent], position: int
) -> list[Part]:
    """Store the images, less those erased since the index was at `position`, and return a part for each."""
    erasures, parts = crew.store.sources.since(position), []
    for image, content in zip(images, contents, strict=True):
        if not any(selection.matches_any(image.sources) for selection in erasures):
            stored = Image(image.media_type, crew.store.files.add("image", content, ctx.session.key))
            parts.append(Part("", image.sources, reach="channel" if image.is_shared else "asker", images=(stored,)))
    return parts


async def _filter_visible(ctx: RunContext, item: InboxItem) -> list[Attachment]:
    """Return the item's files, less any that the run may not be shown: a note can wait for another asker."""
    if not item.attachments:
        return []
    viewer = await ctx.fetch_viewer(source for file in item.attachments for source in file.sources)
    may_see = viewer.may_see_in_own_run if item.run else viewer.may_see_all
    return [file for file in item.attachments if may_see(file.sources)]


def _share_with_children(crew: Crew, ctx: RunContext, files: list[Attachment]) -> None:
    """Add files from the channel to the request's own, which a child gets by default."""
    if files and ctx.run.parent is None:
        with ctx.transaction_if_running():
            merged = tuple(dict.fromkeys((*crew.store.requests[ctx.request.id].attachments, *files)))
            crew.store.requests.update(ctx.request, attachments=merged)


def _add_active_children(crew: Crew, ctx: RunContext, content: MessageContent) -> None:
    """List the session's live children for the model, as far as the requester controls them."""
    member, place = ctx.request.member, ctx.request.place
    children = crew.store.runs.live_children_of_session(ctx.session.key, ctx.run.channel)
    if own := [run for run in children if may_control(member, place, run)]:
        content.parts += prompt_text.format_active_children(own[-20:])
