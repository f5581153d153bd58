"""Implements the hosts: the engine's side of one run's inbox, prompts and steps, as its runtime sees it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

from threadcrew.core.agent.interfaces import OpenCall
from threadcrew.core.agent.tools import RunContext, Tool
from threadcrew.core.errors import PromptOutdated, Suspended
from threadcrew.core.i18n import localize
from threadcrew.core.llm import compaction
from threadcrew.core.llm.markup import split_markup
from threadcrew.core.llm.models import Prompt, count_tool_tokens
from threadcrew.core.llm.parts import Part, Parts, join_parts, list_sources
from threadcrew.core.llm.transcript import Image, Message, estimate_text_tokens
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.policy.kept_back import CallPurpose
from threadcrew.core.records import PlanStep, RunKind, Step, StoredCall, TranscriptEntry
from threadcrew.core.sources import Source, reduce_to_reads
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import budget
from threadcrew.engine.posts import outcomes, remarks
from threadcrew.engine.privacy import guest_files
from threadcrew.engine.runs import interim_text, questions, transitions
from threadcrew.engine.scheduler import ActiveRun
from threadcrew.engine.text import prompt_text
from threadcrew.engine.text.lean_messages import rewrite_as_prose
from threadcrew.store.timings import Timing

from . import false_claims, inbox, plan_tool, tool_call, workdir_files
from .context_window import ContextWindow, make_read_output_tool
from .meter import AnswerMeter, BudgetMeter
from .run_context import ActiveContext, cited_sources

T = TypeVar("T")

_NEAR_LIMIT = "(This run has little left: {}. Save and attach any files now, then answer. No tool works at the limit.)"


class _ExtraContext(NamedTuple):
    """What the features show a model beside a request, and never in the transcript."""

    parts: Parts
    position: int  # of the index of sources, before it was gathered

    @property
    def text(self) -> str:
        return f"{join_parts(self.parts)}\n\n" if self.parts else ""

    @property
    def sources(self) -> list[Source]:
        return list_sources(self.parts)


class RunHost:
    """The host of one generation of a run, for either runtime."""

    def __init__(self, crew: Crew, ctx: ActiveContext, active: ActiveRun) -> None:
        self._crew, self._store, self._active = crew, crew.store, active
        self.ctx, self.memo = ctx, ctx.memo
        self._prompt_position: int | None = None  # of the index of sources, when the prompt was last known to hold
        self._reset_for_settings()

    def _reset_for_settings(self) -> None:
        """Start afresh with all that depends on the settings."""
        self._tools: Mapping[str, Tool] | None = None
        self._system = ""
        self._extra_context: _ExtraContext | None = None

    @property
    def answer_meter(self) -> AnswerMeter:
        ctx = self.ctx
        return self.make_answer_meter(
            "other" if ctx.agent.acp else "write-up" if ctx.run.progress.report_only else "step"
        )

    def make_answer_meter(self, purpose: CallPurpose) -> AnswerMeter:
        ctx = self.ctx
        return AnswerMeter(
            self._crew, ctx.run, ctx.transaction_if_running, self._require_current_prompt, self._active, purpose
        )

    def _make_summary_meter(self) -> BudgetMeter:
        return BudgetMeter(self._crew, self.ctx.run, self.ctx.transaction_if_running, self._require_current_prompt)

    def _require_current_prompt(self) -> None:
        """Raise `PromptOutdated` if the prompt may no longer be sent. A call can wait long for budget or a retry."""
        self.ctx.require_current_settings()
        index, position = self._store.sources, self._prompt_position
        if position is None or position == index.position:
            return
        if self._window.has_lost_summary():
            raise PromptOutdated
        shown = [*self._window.list_prompt_sources(), *(self._extra_context.sources if self._extra_context else ())]
        named = {value for source in shown for value in source}  # since a purge brings thousands of selections
        if any(selection.value in named and selection.matches_any(shown) for selection in index.since(position)):
            raise PromptOutdated
        self._prompt_position = index.position

    def close(self) -> None:
        """Drop the transcript. A traceback may refer to the host, and would keep it until a rare full collection."""
        vars(self).pop("_window", None)

    @cached_property
    def _window(self) -> ContextWindow:
        return ContextWindow(self._crew, self.ctx)

    @property
    def transcript(self) -> Sequence[Message]:
        return _insert_extra_context(self._window.messages, self._extra_context.text if self._extra_context else "")

    async def refresh_view(self) -> None:
        """Work out what the run may be shown, as things stand now, and put the files of the rest out of its reach."""
        crew, ctx, window = self._crew, self.ctx, self._window
        while True:
            is_fresh = self._extra_context is None
            extra = self._extra_context = self._extra_context or await _gather_extra_context(crew, ctx)
            files = workdir_files.list_files(crew, ctx)
            viewer = await ctx.fetch_viewer([*window.load(), *extra.sources, *(s for f in files for s in f.sources)])
            ctx.holds_hidden_files = await workdir_files.withhold_hidden(crew, ctx, files, viewer)
            if not self._is_erased(extra) and (is_fresh or viewer.may_see_all(extra.sources)):
                break
            self._extra_context = None
        window.load()  # again, if something was erased meanwhile
        window.show_to(viewer)
        interim_text.drop_hidden_text(crew, ctx, viewer)
        held = reduce_to_reads([*window.list_shown_sources(), *extra.sources, *ctx.trace_checkouts()], ctx.run.member)
        # The run's own place and, for a turn, its asker are told by the source of each step.
        implied = ("message", "turn") if ctx.run.kind is RunKind.TURN else ("message",)
        ctx.reads = tuple(
            s for s in held if viewer.may_see(s) and not (s.channel == ctx.run.asked_in and s.kind in implied)
        )

    def _is_erased(self, extra: _ExtraContext) -> bool:
        return any(selection.matches_any(extra.sources) for selection in self._store.sources.since(extra.position))

    def digest_transcript(self, count: int) -> str:
        return self._window.digest(count)

    async def read_inbox(self) -> None:
        ctx, store = self.ctx, self._store
        while items := store.inbox.unread_with_notes(ctx.session.key, ctx.run.id):
            if store.sessions[ctx.session.key].is_confined_elsewhere(ctx.run.asked_in):
                # `/focus` has moved its session to a private thread, from which the notes may come.
                items = [item for item in items if item.run]
            position = store.sources.position
            content, changes = await inbox.read_items(self._crew, ctx, items)
            async with store.files.stage([image.data for image in content.images]) as staged:
                with ctx.transaction_if_running() as run:
                    images = inbox.store_images(self._crew, ctx, content.images, staged, position)
                    parts = (*store.sources.drop_erased(content.parts, position), *images)
                    entry = self._window.append([TranscriptEntry.of_run(run, Message("user"), parts)])
                    if "place_description" in changes:
                        changes["place_entry"] = entry
                    if changes:
                        store.sessions.update(ctx.session, **changes)
                    for item in items:
                        store.inbox.remove(item)
            if any(item.attachments for item in items):
                self._extra_context = None  # it was gathered before the files were read
        if ctx.agent.acp:  # its prompts are not built here
            await self.refresh_view()
            await workdir_files.record_reads(self._crew, ctx)  # nor are its writes made here

    def has_unread(self) -> bool:
        return bool(self._store.inbox.count_unread(self.ctx.session.key, self.ctx.run.id))

    def system_prompt(self) -> str:
        ctx = self.ctx
        grant = None if ctx.session.depth else ctx.permit.grant
        machine = ctx.workdir.describe() if "exec" in (self._tools or {}) else ""
        hooks = [feature.instructions for feature in self._crew.features if feature.instructions]
        instructions = [hook(self._crew, ctx, self._tools or {}) for hook in hooks]
        extra = "\n\n".join(filter(None, [*instructions, machine, grant.system_prompt if grant else ""]))
        return prompt_text.build_system_prompt(
            ctx.permit, ctx.agent, ctx.session, self._tools or {}, extra, lean=ctx.is_lean
        )

    async def load_image(self, image: Image) -> bytes | None:
        return await self._store.files.read(image.file)

    def drop_oldest(self, count: int) -> None:
        self._window.drop_oldest(count)

    async def tools(self) -> Mapping[str, Tool]:
        ctx = self.ctx
        if ctx.permit.settings is not self._crew.settings:
            ctx.renew_permit()
            self._reset_for_settings()
        if self._tools is None:
            found = [tool for load in self._crew.tool_loaders for tool in await load()]
            self._tools = ctx.permit.filter_tools(ctx.agent, ctx.session, [*self._crew.tools, *found])
            if ctx.is_lean:
                self._tools = ctx.permit.filter_lean_tools(ctx.agent, ctx.session, self._tools)
        return self._get_offered_tools()

    def _get_offered_tools(self) -> Mapping[str, Tool]:
        """Return the tools to offer.

        `read_output` joins them with the first hidden output, when the cache is lost in any case.
        """
        if self.ctx.run.progress.report_only or self._tools is None:
            return {}
        return (
            {**self._tools, self._read_output_tool.spec.name: self._read_output_tool}
            if self._hides_outputs()
            else self._tools
        )

    @property
    def tool_names(self) -> Collection[str]:
        """The names of the run's tools. Before it has asked for them, as after a restart, those that are built in."""
        return [tool.spec.name for tool in self._crew.tools] if self._tools is None else self._tools

    def has_written_call(self, reply: Message) -> bool:
        """Whether the reply holds a tool call written as text. An external agent's tools are its own affair."""
        return not self.ctx.agent.acp and false_claims.has_written_call(reply, self.tool_names)

    @cached_property
    def _read_output_tool(self) -> Tool:
        return make_read_output_tool(self._store.transcript)

    def _hides_outputs(self) -> bool:
        return bool(self._window.hidden_outputs) and not self.ctx.permit.denies_tool(
            self.ctx.agent, self.ctx.session, self._read_output_tool
        )

    def list_hidden_outputs(self) -> list[tuple[int, str]]:
        return self._window.list_hidden_outputs() if self._hides_outputs() else []

    def carry_less(self) -> bool:
        return not self.ctx.run.progress.steps and self._window.carry_less()

    async def build_prompt(self, *, shrink: bool = False, is_last: bool = False) -> Prompt:
        """Build the next prompt. The last one is cut to fit, since no call is left for a summary."""
        tools = await self.tools()
        self._system = self._system or self.system_prompt()
        traits, messages, beside = self.ctx.traits, None, ""
        tool_tokens = count_tool_tokens([tool.spec for tool in tools.values()])
        # Summarising and loading images take time, in which more may be erased.
        while messages is None or not self._window.is_current:
            await self.refresh_view()
            self._prompt_position = self._store.sources.position
            beside = self._extra_context.text if self._extra_context else ""
            room = compaction.count_available_tokens(traits, estimate_text_tokens(self._system + beside) + tool_tokens)
            whole = not self._hides_outputs()
            fitted = await self._window.fit_messages(
                room,
                shrink=shrink,
                takes_images=traits.takes_images,
                whole_outputs=whole,
                summary_meter=None if is_last else self._make_summary_meter(),
            )
            messages, shrink = fitted, False
        specs = tuple([tool.spec for tool in self._get_offered_tools().values()])
        messages = _insert_extra_context(messages, beside)
        if self.ctx.is_lean:
            messages = rewrite_as_prose(messages)
        if specs and not is_last and (scarce := budget.describe_near_limit(self._crew, self.ctx.run)):
            messages = [*messages, Message("user", _NEAR_LIMIT.format(scarce))]
        return Prompt(self._system, messages, specs, self.ctx.session.thinking or self.ctx.agent.thinking)

    @asynccontextmanager
    async def interruptible(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None) as self._active.model_call:
                with self._active.on_new_settings(partial(tool_call.cancel_withdrawn_model_call, self._crew, self.ctx)):
                    yield
        except PromptOutdated:
            pass
        except TimeoutError:
            if not (self._active.model_call and self._active.model_call.expired()):
                raise
        finally:
            self._active.model_call = None

    def unfinished_step(self) -> Step | None:
        return self._store.steps.of_run(self.ctx.run)

    async def retry_until_stored(self, write: Callable[[], T]) -> T:
        return await self._store.retry_until_stored(write)

    def begin_step(self, reply: Message) -> Step:
        with self.ctx.transaction_if_running() as run:
            self._active.streamed.clear()
            if not self.ctx.agent.acp and split_markup(reply.text).opened_by_template:
                self._crew.starts_in_reasoning.add(run.usage.model)
            tick = self._crew.clock.monotonic()
            self._store.runs.update(
                run, steps=run.progress.steps + 1, crashes=0, seconds=run.running_seconds(tick), running_since=tick
            )
            reply = replace(reply, calls=()) if run.progress.report_only else reply
            if reply.calls and reply.text and not self.has_written_call(reply):
                remarks.post_remark(self._crew, run, reply, self.tool_names)
            if (extra := self._extra_context) and extra.parts:
                self._store.contexts.save(run.id, self._store.sources.drop_erased(extra.parts, extra.position))
            return self._store.steps.add(Step(run=run.id, reply=reply, reads=self.ctx.reads))

    def open_calls(self, step: Step, limit: int) -> Sequence[OpenCall]:
        begun = {call.position: call for call in self._store.calls.of_step(step)}
        return [
            tool_call.ActiveCall(self._crew, self.ctx, self._active, asked, row)
            for position, asked in enumerate(step.reply.calls[:limit])
            if (row := begun.get(position) or StoredCall(run=step.run, position=position)).result is None
        ]

    def end_step(self, step: Step, missing: str) -> None:
        with self.ctx.transaction_if_running() as run:
            entry, yielded = self.move_to_transcript(step, missing), run.progress.yielded
            written = self.has_written_call(step.reply)
            withheld = written and false_claims.request_real_call(self._crew, run)
            if written and not withheld:
                self._store.footnotes.add(run, localize(false_claims.ONE_NOT_RUN))
            is_shown = run.kind is not RunKind.TURN and not written  # as a remark, if there is a thread
            words = "" if withheld or is_shown else extract_visible_text(step.reply.text, self.tool_names)
            said = interim_text.compose_progress_text(self._crew, run, words) if yielded else ""
            if not withheld:
                interim_text.remember_interim_text(self._crew, run, entry, step.reply)
            outcomes.post_interim_text(self._crew, run, said)
            if yielded:
                transitions.wait_for_children(self._crew, run)
        if yielded:
            raise Suspended

    def move_to_transcript(self, step: Step, missing: str = "") -> int:
        """Move the step into the transcript, and return the id of the reply's entry.

        Call it in the transaction that decides what the run does next.
        """
        if not self._window.is_current:  # its remark may have been erased while its calls ran
            step = self._store.steps.get(step.run) or step
        entry = self._window.append(self._store.steps.to_entries(self.ctx.run, step, missing))
        self._store.steps.remove(step)
        return entry

    def track_writes(self) -> AbstractAsyncContextManager[None]:
        return guest_files.track_writes(self._crew, self.ctx)

    def show_activity(self, tool: str, arguments: Mapping[str, object]) -> None:
        tool_call.show_activity(self._crew, self.ctx, tool, arguments)

    def read_clock(self) -> float:
        return self._crew.clock.monotonic()

    def store_call_time(self, tool: str, began: float, ended: float, *, failed: bool) -> None:
        started_at = self._crew.clock.now() - (self.read_clock() - began)
        self._store.timings.add(self.ctx.run.id, Timing("tool", tool, started_at, ended - began, failed))

    def show_plan(self, plan: Sequence[PlanStep]) -> None:
        plan_tool.show_plan(self._crew, self.ctx, plan)

    def require_approval(self, action: str, key: str) -> None:
        with self.ctx.transaction_if_running() as run:
            if questions.check_approval(self._crew, run, key, None, action):
                return
        raise Suspended


async def _gather_extra_context(crew: Crew, ctx: RunContext) -> _ExtraContext:
    position, parts = crew.store.sources.position, list[Part]()
    for gather in [feature.context for feature in crew.features if feature.context]:
        cited_sources.set(cited := list[Source]())
        if found := await gather(crew, ctx):
            parts += [Part(found, tuple(cited))] if isinstance(found, str) else found
    return _ExtraContext(tuple(parts), position)


def _insert_extra_context(messages: list[Message], extra_context: str) -> list[Message]:
    """Put the context in the last message from a person, so that all before it can stay in a provider's cache."""
    for index in reversed(range(len(messages) if extra_context else 0)):
        if (message := messages[index]).role == "user":
            return [*messages[:index], replace(message, text=extra_context + message.text), *messages[index + 1 :]]
    return messages
