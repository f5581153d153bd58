"""Turns the items in an inbox into the one message that the model reads, with files saved and history fetched."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.errors import Refusal
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.records import InboxItem
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy.permissions import may_control
from threadcrew.engine.text import prompt_text
from threadcrew.store.sessions import SessionChanges

from . import attachments
from .channel_context import ChannelContextLoader

MAX_ATTACHMENTS = 10


@dataclass(slots=True)
class InboxContent:
    """The text and images of the next user message, and the changes to store on the session with it."""

    changes: SessionChanges
    parts: list[str] = field(default_factory=list)
    images: list[tuple[Attachment, bytes]] = field(default_factory=list)

    def add(self, files: list[attachments.AttachmentContent]) -> None:
        self.parts += (file.text for file in files)
        self.images += (image for file in files for image in file.images)


async def read_items(crew: Crew, ctx: RunContext, items: list[InboxItem], *, takes_images: bool) -> InboxContent:
    """Build the next user message from these inbox items."""
    loader = ChannelContextLoader(crew, ctx)
    content = InboxContent(loader.changes)
    for item in items:
        context = await loader.load(item)
        content.parts += context.parts
        content.add(await read_files(crew, ctx, context.files, takes_images=takes_images))
        _share_with_children(crew, ctx, context.files)
        if item is items[-1]:
            _add_active_children(crew, ctx, content)
        content.parts.append(item.text)
        content.add(await read_files(crew, ctx, item.attachments, takes_images=takes_images))
    return content


async def read_files(
    crew: Crew, ctx: RunContext, files: Sequence[Attachment], *, takes_images: bool
) -> list[attachments.AttachmentContent]:
    """Read each attachment. One that cannot be read becomes a note that says why."""
    shown = []
    for index, file in enumerate(files):
        try:
            if file.url and index >= MAX_ATTACHMENTS:
                raise Refusal(f"a message can bring {MAX_ATTACHMENTS} files.")
            shown.append(await attachments.read_attachment(crew, ctx, file, takes_images=takes_images))
        except Refusal as why:
            shown.append(attachments.AttachmentContent(wrap_in_tag("file", f"Skipped: {why}", name=file.name)))
    return shown


def _share_with_children(crew: Crew, ctx: RunContext, files: list[Attachment]) -> None:
    """Add files from the channel to the request's own, which a child gets by default."""
    if files and ctx.run.parent is None:
        with ctx.transaction_if_running():
            merged = tuple(dict.fromkeys((*ctx.request.attachments, *files)))
            crew.store.requests.update(ctx.request, attachments=merged)


def _add_active_children(crew: Crew, ctx: RunContext, content: InboxContent) -> None:
    """List the session's live children for the model, as far as the requester controls them."""
    member, place = ctx.request.member, ctx.request.place
    children = crew.store.runs.live_children_of_session(ctx.session.key, ctx.run.channel)
    if own := [run for run in children if may_control(member, place, run)]:
        content.parts.append(prompt_text.format_active_children(own[-20:]))
