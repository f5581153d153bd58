"""One generation of one run, as its runtime and its tools see it."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from threadcrew.core import compaction, repos
from threadcrew.core.errors import Outdated, Refusal, RunFailed, Suspended
from threadcrew.core.host import OpenCall
from threadcrew.core.markup import split_markup
from threadcrew.core.models import Prompt, Traits
from threadcrew.core.permit import Permit
from threadcrew.core.records import Call, Run, Session, Step
from threadcrew.core.speech import spoken
from threadcrew.core.status import Status
from threadcrew.core.text import clip
from threadcrew.core.tools import Tool
from threadcrew.core.transcript import Image, Message, text_tokens
from threadcrew.core.waits import waiting_for
from threadcrew.core.workdir import Asker, Workdir
from threadcrew.store.store import Store

from ..crew import Crew
from ..patches.checkout import checkout
from ..patches.closed import ClosedWorkdir
from ..policy import permits
from ..posts import cards, outcomes
from ..runs import questions, sessions, unsaid, waiting
from ..scheduler import Seat
from ..text import prompting
from . import background, inbox, missed_calls, withdrawing
from .call import CallContext
from .meter import AnswerMeter, Meter
from .old_outputs import output_tool
from .window import Window

T = TypeVar("T")

_LEAST_TEXT_BYTES = 3000


class SessionMemo:
    def __init__(self, store: Store, session: Session) -> None:
        self._store, self._session = store, session

    def get(self, name: str) -> str | None:
        return self._session.memo.get(name)

    def set(self, name: str, value: str | None) -> None:
        memo = {key: kept for key, kept in {**self._session.memo, name: value}.items() if kept is not None}
        with self._store.transaction():
            self._store.sessions.update(self._session, memo=memo)


class RunHost:
    def __init__(self, crew: Crew, run: Run, seat: Seat, permit: Permit) -> None:
        self._crew, self._store, self._seat = crew, crew.store, seat
        self.run = run
        self.request, self.session = self._store.requests[run.request], self._store.sessions[run.session]
        self.memo = SessionMemo(self._store, self.session)
        self._slot_waits: list[ExitStack] = []
        self._work_under(permit)

    def _work_under(self, permit: Permit) -> None:
        session = self.session
        self.permit, self.agent = permit, permit.settings.agents[self.run.agent]
        self.model = permit.model(self.agent, session)
        # A child that began in the sandbox stays in it, whatever the config says by now.
        was_sandboxed = session.sandboxed and session.depth > 0
        session.sandboxed = was_sandboxed or sessions.is_sandboxed(self._crew, self.agent, session.depth)
        self._tools: Mapping[str, Tool] | None = None
        self._system = ""
        self._background: str | None = None
        self._drop("meter", "answer_meter", "workdir")  # the pool and the sandbox may be others

    def close(self) -> None:
        """Its parts refer back to it, which would keep the transcript in memory until a rare full collection."""
        self._drop("meter", "answer_meter", "workdir", "_window")

    def _drop(self, *parts: str) -> None:
        for part in parts:
            vars(self).pop(part, None)

    @cached_property
    def _window(self) -> Window:
        return Window(self._crew, self)

    @cached_property
    def meter(self) -> Meter:
        return Meter(self._crew, self.run, self.owning, self._require_current)

    @cached_property
    def answer_meter(self) -> AnswerMeter:
        return AnswerMeter(self._crew, self.run, self.owning, self._require_current, self._seat)

    @contextmanager
    def owning(self) -> Iterator[Run]:
        """A transaction that happens only if this generation still runs. It settles a kill against a finish."""
        with self._store.transaction():
            run = self._store.runs.get(self.run.id)
            if run is None or run.status is not Status.RUNNING or run.generation != self.run.generation:
                raise Suspended
            self.run = run
            yield run

    def _require_current(self) -> None:
        """A retry or a fallback must not go to a model, or with a key, that the config no longer has."""
        if self._seat.model_call and not self.agent.acp and self.permit.settings is not self._crew.settings:
            raise Outdated

    @cached_property
    def workdir(self) -> Workdir:
        agent = self.agent
        if agent.acp and agent.acp.cwd and not self._crew.settings.workers.temporal:
            agent = replace(agent, cwd=agent.acp.cwd)  # so that attachments land where the harness works
        session, asker = self.session, Asker(self.request.member.id, self._show_slot_wait)
        workdir = self._crew.workdirs.open(
            session.directory, agent, self.memo, sandboxed=session.sandboxed, asker=asker
        )
        why = repos.barrier(self._crew.settings.repos, session, self.request.place, self.request.member)
        return ClosedWorkdir(workdir.describe(), str(why)) if why else workdir

    async def checkout(self, repo: str, ref: str | None) -> str:
        return await checkout(self._crew, self, repo, ref)

    def _show_slot_wait(self, waiting: bool) -> None:
        if waiting:
            self._slot_waits.append(wait := ExitStack())
            wait.enter_context(waiting_for("a free command slot"))
        else:
            self._slot_waits.pop(0).close()

    @property
    def _traits(self) -> Traits:
        return self._crew.models.traits(self.agent, self.model.primary)

    @property
    def is_lean(self) -> bool:
        return not self.agent.acp and self._traits.lean

    @property
    def takes_images(self) -> bool:
        return bool(self.agent.acp) or self._traits.takes_images

    @property
    def max_text_bytes(self) -> int:
        """A byte for each token of the window fills about a quarter of it."""
        return sys.maxsize if self.agent.acp else max(self._traits.context_window, _LEAST_TEXT_BYTES)

    @property
    def transcript(self) -> Sequence[Message]:
        return background.beside_request(self._window.messages, self._background or "")

    async def _gather_background(self) -> str:
        if self._background is None:
            self._background = await background.gather(self._crew, self)
        return self._background

    async def take_inbox(self) -> None:
        await self._gather_background()
        store = self._store
        while self.has_unread():
            letters = store.inbox.for_reading(self.session.key, self.run.id)
            if store.sessions[self.session.key].is_closed_to(self.run.asked_in):
                # `/focus` has moved its session to a private thread, from which the notes may come.
                letters = [letter for letter in letters if letter.run]
            read = await inbox.read(self._crew, self, letters, takes_images=self.takes_images)
            async with store.files.staged(data for _, data in read.images) as contents:
                with self.owning():
                    images = (
                        Image(file.media_type, store.files.add(file.name, content, self.session.key))
                        for (file, _), content in zip(read.images, contents, strict=True)
                    )
                    self._window.append([Message("user", "\n\n".join(read.parts), tuple(images))])
                    if read.changes:
                        store.sessions.update(self.session, **read.changes)
                    for letter in letters:
                        store.inbox.remove(letter)

    def has_unread(self) -> bool:
        return bool(self._store.inbox.count_unread(self.session.key, self.run.id))

    def instructions(self) -> str:
        grant = None if self.session.depth else self.permit.grant
        machine = self.workdir.describe() if "exec" in (self._tools or {}) else ""
        extra = "\n\n".join(filter(None, [machine, grant.system_prompt if grant else ""]))
        return prompting.system_prompt(
            self.permit, self.agent, self.session, self._tools or {}, extra, lean=self.is_lean
        )

    async def image_data(self, image: Image) -> bytes | None:
        return await self._store.files.read(image.file)

    def drop_oldest(self, count: int) -> None:
        self._window.drop_oldest(count)

    async def tools(self) -> Mapping[str, Tool]:
        if self.permit.settings is not self._crew.settings:
            self._work_under(current_permit(self._crew, self.run))
        if self._tools is None:
            found = [tool for source in self._crew.tool_sources for tool in await source()]
            self._tools = self.permit.tools(self.agent, self.session, [*self._crew.tools, *found])
            if self.is_lean:
                self._tools = self.permit.lean_tools(self.agent, self.session, self._tools)
        return self._offered()

    def _offered(self) -> Mapping[str, Tool]:
        """The way back to old outputs comes with the first that shrinks, when the cache is lost in any case."""
        if self.run.report_only or self._tools is None:
            return {}
        return {**self._tools, self._way_back.spec.name: self._way_back} if self._shrinks() else self._tools

    @property
    def tool_names(self) -> Collection[str]:
        """Before it has asked for its tools, as after a restart, those that are built in."""
        return [tool.spec.name for tool in self._crew.tools] if self._tools is None else self._tools

    def has_written_call(self, reply: Message) -> bool:
        """An external agent's tools are its own affair."""
        return not self.agent.acp and missed_calls.has_written_call(reply, self.tool_names)

    @cached_property
    def _way_back(self) -> Tool:
        return output_tool(self._store.transcript)

    def _shrinks(self) -> bool:
        return bool(self._window.shrunk) and not self.permit.denies(self.agent, self.session, self._way_back)

    async def prompt(self, *, shrink: bool = False) -> Prompt:
        tools = await self.tools()
        self._system = self._system or self.instructions()
        traits = self._traits
        beside = await self._gather_background()  # again, if `tools` has met new settings
        room = compaction.room(traits, text_tokens(self._system + beside) + sum(t.spec.tokens for t in tools.values()))
        whole = not self._shrinks()
        messages = await self._window.fitted(room, shrink=shrink, takes_images=traits.takes_images, whole_outputs=whole)
        specs = tuple(tool.spec for tool in self._offered().values())
        messages = background.beside_request(messages, beside)
        return Prompt(self._system, messages, specs, self.session.thinking or self.agent.thinking)

    @asynccontextmanager
    async def interruptible(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None) as self._seat.model_call:
                with self._seat.on_new_settings(partial(withdrawing.cut_model_call, self._crew, self)):
                    yield
        except Outdated:
            pass
        except TimeoutError:
            if not (self._seat.model_call and self._seat.model_call.expired()):
                raise
        finally:
            self._seat.model_call = None

    def open_step(self) -> Step | None:
        return self._store.steps.get(self.run.id)

    async def patiently(self, write: Callable[[], T]) -> T:
        return await self._store.patiently(write)

    def begin_step(self, reply: Message) -> Step:
        with self.owning() as run:
            self._seat.streamed.clear()
            if not self.agent.acp and split_markup(reply.text).opened_by_template:
                self._crew.starts_in_reasoning.add(run.model)
            now = self._crew.clock.now()
            self._store.runs.update(run, steps=run.steps + 1, resumes=0, elapsed=run.seconds(now), running_since=now)
            return self._store.steps.add(Step(run=run.id, reply=replace(reply, calls=()) if run.report_only else reply))

    def open_calls(self, step: Step, limit: int) -> Sequence[OpenCall]:
        begun = {call.position: call for call in self._store.calls.of(step)}
        return [
            CallContext(self._crew, self, self._seat, asked, row)
            for position, asked in enumerate(step.reply.calls[:limit])
            if (row := begun.get(position) or Call(run=step.run, position=position)).result is None
        ]

    def end_step(self, step: Step, missing: str) -> None:
        with self.owning() as run:
            entry, yielded = self.move_to_transcript(step, missing), run.yielded
            written = self.has_written_call(step.reply)
            withheld = written and missed_calls.ask_again(self._crew, run)
            if written and not withheld:
                self._store.footnotes.add(run, missed_calls.ONE_NOT_RUN)
            words = "" if withheld else spoken(step.reply.text, self.tool_names)
            said = unsaid.take_in_passing(self._crew, run, words) if yielded else ""
            if not withheld:
                unsaid.note(self._crew, run, entry, step.reply)
            outcomes.say_in_passing(self._crew, run, said)
            if yielded:
                waiting.wait_for_children(self._crew, run)
        if yielded:
            raise Suspended

    def move_to_transcript(self, step: Step, missing: str = "") -> int:
        """Part of the transaction that decides what the run does next. Returns the id of the reply's entry."""
        entry = self._window.append(self._store.steps.messages(step, missing))
        self._store.steps.remove(step)
        return entry

    def show_activity(self, activity: str) -> None:
        with self.owning() as run:
            self._store.runs.update(run, tool=clip(activity, 100))
            cards.touch(self._crew, run)  # with the same tool too, since the cost has moved

    def approve(self, action: str, key: str) -> None:
        with self.owning() as run:
            if questions.is_approved(self._crew, run, key, action):
                return
        raise Suspended


def current_permit(crew: Crew, run: Run) -> Permit:
    """Checked whenever work starts or resumes, and when the config changes under it."""
    try:
        return permits.check_run(crew, run)
    except Refusal as why:
        raise RunFailed(permits.withdrawn(why)) from None
