"""Implements one tool call: its stored row, what its tool may ask of the run, and its cancellation when the config
changes.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cached_property

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.settings import Agent
from threadcrew.core.agent.interfaces import Host
from threadcrew.core.agent.loop import format_tool_error
from threadcrew.core.agent.tools import Tool, ToolResult
from threadcrew.core.errors import Forbidden, Refusal, Suspended, WriteFailed
from threadcrew.core.files.workdir import Workdir
from threadcrew.core.llm.transcript import Image, ToolCall
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.policy.permit import Permit
from threadcrew.core.records import Run, StoredCall
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import permissions
from threadcrew.engine.posts.result_files import attach_files
from threadcrew.engine.runs import interim_text, questions
from threadcrew.engine.scheduler import ActiveRun

from .meter import BudgetMeter

SKIPPED = "Not run: new instructions arrived first. They follow."

WITHDRAWN = "The operator withdrew this tool, so the call was stopped. It may have taken effect in part."


class CallContext:
    """The engine's `OpenCall`, which is also the `ToolContext` that the tool is given."""

    def __init__(self, crew: Crew, host: Host, active: ActiveRun, asked: ToolCall, row: StoredCall) -> None:
        """Wrap one call of a step. `row` is stored once the call begins."""
        self._crew, self._store, self._host, self._row = crew, crew.store, host, row
        self._active = active
        self.request, self.session, self.transaction_if_running = (
            host.request,
            host.session,
            host.transaction_if_running,
        )
        self.checkout = host.checkout
        self.requested, self.in_flight = asked, row.in_flight
        self.position = row.position
        self.call_key = f"{host.run.steps}.{row.position}"

    @property
    def run(self) -> Run:
        return self._host.run

    @property
    def permit(self) -> Permit:
        return self._host.permit

    @property
    def agent(self) -> Agent:
        return self._host.agent

    @property
    def model(self) -> ModelChoice:
        return self._host.model

    @property
    def takes_images(self) -> bool:
        return self._host.takes_images

    @property
    def is_lean(self) -> bool:
        return self._host.is_lean

    @property
    def max_text_bytes(self) -> int:
        return self._host.max_text_bytes

    @property
    def workdir(self) -> Workdir:
        return self._host.workdir

    @cached_property
    def meter(self) -> BudgetMeter:
        return BudgetMeter(self._crew, self.run, self.transaction_if_running)

    def begin(self, *, repeatable: bool) -> None:
        with self.transaction_if_running() as run:
            if not self._row.id and self._store.inbox.has_steer(run.session, run.id):
                raise Refusal(SKIPPED)
            self._store.calls.update(self._ensure_stored(), in_flight=not repeatable)
            self._host.show_activity(self.requested.name)

    def cancel_if_withdrawn(self, tool: Tool) -> AbstractAsyncContextManager[None]:
        return _cancel_if_withdrawn(self._crew, self._host, self._active, tool)

    async def end(self, result: ToolResult) -> None:
        while True:
            try:
                return await self._store_result(result)
            except WriteFailed as write_error:  # it has happened, so giving up would make its outcome unknown
                await self._crew.clock.sleep(write_error.retry_seconds)

    async def _store_result(self, result: ToolResult) -> None:
        store, text = self._store, result.text
        async with (
            store.files.stage(image.data for image in result.images) as pictures,
            store.files.stage(file.data for file in result.files) as contents,
        ):
            with self.transaction_if_running() as run:
                try:
                    attach_files(self._crew, run, result.files, contents)
                except Refusal as why:
                    text = format_tool_error(why)
                images = tuple(
                    Image(image.media_type, store.files.add(self.requested.name, content, run.session))
                    for image, content in zip(result.images, pictures, strict=True)
                )
                store.calls.update(self._ensure_stored(), in_flight=False, result=text, images=images)
                store.runs.update(run, resumes=0)

    def ask(self, question: str, choices: Sequence[str] = ()) -> str:
        key, asked = self.call_key, self._store.questions.find_by_key(self.run.id, self.call_key)
        if asked and asked.approval:  # `tools.approve` names the tool that asks
            asked = self._store.questions.find_by_key(self.run.id, key := f"{key}:answer")
        if asked:
            if asked.answer is None:
                raise Refusal("Nobody answered in time. Go on with your best judgement, and say what you assumed.")
            return asked.answer
        with self.transaction_if_running() as run:
            text = interim_text.compose_question(self._crew, run, extract_visible_text(question))
            questions.ask_question(self._crew, run, key, self.position, text, choices)
            self._store.calls.update(self._row, in_flight=False)  # it has done nothing yet
        raise Suspended

    def require_approval(self, action: str, *, outside: bool = True) -> None:
        with self.transaction_if_running() as run:
            if questions.check_approval(self._crew, run, self.call_key, self.position, action, outside=outside):
                return
            self._store.calls.update(self._row, in_flight=False)
        raise Suspended

    def _ensure_stored(self) -> StoredCall:
        return self._row if self._row.id else self._store.calls.add(self._row)


def cancel_withdrawn_model_call(crew: Crew, host: Host) -> None:
    """Cancel the model call if new settings no longer allow its model.

    The step then starts again, on one that is allowed.
    """
    with suppress(Refusal):
        permit = permissions.require_run_permit(crew, host.run)
        if host.agent.acp or permit.may_keep_model(crew.settings.agents[host.run.agent], host.session, host.run.model):
            return
    crew.scheduler.interrupt(host.run)


@asynccontextmanager
async def _cancel_if_withdrawn(crew: Crew, host: Host, active: ActiveRun, tool: Tool) -> AsyncIterator[None]:
    """Cancel the block and raise `Forbidden` if new settings no longer allow the tool. The run itself goes on."""

    def look() -> None:
        agent = crew.settings.agents.get(host.run.agent)
        if not (
            cut.expired()
            or (agent and permissions.get_run_permit(crew, host.run).filter_tools(agent, host.session, [tool]))
        ):
            cut.reschedule(0)

    try:
        async with asyncio.timeout(None) as cut:
            with active.on_new_settings(look):
                yield
    except TimeoutError:
        if not cut.expired():
            raise
        raise Forbidden(WITHDRAWN) from None
