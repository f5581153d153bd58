"""One tool call: its row, and what its tool may ask of the run."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.settings import Agent
from threadcrew.core.errors import DiskTrouble, Refusal, Suspended
from threadcrew.core.host import Host
from threadcrew.core.loop import failure
from threadcrew.core.permit import Permit
from threadcrew.core.records import Call, Run
from threadcrew.core.speech import spoken
from threadcrew.core.tools import Result, Tool
from threadcrew.core.transcript import Image, ToolCall
from threadcrew.core.workdir import Workdir

from ..crew import Crew
from ..posts.result_files import attach
from ..runs import questions, unsaid
from ..scheduler import Seat
from . import withdrawing
from .meter import Meter

SKIPPED = "Not run: new instructions arrived first. They follow."


class CallContext:
    def __init__(self, crew: Crew, host: Host, seat: Seat, asked: ToolCall, row: Call) -> None:
        """`row` is stored once the call begins."""
        self._crew, self._store, self._host, self._row = crew, crew.store, host, row
        self._seat = seat
        self.request, self.session, self.owning = host.request, host.session, host.owning
        self.checkout = host.checkout
        self.asked, self.in_flight = asked, row.in_flight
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
    def meter(self) -> Meter:
        return Meter(self._crew, self.run, self.owning)

    def begin(self, *, repeatable: bool) -> None:
        with self.owning() as run:
            if not self._row.id and self._store.inbox.has_steer(run.session, run.id):
                raise Refusal(SKIPPED)
            self._store.calls.update(self._stored(), in_flight=not repeatable)
            self._host.show_activity(self.asked.name)

    def while_allowed(self, tool: Tool) -> AbstractAsyncContextManager[None]:
        return withdrawing.while_allowed(self._crew, self._host, self._seat, tool)

    async def end(self, result: Result) -> None:
        while True:
            try:
                return await self._store_result(result)
            except DiskTrouble as trouble:  # it has happened, so giving up would make its outcome unknown
                await self._crew.clock.sleep(trouble.retry_seconds)

    async def _store_result(self, result: Result) -> None:
        store, text = self._store, result.text
        async with (
            store.files.staged(image.data for image in result.images) as pictures,
            store.files.staged(file.data for file in result.files) as contents,
        ):
            with self.owning() as run:
                try:
                    attach(self._crew, run, result.files, contents)
                except Refusal as why:
                    text = failure(why)
                images = tuple(
                    Image(image.media_type, store.files.add(self.asked.name, content, run.session))
                    for image, content in zip(result.images, pictures, strict=True)
                )
                store.calls.update(self._stored(), in_flight=False, result=text, images=images)
                store.runs.update(run, resumes=0)

    def ask(self, question: str, choices: Sequence[str] = ()) -> str:
        key, asked = self.call_key, self._store.questions.asked_at(self.run.id, self.call_key)
        if asked and asked.approval:  # `tools.approve` names the tool that asks
            asked = self._store.questions.asked_at(self.run.id, key := f"{key}:answer")
        if asked:
            if asked.answer is None:
                raise Refusal("Nobody answered in time. Go on with your best judgement, and say what you assumed.")
            return asked.answer
        with self.owning() as run:
            text = unsaid.take_with_question(self._crew, run, spoken(question))
            questions.ask(self._crew, run, key, text, choices)
            self._store.calls.update(self._row, in_flight=False)  # it has done nothing yet
        raise Suspended

    def approve(self, action: str, *, outside: bool = True) -> None:
        with self.owning() as run:
            if questions.is_approved(self._crew, run, self.call_key, action, outside=outside):
                return
            self._store.calls.update(self._row, in_flight=False)
        raise Suspended

    def _stored(self) -> Call:
        return self._row if self._row.id else self._store.calls.add(self._row)
