"""Implements one tool call: its stored row, what its tool may ask of people, and its cancellation when the config
changes.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, Unpack

from threadcrew.core.agent.loop import format_tool_error, parse_tool_error
from threadcrew.core.agent.tools import RunContext, Tool, ToolResult
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.errors import Forbidden, Refusal, Suspended, WriteFailed
from threadcrew.core.i18n import ENGLISH, get_locale, localize
from threadcrew.core.llm.parts import Part, Parts, join_parts, list_sources
from threadcrew.core.llm.transcript import ToolCall
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.policy import access
from threadcrew.core.records import StoredCall
from threadcrew.core.sources import Source
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import disk_space, permissions
from threadcrew.engine.posts import cards
from threadcrew.engine.posts.result_files import attach_files
from threadcrew.engine.privacy import guest_files
from threadcrew.engine.runs import interim_text, questions
from threadcrew.engine.scheduler import ActiveRun
from threadcrew.engine.text.activity import describe_call
from threadcrew.store.steps import CallChanges
from threadcrew.store.timings import Timing

from . import addresses, workdir_files
from .inbox import store_images
from .run_context import ActiveContext, cited_sources, current_call

SKIPPED = "Not run: new instructions arrived first. They follow."

WITHDRAWN = "The operator withdrew this tool, so the call was stopped. It may have taken effect in part."

_KEPT_TRANSLATIONS = 200


class _RefusalTranslations(dict[str, str]):
    """The latest refusals of tools, by the English in which a transcript has them. A restart loses them."""


class ActiveCall:
    """One tool call: the loop's `OpenCall`, and its tool's `CurrentCall`."""

    def __init__(self, crew: Crew, ctx: ActiveContext, active: ActiveRun, asked: ToolCall, row: StoredCall) -> None:
        """Wrap one call of a step. `row` is stored once the call begins."""
        self._crew, self._store, self._ctx, self._row = crew, crew.store, ctx, row
        self._active = active
        self.requested, self.in_flight = asked, row.in_flight
        self.position = row.position
        self.key = f"{ctx.run.progress.steps}.{row.position}"
        self._cited: list[Source] = []
        self._began: float | None = None  # on the monotonic clock
        self._index_position = crew.store.sources.position

    async def invoke(self, tool: Tool, arguments: dict[str, Any]) -> str | ToolResult:
        await self._crew.pace_child(self._ctx.run)
        self._begin(arguments, repeatable=tool.repeatable)
        self._began = self._crew.clock.monotonic()
        current_call.set(self)
        cited_sources.set(self._cited)
        try:
            async with _cancel_if_withdrawn(self._crew, self._ctx, self._active, tool):
                return await self._call_tool(tool, arguments)
        except Refusal as refusal:
            _keep_translation(self._crew, refusal)
            raise

    async def _call_tool(self, tool: Tool, arguments: dict[str, Any]) -> str | ToolResult:
        name = self.requested.name
        if name in workdir_files.FILE_TOOLS or (name == "sessions_spawn" and "files" in arguments):
            named = json.dumps(arguments, ensure_ascii=False).replace("\\n", " ")
            await workdir_files.copy_shared_files(self._crew, self._ctx, name, named)
            if name != "sessions_spawn":
                self._cited += workdir_files.trace_named_files(self._crew, self._ctx, named)
        if not await addresses.check_address(self._crew, self._ctx, tool.spec.name, arguments):
            raise Suspended
        if name not in workdir_files.WRITING_TOOLS:
            return await tool.call(self._ctx, arguments)
        await workdir_files.record_reads(self._crew, self._ctx)
        async with guest_files.track_writes(self._crew, self._ctx):
            return await tool.call(self._ctx, arguments)

    def _begin(self, arguments: Mapping[str, object], *, repeatable: bool) -> None:
        with self._ctx.transaction_if_running() as run:
            if not self._row.id and self._store.inbox.has_steer(run.session, run.id):
                raise Refusal(SKIPPED)
            self._save(in_flight=not repeatable)
            if self.requested.name != "update_plan":  # the plan shows by itself
                show_activity(self._crew, self._ctx, self.requested.name, arguments)

    async def end(self, result: ToolResult) -> None:
        stored = self._row
        while True:
            self._row = replace(stored)  # a write that is undone leaves its changes, and its id, in the record
            try:
                return await self._store_result(result)
            except WriteFailed as write_error:  # it has happened, so giving up would make its outcome unknown
                await self._crew.clock.sleep(write_error.retry_seconds)

    async def _store_result(self, result: ToolResult) -> None:
        try:
            await disk_space.require_room(self._crew, self._ctx.run.member, data := _list_contents(result))
        except Refusal as why:
            result, data = ToolResult(format_tool_error(why)), []
        store, text = self._store, result.text
        async with store.files.stage(data) as staged:
            pictures, contents = staged[: len(result.images)], staged[len(result.images) :]
            with self._ctx.transaction_if_running() as run:
                try:
                    attach_files(self._crew, run, result.files, contents)
                except Refusal as why:
                    text = format_tool_error(why)
                parts = self._trace_result(result, text)
                sources = tuple(dict.fromkeys(list_sources(parts)))
                images = [image if image.sources else replace(image, sources=sources) for image in result.images]
                parts = store.sources.drop_erased(parts, self._index_position)
                shown = store_images(self._crew, self._ctx, images, pictures, self._index_position)
                reads = sources + self._ctx.reads
                workdir_files.record_outputs(self._crew, self._ctx, text, reads, self._index_position)
                if parts:
                    self._save(in_flight=False, result="", parts=(*parts, *shown))
                else:
                    own = tuple(image for part in shown for image in part.images)
                    self._save(in_flight=False, result=text, images=own)
                store.runs.update(run, crashes=0)
                self._store_timing(text)

    def _store_timing(self, result: str) -> None:
        if self._began is not None:
            clock, failed = self._crew.clock, parse_tool_error(result) is not None
            seconds = clock.monotonic() - self._began
            self._store.timings.add(
                self._row.run, Timing("tool", self.requested.name, clock.now() - seconds, seconds, failed)
            )

    def _trace_result(self, result: ToolResult, text: str) -> Parts:
        """Return the result as parts, or none if it is the run's own. One that was cut is a single part."""
        cited, name = [*self._cited], self.requested.name
        if name in workdir_files.FILE_TOOLS:
            cited += self._ctx.trace_checkouts()
        if name == "grep":  # each line that it found starts with its file's path
            cited += workdir_files.trace_named_files(self._crew, self._ctx, text)
        if result.parts and not cited and join_parts(result.parts) == text:
            return result.parts if any(part.sources for part in result.parts) else ()
        sources = tuple(dict.fromkeys([*cited, *list_sources(result.parts)]))
        return (Part(text, sources),) if sources else ()

    def ask(self, question: str, choices: Sequence[str] = ()) -> str:
        key, asked = self.key, self._store.questions.find_by_key(self._ctx.run.id, self.key)
        if asked and asked.approval:  # `tools.approve` names the tool that asks
            asked = self._store.questions.find_by_key(self._ctx.run.id, key := f"{key}:answer")
        if asked:
            if asked.answer is None:
                raise Refusal("Nobody answered in time. Go on with your best judgement, and say what you assumed.")
            self._cited += asked.sources
            return asked.answer
        with self._ctx.transaction_if_running() as run:
            text = interim_text.compose_question(self._crew, run, extract_visible_text(question))
            questions.ask_question(self._crew, run, key, self.position, self.requested.id, text, choices)
            self._store.calls.update(self._row, in_flight=False)  # it has done nothing yet
        raise Suspended

    def require_approval(self, action: str, *, outside: bool = True) -> None:
        with self._ctx.transaction_if_running() as run:
            if questions.check_approval(self._crew, run, self.key, self.position, action, outside=outside):
                return
            self._store.calls.update(self._row, in_flight=False)
        raise Suspended

    def _save(self, **changes: Unpack[CallChanges]) -> None:
        if self._row.id:
            self._store.calls.update(self._row, **changes)
        else:
            self._row = self._store.calls.add(replace(self._row, **changes))


