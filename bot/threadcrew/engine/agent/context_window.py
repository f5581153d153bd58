"""The part of a transcript that a model is shown, compacted when it outgrows the model."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Unpack

from pydantic import Field

from threadcrew.core.agent.tools import RunContext, Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.llm import compaction
from threadcrew.core.llm.compaction import select_outputs_to_hide
from threadcrew.core.llm.models import Meter, Prompt
from threadcrew.core.llm.prompt_tags import escape_tags, wrap_in_tag
from threadcrew.core.llm.transcript import Message, estimate_text_tokens, estimate_tokens
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.policy import channel_window, views
from threadcrew.core.records import TranscriptEntry
from threadcrew.core.sources import Source, reduce_to_reads
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import prompt_text
from threadcrew.store.sessions import SessionChanges
from threadcrew.store.transcripts import Transcript

from . import workdir_files

_IMAGES_SHOWN = 10
_SUMMARY_TOKENS = 1500
_STEADY_TOKENS = 1000  # the room for earlier turns changes by steps of this, so that it seldom does
_MAX_LOADED_WINDOWS = 10  # outputs that have shrunk are still loaded for each run

READ_OUTPUT = "read_output"

log = logging.getLogger(__name__)


class ContextWindow:
    """What one run may be shown of its session since the last compaction, held in memory while it works."""

    def __init__(self, crew: Crew, ctx: RunContext) -> None:
        self._crew, self._ctx = crew, ctx
        self._revision: int | None = None  # of the index of sources, when the entries were loaded
        self._session = ctx.session
        self._entries: list[TranscriptEntry] = []
        self._sources: set[Source] = set()  # of the entries and the summary
        self._compacted_place: list[TranscriptEntry] = []
        self._viewer: views.Viewer | None = None
        self._shown: list[views.Shown] = []
        self._hidden_outputs: list[int] | None = None
        # An external agent keeps a conversation of its own, which cannot be trimmed from here.
        self._is_shared = bool(ctx.session.place.guild) and not (ctx.session.depth or ctx.agent.acp)
        self._past_tokens = channel_window.PAST_TOKENS
        self._chat_tokens = 0  # of the past, what came with the run's own request
        self._done_runs: dict[str | None, bool] = {}

    @property
    def is_current(self) -> bool:
        """Whether nothing has been erased since it was loaded."""
        return self._revision == self._crew.store.sources.revision

    def load(self) -> set[Source]:
        """Load the entries, unless they are current, and return the sources that a viewer has to be asked about."""
        if not self.is_current:
            store = self._crew.store
            self._revision, self._session = (
                store.sources.revision,
                store.sessions.get(self._session.key) or self._session,
            )
            self._entries = store.transcript.window(self._session, self._ctx.run.member)
            self._compacted_place = list(filter(None, [store.transcript.find_compacted_place(self._session)]))
            self._collect_sources()
        return self._sources

    def _collect_sources(self) -> None:
        entries = (*self._compacted_place, *self._entries)
        self._sources = set(self._session.summary_reads).union(*[entry.sources for entry in entries])

    def show_to(self, viewer: views.Viewer) -> None:
        entries = self._select_carried(self._entries)
        self._chat_tokens = channel_window.measure_chat(entry for entry in entries if entry.run == self._ctx.run.id)
        self._viewer, self._shown, self._hidden_outputs = viewer, views.render(entries, viewer), None

    def carry_less(self) -> bool:
        """Carry less of a shared channel's past from now on. Return False if there is no less to carry."""
        if not (self._is_shared and self._past_tokens):
            return False
        self._past_tokens = self._past_tokens // 4 if self._past_tokens > _STEADY_TOKENS else 0
        return True

    def _select_carried(self, entries: list[TranscriptEntry]) -> list[TranscriptEntry]:
        """In a shared channel, leave out refused requests, others' files and the excess of chat."""
        if not self._is_shared:
            return entries
        run, carried = self._ctx.run, []
        paths = workdir_files.map_paths(self._crew, self._ctx) if any(each.file for each in self._sources) else {}
        answered = {run.id, *(entry.run for entry in entries if entry.message.role == "assistant")}
        for entry in entries:
            if entry.message.role != "user":
                carried.append(entry)
            elif asked := entry if entry.run in answered else self._drop_if_refused(entry):
                named = channel_window.name_others_files(asked, run.member, run.id, paths, self._past_tokens // 3)
                carried.append(channel_window.trim_chat(named, self._past_tokens // 3))
        return carried

    def _drop_if_refused(self, entry: TranscriptEntry) -> TranscriptEntry | None:
        turn = self._crew.store.runs.get(entry.run)
        if turn and turn.status is Status.LIMIT_REACHED and not turn.progress.steps:
            return channel_window.drop_request(entry, {source.id for source in turn.sources})
        return entry

    def list_shown_sources(self) -> list[Source]:
        summary_reads = self._session.summary_reads if self._summary else ()
        return [*summary_reads, *[source for each in self._shown for source in each.sources]]

    def list_prompt_sources(self) -> list[Source]:
        """List the sources of what is shown, and of the place's description, which outlasts a compaction."""
        return [*self.list_shown_sources(), *(source for entry in self._compacted_place for source in entry.sources)]

    def has_lost_summary(self) -> bool:
        """Whether the summary that is shown has been erased. Its sources name no message to tell that by."""
        return bool(self._summary) and not self._crew.store.sessions[self._session.key].summary

    @property
    def _summary(self) -> str:
        is_shown = self._viewer and self._viewer.may_see_all(self._session.summary_reads)
        return self._session.summary if is_shown else ""

    @property
    def messages(self) -> list[Message]:
        return [each.message for each in self._shown]

    @property
    def hidden_outputs(self) -> list[int]:
        """The positions of the old outputs that a placeholder may stand for.

        What a fork was given belongs to no run. A run that was cut short has yet to use its last outputs.
        """
        if self._hidden_outputs is None:
            self._hidden_outputs = select_outputs_to_hide(self.messages, self._begins_follow_up)
        return self._hidden_outputs

    def _begins_follow_up(self, position: int) -> bool:
        if not 0 < position < len(self._shown):
            return False
        last = self._shown[position - 1].entry.run
        return last not in (None, self._shown[position].entry.run) and self._is_done(last)

    def list_hidden_outputs(self) -> list[tuple[int, str]]:
        """Return the id and text of each of the run's own outputs that a placeholder stands for."""
        hidden = (self._shown[position] for position in self.hidden_outputs)
        return [(each.entry.id, each.message.text) for each in hidden if each.entry.run == self._ctx.run.id]

    def _is_done(self, run_id: str | None) -> bool:
        if run_id not in self._done_runs:
            run = self._crew.store.runs.get(run_id)
            self._done_runs[run_id] = run is None or run.status is Status.DONE
        return self._done_runs[run_id]

    def append(self, entries: Iterable[TranscriptEntry]) -> int:
        """Store the run's own new entries, and return the id of the first. The next prompt asks the audience rule."""
        stored = self._crew.store.transcript.append(entries)
        self._entries += stored
        self._sources.update(*[entry.sources for entry in stored])
        self._shown += views.render(stored, views.OPERATOR)
        self._hidden_outputs = None
        return stored[0].id

    def digest(self, count: int) -> str:
        """Return a digest of the first `count` messages, and of where anything has been left out."""
        marks = [each.entry.id for each in self._shown if each.message is views.LEFT_OUT_MESSAGE]
        texts = [message.text for message in self.messages[:count]]
        return hashlib.sha256(ascii((marks, texts)).encode()).hexdigest()

    def drop_oldest(self, count: int, **summary: Unpack[SessionChanges]) -> None:
        """Take the oldest messages out of the window. They stay in the log. A summary may take their place."""
        store, start = self._crew.store, self._shown[count].entry.id
        with self._ctx.transaction_if_running():
            summary["window_start"] = start
            store.sessions.update(self._ctx.session, **summary)
        self._session = store.sessions[self._session.key]
        self._entries = [entry for entry in self._entries if entry.id >= start]
        self._compacted_place = list(filter(None, [store.transcript.find_compacted_place(self._session)]))
        self._collect_sources()
        del self._shown[:count]
        self._hidden_outputs = None

    async def fit_messages(
        self, room: int, *, shrink: bool, takes_images: bool, whole_outputs: bool, summary_meter: Meter | None
    ) -> list[Message]:
        """Return the messages for a prompt of at most `room` tokens, compacting first if need be.

        Without a `summary_meter` they are only cut.
        """
        messages = self._build_messages(whole_outputs)
        size = estimate_tokens(messages)
        if shrink:
            room = min(room, size) // 2
        turns = 0 if self._session.depth else [each.message.role for each in self._shown].count("user")
        held = estimate_tokens(self.messages) if self.hidden_outputs or self._is_shared else size
        if size > room or turns > compaction.MAX_TURNS or held > _MAX_LOADED_WINDOWS * room:
            if summary_meter:
                await self._compact(room, summary_meter)
            messages = compaction.shorten_messages(self._build_messages(whole_outputs), room)
        return await self._load_images(messages, _IMAGES_SHOWN if takes_images and not shrink else 0)

    def _build_messages(self, whole_outputs: bool) -> list[Message]:
        assert self._viewer
        messages, run = self.messages, self._ctx.run
        for position in () if whole_outputs else self.hidden_outputs:
            messages[position] = _make_placeholder(self._shown[position])
        place = [message.text for message in views.render_messages(self._compacted_place, self._viewer)]
        summary, count = self._summary, len(messages)
        if self._is_shared:
            summary = compaction.shorten_text(summary, self._past_tokens // 4) if self._past_tokens else ""
            used = self._chat_tokens + estimate_text_tokens("".join([summary, *place]))
            room = self._past_tokens - used
            room -= room % _STEADY_TOKENS if room > _STEADY_TOKENS else 0
            entries = (each.entry for each in self._shown)
            messages = channel_window.trim_turns(list(zip(entries, messages, strict=True)), run.id, max(room, 0))
        lead = [wrap_in_tag("earlier", summary)] if summary else []
        if next((entry.message.role for entry in self._entries if entry.run == run.id), "") != "user":
            lead.append(f"Your task is still this:\n{escape_tags(self._crew.store.runs[run.id].task)}")
        if not lead and (len(messages) < count or not messages or messages[0].role != "user"):
            lead.append(wrap_in_tag("earlier", "The start of this conversation is left out."))
        lead[:0] = place
        return [Message("user", "\n\n".join(lead)), *messages] if lead else messages

    async def _compact(self, room: int, meter: Meter) -> None:
        """Replace the older messages with a summary by the model, or with a cut copy if that call fails."""
        ctx, messages = self._ctx, self.messages
        start = compaction.find_tail_start(messages, room // 3, compaction.KEPT_MESSAGES)
        if not 0 < start < len(messages):
            return
        covered, position = self._select_for_summary(start), self._crew.store.sources.position
        sources = [source for each in covered for source in each.sources]
        sources += self._session.summary_reads if self._summary else ()
        is_own = not self._is_shared or any(each.entry.run == ctx.run.id for each in covered)
        most = room if is_own else min(room, self._past_tokens)  # whoever happens to ask pays for it
        written = compaction.format_for_summary([each.message for each in covered], most // 2)
        earlier = f"{self._summary}\n\n{written}".strip()
        prompt = Prompt(prompt_text.load_template("summarise"), [Message("user", earlier)])
        try:
            summary = extract_visible_text((await self._crew.models.complete(ctx.agent, ctx.model, prompt, meter)).text)
        except RunFailed as error:
            log.warning("run %s: no summary (%s); cutting the transcript instead", ctx.run.id, error)
            summary = ""
        summary = compaction.shorten_text(summary or earlier, min(_SUMMARY_TOKENS, room // 4))
        if self.has_lost_summary() or any(
            each.matches_any(sources) for each in self._crew.store.sources.since(position)
        ):
            summary = ""  # something that it covers was erased meanwhile
        self.drop_oldest(start, summary=summary, summary_reads=reduce_to_reads(sources, ctx.run.member))

    def _select_for_summary(self, count: int) -> list[views.Shown]:
        """Return what a summary of the oldest messages is made from.

        In a server's channel that is what the channel shows, so that all can share it. Only a turn that has outgrown
        the window by itself adds its own steps, and the summary is then its asker's alone.
        """
        assert self._viewer
        if self._session.depth or not self._session.place.guild:
            return self._shown[:count]
        end, run = self._shown[count].entry.id, self._ctx.run.id
        older = self._select_carried([entry for entry in self._entries if entry.id < end])
        has_steps = any(entry.run == run and entry.message.calls for entry in older)
        shared = (entry if has_steps and entry.run == run else views.keep_shared(entry) for entry in older)
        shown = views.render(filter(None, shared), self._viewer)
        return shown if has_steps else [each._replace(sources=_drop_turns(each.sources)) for each in shown]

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


def _drop_turns(sources: Iterable[Source]) -> list[Source]:
    return [source for source in sources if source.kind != "turn"]


def _make_placeholder(shown: views.Shown) -> Message:
    size = len(shown.message.text)
    return replace(
        shown.message, text=f"[Old output, {size} characters. To see it again: {READ_OUTPUT} with id {shown.entry.id}.]"
    )


def make_read_output_tool(transcript: Transcript) -> Tool:
    """Build the tool that brings a hidden output back. It reads the transcript, so it needs no working directory."""

    async def read_output(ctx: ToolContext, args: ReadOutputArguments) -> str:
        entry = transcript.get_entry(ctx.session.key, args.id)
        call = transcript.find_call(entry) if entry and entry.message.role == "tool" else None
        if entry and call:
            shown = views.render([call, entry], await ctx.fetch_viewer([*call.sources, *entry.sources]))[-1:]
            if shown and shown[0].entry is entry:
                ctx.cite(*(source for source in shown[0].sources if source != entry.origin))
                return shown[0].message.text
        raise Refusal(f"This session has no output {args.id}. An id stands in the note that replaced its output.")

    return define_tool(READ_OUTPUT, ReadOutputArguments, read_output, repeatable=True, overlaps=True)
