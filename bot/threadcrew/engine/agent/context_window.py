"""The part of a transcript that a model is shown, compacted when it outgrows the model."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from pydantic import Field

from threadcrew.core.agent.tools import RunContext, Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.llm import compaction
from threadcrew.core.llm.compaction import select_outputs_to_hide
from threadcrew.core.llm.models import Prompt
from threadcrew.core.llm.prompt_tags import escape_tags, wrap_in_tag
from threadcrew.core.llm.transcript import Message, estimate_tokens
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import prompt_text
from threadcrew.engine.text.prompt_text import includes_place
from threadcrew.store.sessions import Transcript, TranscriptEntry

from . import attachments

_IMAGES_SHOWN = 10
_SUMMARY_TOKENS = 1500
_MAX_LOADED_WINDOWS = 10  # outputs that have shrunk are still loaded for each run

READ_OUTPUT = "read_output"

log = logging.getLogger(__name__)


class ContextWindow:
    """A session's messages since its last compaction, held in memory while a run works."""

    def __init__(self, crew: Crew, ctx: RunContext) -> None:
        self._crew, self._ctx = crew, ctx
        self._entries = crew.store.transcript.window(ctx.session)
        self._hidden_outputs: list[int] | None = None

    @property
    def messages(self) -> list[Message]:
        return [entry.message for entry in self._entries]

    @property
    def hidden_outputs(self) -> list[int]:
        """The positions of the old outputs that a placeholder may stand for.

        What a fork was given belongs to no run.
        """
        if self._hidden_outputs is None:
            pairs = enumerate(pairwise(self._entries), 1)
            follow_ups = {position for position, (last, entry) in pairs if last.run not in (None, entry.run)}
            self._hidden_outputs = select_outputs_to_hide(self.messages, follow_ups)
        return self._hidden_outputs

    def append(self, messages: Iterable[Message]) -> int:
        """Store the messages, and return the id of the first one's entry."""
        entries = self._crew.store.transcript.append(self._ctx.session.key, self._ctx.run.id, messages)
        self._entries += entries
        self._hidden_outputs = None
        return entries[0].id

    def drop_oldest(self, count: int, summary: str | None = None) -> None:
        """Take the oldest messages out of the window. They stay in the log. A `summary` takes their place."""
        session = self._ctx.session
        summary = session.summary if summary is None else summary
        with self._ctx.transaction_if_running():
            self._crew.store.sessions.update(session, window_start=self._entries[count].id, summary=summary)
        del self._entries[:count]
        self._hidden_outputs = None

    async def fit_messages(self, room: int, *, shrink: bool, takes_images: bool, whole_outputs: bool) -> list[Message]:
        """Return the messages for a prompt of at most `room` tokens, compacting first if need be."""
        messages = self._build_messages(whole_outputs)
        size = estimate_tokens(messages)
        if shrink:
            room = min(room, size) // 2
        turns = 0 if self._ctx.session.depth else sum(message.role == "user" for message in messages)
        held = estimate_tokens(self.messages) if self.hidden_outputs else size
        if size > room or turns > compaction.MAX_TURNS or held > _MAX_LOADED_WINDOWS * room:
            await self._compact(room)
            messages = compaction.shorten_messages(self._build_messages(whole_outputs), room)
        return await self._load_images(messages, _IMAGES_SHOWN if takes_images and not shrink else 0)

    def _build_messages(self, whole_outputs: bool) -> list[Message]:
        messages, run = self._strip_old_excerpts(), self._ctx.run
        for position in () if whole_outputs else self.hidden_outputs:
            messages[position] = _make_placeholder(self._entries[position])
        lead = [wrap_in_tag("earlier", summary)] if (summary := self._ctx.session.summary) else []
        if summary and not any(entry.run == run.id and entry.message.role == "user" for entry in self._entries):
            lead.append(f"Your task is still this:\n{escape_tags(run.task)}")
        if not lead and (not messages or messages[0].role != "user"):
            lead.append(wrap_in_tag("earlier", "The start of this conversation is left out."))
        if (description := self._ctx.session.place_description) and not includes_place(messages, description):
            lead.insert(0, wrap_in_tag("place", description))
        return [Message("user", "\n\n".join(lead)), *messages] if lead else messages

    def _strip_old_excerpts(self) -> list[Message]:
        """Return the messages without the long files of earlier turns, so that later turns in the channel do not pay
        for them.
        """
        if self._ctx.session.depth:
            return self.messages
        return [
            replace(entry.message, text=attachments.strip_excerpts(entry.message.text))
            if entry.message.role == "user"
            and entry.run != self._ctx.run.id
            and attachments.EXCERPT_TAG in entry.message.text
            else entry.message
            for entry in self._entries
        ]

    async def _compact(self, room: int) -> None:
        """Replace the older messages with a summary by the model, or with a cut copy if that call fails."""
        ctx, messages = self._ctx, self.messages
        start = compaction.find_tail_start(messages, room // 3, compaction.KEPT_MESSAGES)
        if not 0 < start < len(messages):
            return
        earlier = f"{ctx.session.summary}\n\n{compaction.format_for_summary(messages[:start], room // 2)}".strip()
        prompt = Prompt(prompt_text.load_template("summarise"), [Message("user", earlier)])
        try:
            summary = extract_visible_text(
                (await self._crew.models.complete(ctx.agent, ctx.model, prompt, ctx.meter)).text
            )
        except RunFailed as error:
            log.warning("run %s: no summary (%s); cutting the transcript instead", ctx.run.id, error)
            summary = ""
        self.drop_oldest(start, summary=compaction.shorten_text(summary or earlier, min(_SUMMARY_TOKENS, room // 4)))

    async def _load_images(self, messages: list[Message], allowance: int) -> list[Message]:
        """Load the newest images. Older ones remain as the names in their messages."""
        for index in reversed([index for index, message in enumerate(messages) if message.images]):
            wanted = messages[index].images[:allowance]
            files = self._crew.store.files
            images = tuple([replace(image, data=data) for image in wanted if (data := await files.read(image.file))])
            messages[index] = replace(messages[index], images=images)
            allowance -= len(images)
        return messages


class ReadOutputArguments(ToolArguments):
    """Show an old tool output again, as it was then."""

    id: int = Field(ge=0, lt=2**63)


def _make_placeholder(entry: TranscriptEntry) -> Message:
    size = len(entry.message.text)
    return replace(
        entry.message, text=f"[Old output, {size} characters. To see it again: {READ_OUTPUT} with id {entry.id}.]"
    )


def make_read_output_tool(transcript: Transcript) -> Tool:
    """Build the tool that brings a hidden output back. It reads the transcript, so it needs no working directory."""

    async def read_output(ctx: ToolContext, args: ReadOutputArguments) -> str:
        entry = transcript.get_entry(ctx.session.key, args.id)
        if entry is None or entry.message.role != "tool":
            raise Refusal(f"This session has no output {args.id}.")
        return entry.message.text

    return define_tool(READ_OUTPUT, ReadOutputArguments, read_output, repeatable=True, overlaps=True)