def _list_contents(result: ToolResult) -> list[bytes]:
    return [image.data for image in result.images] + [file.data for file in result.files]


def translate_refusal(crew: Crew, english: str) -> str:
    """Return a tool's refusal in the current locale, or "" if it was written for models only."""
    return english if get_locale() == ENGLISH else localize(crew.get_state(_RefusalTranslations).get(english, ""))


def _keep_translation(crew: Crew, refusal: Refusal) -> None:
    """Keep a refusal for `translate_refusal`."""
    if (local := localize(refusal)) != str(refusal):
        kept = crew.get_state(_RefusalTranslations)
        kept[str(refusal)] = local
        if len(kept) > _KEPT_TRANSLATIONS:
            del kept[next(iter(kept))]


def show_activity(crew: Crew, ctx: RunContext, tool: str, arguments: Mapping[str, object]) -> None:
    """Describe the call on the board. Its arguments stay out if the model had read what is not for everyone there."""
    with ctx.transaction_if_running() as run:
        step = crew.store.steps.get(run.id) if run.card else None
        is_public = step and not any(_is_restricted(crew, ctx.request.place, source) for source in step.reads)
        described = describe_call(tool, arguments if is_public else {}, crew.settings.secrets)
        crew.store.runs.update(run, current_tool=tool[:100], activity=described)
        cards.refresh_card(crew, run)  # with the same step too, since the cost has moved


def _is_restricted(crew: Crew, place: Place, source: Source) -> bool:
    """Whether a run may read this only for its asker's sake. Another channel has passed the audience rule."""
    if place.kind is PlaceKind.DM:
        return False
    if source.kind == "repo":
        repo = crew.settings.repos.get(source.id.partition(":")[2])
        return repo is None or not access.may_read_repo(repo, place, Member(id="", name=""))
    return source.kind == "memory" and bool(source.member)


def cancel_withdrawn_model_call(crew: Crew, ctx: RunContext) -> None:
    """Cancel the model call if new settings no longer allow its model.

    The step then starts again, on one that is allowed.
    """
    with suppress(Refusal):
        permit = permissions.require_run_permit(crew, ctx.run)
        if ctx.agent.acp or permit.may_keep_model(
            crew.settings.agents[ctx.run.agent], ctx.session, ctx.run.usage.model
        ):
            return
    crew.scheduler.interrupt(ctx.run)


@asynccontextmanager
async def _cancel_if_withdrawn(crew: Crew, ctx: RunContext, active: ActiveRun, tool: Tool) -> AsyncIterator[None]:
    """Cancel the block and raise `Forbidden` if new settings no longer allow the tool. The run itself goes on."""

    def cancel_unless_allowed() -> None:
        agent = crew.settings.agents.get(ctx.run.agent)
        if not (
            deadline.expired()
            or (agent and permissions.get_run_permit(crew, ctx.run).filter_tools(agent, ctx.session, [tool]))
        ):
            deadline.reschedule(0)

    try:
        async with asyncio.timeout(None) as deadline:
            with active.on_new_settings(cancel_unless_allowed):
                yield
    except TimeoutError:
        if not deadline.expired():
            raise
        raise Forbidden(WITHDRAWN) from None
