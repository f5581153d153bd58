"""Implements `Host`: the engine's side of one run, as its runtime and its tools see it."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from threadcrew.core.agent.interfaces import OpenCall
from threadcrew.core.agent.tools import RunContext, Tool
from threadcrew.core.errors import Refusal, RunFailed, SettingsChanged, Suspended
from threadcrew.core.files.workdir import SlotUser, Workdir
from threadcrew.core.formatting import truncate
from threadcrew.core.llm import compaction
from threadcrew.core.llm.markup import split_markup
from threadcrew.core.llm.models import ModelTraits, Prompt
from threadcrew.core.llm.transcript import Image, Message, estimate_text_tokens
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.policy import access
from threadcrew.core.policy.permit import Permit
from threadcrew.core.records import Run, Session, Step, StoredCall
from threadcrew.core.status import Status
from threadcrew.core.waits import report_wait
from threadcrew.engine.crew import Crew
from threadcrew.engine.patches.checkout import ClosedWorkdir, checkout
from threadcrew.engine.policy import permissions
from threadcrew.engine.posts import cards, outcomes
from threadcrew.engine.runs import interim_text, questions, spawn, transitions
from threadcrew.engine.scheduler import ActiveRun
from threadcrew.engine.text import prompt_text
from threadcrew.engine.text.lean_messages import rewrite_as_prose
from threadcrew.store.store import Store

from . import inbox, missed_calls, tool_call
from .context_window import ContextWindow, make_read_output_tool
from .meter import AnswerMeter, BudgetMeter
from .tool_call import CallContext

T = TypeVar("T")

_MIN_TEXT_BYTES = 3000


class SessionMemo:
    """Implements `Memo` on a session's row."""

    def __init__(self, store: Store, session: Session) -> None:
        self._store, self._session = store, session

    def get(self, name: str) -> str | None:
        return self._session.memo.get(name)

    def set(self, name: str, value: str | None) -> None:
        memo = {key: kept for key, kept in {**self._session.memo, name: value}.items() if kept is not None}
        with self._store.transaction():
            self._store.sessions.update(self._session, memo=memo)


class RunHost:
    """The host of one generation of a run. Each wake or restart gets a new one."""

    def __init__(self, crew: Crew, run: Run, active: ActiveRun, permit: Permit) -> None:
        self._crew, self._store, self._active = crew, crew.store, active
        self.run = run
        self.request, self.session = self._store.requests[run.request], self._store.sessions[run.session]
        self.memo = SessionMemo(self._store, self.session)
        self._slot_waits: list[ExitStack] = []
        self._apply_permit(permit)

    def _apply_permit(self, permit: Permit) -> None:
        session = self.session
        self.permit, self.agent = permit, permit.settings.agents[self.run.agent]
        self.model = permit.choose_model(self.agent, session)
        # A child that began in the sandbox stays in it, whatever the config says by now.
        was_sandboxed = session.sandboxed and session.depth > 0
        session.sandboxed = was_sandboxed or spawn.is_sandboxed(self._crew, self.agent, session.depth)
        self._tools: Mapping[str, Tool] | None = None
        self._system = ""
        self._extra_context: str | None = None
        self._drop_cached("meter", "answer_meter", "workdir")  # the pool and the sandbox may be others

    def close(self) -> None:
        """Drop the cached parts.

        They refer back to the host, which would keep the transcript in memory until a rare full collection.
        """
        self._drop_cached("meter", "answer_meter", "workdir", "_window")

    def _drop_cached(self, *parts: str) -> None:
        for part in parts:
            vars(self).pop(part, None)

    @cached_property
    def _window(self) -> ContextWindow:
        return ContextWindow(self._crew, self)

    @cached_property
    def meter(self) -> BudgetMeter:
        return BudgetMeter(self._crew, self.run, self.transaction_if_running, self._require_current_settings)

    @cached_property
    def answer_meter(self) -> AnswerMeter:
        return AnswerMeter(
            self._crew, self.run, self.transaction_if_running, self._require_current_settings, self._active
        )

    @contextmanager
    def transaction_if_running(self) -> Iterator[Run]:
        """Open a transaction, or raise `Suspended` if this generation no longer runs.

        This settles a kill against a finish.
        """
        with self._store.transaction():
            run = self._store.runs.get(self.run.id)
            if run is None or run.status is not Status.RUNNING or run.generation != self.run.generation:
                raise Suspended
            self.run = run
            yield run

    def _require_current_settings(self) -> None:
        """Raise `SettingsChanged` after a reload.

        A retry or a fallback must not go to a model, or with a key, that the config no longer has.
        """
        if self._active.model_call and not self.agent.acp and self.permit.settings is not self._crew.settings:
            raise SettingsChanged

    @cached_property
    def workdir(self) -> Workdir:
        agent = self.agent
        if agent.acp and agent.acp.cwd and not self._crew.settings.workers.temporal:
            agent = replace(agent, cwd=agent.acp.cwd)  # so that attachments land where the harness works
        session, asker = self.session, SlotUser(self.request.member.id, self._show_slot_wait)
        workdir = self._crew.workdirs.open(
            session.directory, agent, self.memo, sandboxed=session.sandboxed, asker=asker
        )
        why = access.find_checkout_refusal(self._crew.settings.repos, session, self.request.place, self.request.member)
        return ClosedWorkdir(workdir.describe(), str(why)) if why else workdir

    async def checkout(self, repo: str, ref: str | None) -> str:
        return await checkout(self._crew, self, repo, ref)

    def _show_slot_wait(self, waiting: bool) -> None:
        if waiting:
            self._slot_waits.append(wait := ExitStack())
            wait.enter_context(report_wait("a free command slot"))
        else:
            self._slot_waits.pop(0).close()

    @property
    def _traits(self) -> ModelTraits:
        return self._crew.models.traits(self.agent, self.model.primary)

    @property
    def is_lean(self) -> bool:
        return not self.agent.acp and self._traits.lean

    @property
    def takes_images(self) -> bool:
        return bool(self.agent.acp) or self._traits.takes_images

    @property
    def max_text_bytes(self) -> int:
        """The most that one output or file may take.

        A byte for each token of the window fills about a quarter of it.
        """
        return sys.maxsize if self.agent.acp else max(self._traits.context_window, _MIN_TEXT_BYTES)

    @property
    def transcript(self) -> Sequence[Message]:
        return _insert_extra_context(self._window.messages, self._extra_context or "")

    async def _load_extra_context(self) -> str:
        if self._extra_context is None:
            self._extra_context = await _gather_extra_context(self._crew, self)
        return self._extra_context

    async def read_inbox(self) -> None:
        await self._load_extra_context()
        store = self._store
        while self.has_unread():
            items = store.inbox.unread_with_notes(self.session.key, self.run.id)
            if store.sessions[self.session.key].is_confined_elsewhere(self.run.asked_in):
                # `/focus` has moved its session to a private thread, from which the notes may come.
                items = [item for item in items if item.run]
            read = await inbox.read_items(self._crew, self, items, takes_images=self.takes_images)
            async with store.files.stage(data for _, data in read.images) as contents:
                with self.transaction_if_running():
                    images = (
                        Image(file.media_type, store.files.add(file.name, content, self.session.key))
                        for (file, _), content in zip(read.images, contents, strict=True)
                    )
                    self._window.append([Message("user", "\n\n".join(read.parts), tuple(images))])
                    if read.changes:
                        store.sessions.update(self.session, **read.changes)
                    for item in items:
                        store.inbox.remove(item)

    def has_unread(self) -> bool:
        return bool(self._store.inbox.count_unread(self.session.key, self.run.id))

    def system_prompt(self) -> str:
        grant = None if self.session.depth else self.permit.grant
        machine = self.workdir.describe() if "exec" in (self._tools or {}) else ""
        hooks = (feature.instructions for feature in self._crew.features)
        instructions = [hook(self._crew, self, self._tools or {}) for hook in hooks if hook]
        extra = "\n\n".join(filter(None, [*instructions, machine, grant.system_prompt if grant else ""]))
        return prompt_text.build_system_prompt(
            self.permit, self.agent, self.session, self._tools or {}, extra, lean=self.is_lean
        )

    async def load_image(self, image: Image) -> bytes | None:
        return await self._store.files.read(image.file)

    def drop_oldest(self, count: int) -> None:
        self._window.drop_oldest(count)

    async def tools(self) -> Mapping[str, Tool]:
        if self.permit.settings is not self._crew.settings:
            self._apply_permit(require_current_permit(self._crew, self.run))
        if self._tools is None:
            found = [tool for source in self._crew.tool_sources for tool in await source()]
            self._tools = self.permit.filter_tools(self.agent, self.session, [*self._crew.tools, *found])
            if self.is_lean:
                self._tools = self.permit.filter_lean_tools(self.agent, self.session, self._tools)
        return self._get_offered_tools()

    def _get_offered_tools(self) -> Mapping[str, Tool]:
        """Return the tools to offer.

        `read_output` joins them with the first hidden output, when the cache is lost in any case.
        """
        if self.run.report_only or self._tools is None:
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
        return not self.agent.acp and missed_calls.has_written_call(reply, self.tool_names)

    @cached_property
    def _read_output_tool(self) -> Tool:
        return make_read_output_tool(self._store.transcript)

    def _hides_outputs(self) -> bool:
        return bool(self._window.hidden_outputs) and not self.permit.denies_tool(
            self.agent, self.session, self._read_output_tool
        )

    async def build_prompt(self, *, shrink: bool = False) -> Prompt:
        tools = await self.tools()
        self._system = self._system or self.system_prompt()
        traits = self._traits
        beside = await self._load_extra_context()  # again, if `tools` has met new settings
        room = compaction.count_available_tokens(
            traits, estimate_text_tokens(self._system + beside) + sum(t.spec.tokens for t in tools.values())
        )
        whole = not self._hides_outputs()
        messages = await self._window.fit_messages(
            room, shrink=shrink, takes_images=traits.takes_images, whole_outputs=whole
        )
        specs = tuple(tool.spec for tool in self._get_offered_tools().values())
        messages = _insert_extra_context(messages, beside)
        if self.is_lean:
            messages = rewrite_as_prose(messages)
        return Prompt(self._system, messages, specs, self.session.thinking or self.agent.thinking)

    @asynccontextmanager
    async def interruptible(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None) as self._active.model_call:
                with self._active.on_new_settings(partial(tool_call.cancel_withdrawn_model_call, self._crew, self)):
                    yield
        except SettingsChanged:
            pass
        except TimeoutError:
            if not (self._active.model_call and self._active.model_call.expired()):
                raise
        finally:
            self._active.model_call = None

    def unfinished_step(self) -> Step | None:
        return self._store.steps.get(self.run.id)

    async def retry_until_stored(self, write: Callable[[], T]) -> T:
        return await self._store.retry_until_stored(write)

    def begin_step(self, reply: Message) -> Step:
        with self.transaction_if_running() as run:
            self._active.streamed.clear()
            if not self.agent.acp and split_markup(reply.text).opened_by_template:
                self._crew.starts_in_reasoning.add(run.model)
            tick = self._crew.clock.monotonic()
            self._store.runs.update(
                run, steps=run.steps + 1, resumes=0, elapsed=run.running_seconds(tick), running_since=tick
            )
            return self._store.steps.add(Step(run=run.id, reply=replace(reply, calls=()) if run.report_only else reply))

    def open_calls(self, step: Step, limit: int) -> Sequence[OpenCall]:
        begun = {call.position: call for call in self._store.calls.of_step(step)}
        return [
            CallContext(self._crew, self, self._active, asked, row)
            for position, asked in enumerate(step.reply.calls[:limit])
            if (row := begun.get(position) or StoredCall(run=step.run, position=position)).result is None
        ]

    def end_step(self, step: Step, missing: str) -> None:
        with self.transaction_if_running() as run:
            entry, yielded = self.move_to_transcript(step, missing), run.yielded
            written = self.has_written_call(step.reply)
            withheld = written and missed_calls.request_real_call(self._crew, run)
            if written and not withheld:
                self._store.footnotes.add(run, missed_calls.ONE_NOT_RUN)
            words = "" if withheld else extract_visible_text(step.reply.text, self.tool_names)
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
        entry = self._window.append(self._store.steps.messages(step, missing))
        self._store.steps.remove(step)
        return entry

    def show_activity(self, activity: str) -> None:
        with self.transaction_if_running() as run:
            self._store.runs.update(run, tool=truncate(activity, 100))
            cards.refresh_card(self._crew, run)  # with the same tool too, since the cost has moved

    def require_approval(self, action: str, key: str) -> None:
        with self.transaction_if_running() as run:
            if questions.check_approval(self._crew, run, key, None, action):
                return
        raise Suspended


def require_current_permit(crew: Crew, run: Run) -> Permit:
    """Return the run's permit, or raise `RunFailed`.

    It is checked whenever work starts or resumes, and when the config changes.
    """
    try:
        return permissions.require_run_permit(crew, run)
    except Refusal as why:
        raise RunFailed(permissions.format_withdrawn(why)) from None


async def _gather_extra_context(crew: Crew, context: RunContext) -> str:
    """Collect what the features show a model beside a request, and never in the transcript."""
    parts = [await feature.context(crew, context) for feature in crew.features if feature.context]
    return "".join(f"{part}\n\n" for part in parts if part)


def _insert_extra_context(messages: list[Message], extra_context: str) -> list[Message]:
    """Put the context in the last message from a person, so that all before it can stay in a provider's cache."""
    for index in reversed(range(len(messages) if extra_context else 0)):
        if (message := messages[index]).role == "user":
            return [*messages[:index], replace(message, text=extra_context + message.text), *messages[index + 1 :]]
    return messages
