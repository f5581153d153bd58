"""One prompt, from its sending to its answer. It outlives the run's task when the run waits for an approval."""

import asyncio
from contextlib import suppress
from functools import partial

from acp import schema

from threadcrew.core.agent.interfaces import Host
from threadcrew.core.agent.loop import UNKNOWN_OUTCOME, format_tool_error
from threadcrew.core.errors import Refusal, Suspended
from threadcrew.core.formatting import format_duration, to_one_line
from threadcrew.core.llm.transcript import Message

from .briefing import Briefing
from .calls import Call
from .client import Declined, Harness, Permission, Update
from .pipe import HarnessFailed
from .recorder import NO_RESULT, Recorder

SILENT_SECONDS = 15 * 60
CANCEL_SECONDS = 5
_VERDICTS = "acp:verdicts"
_CUT_SHORT = {
    "max_tokens": "stopped at its own limit on tokens",
    "max_turn_requests": "stopped at its own limit on model calls",
    "refusal": "refused to go on",
    "cancelled": "stopped before it had finished",
}


class Turn:
    def __init__(self, host: Host, harness: Harness, briefing: Briefing) -> None:
        self._harness, self._briefing = harness, briefing
        info = harness.about.agent_info
        self._recorder = Recorder(host, to_one_line(info.name, 60) if info else "external")
        self._asking: tuple[Permission, Call] | None = None
        self._sent = False
        self.waiting = False

    async def follow(self, host: Host) -> Message | None:
        """The answer; or None if there is more to tell the harness, which must then be made to `stop`."""
        self.waiting = False
        with self._recorder.metered(host):
            if not self._sent:
                self._sent = True
                self._harness.prompt(self._briefing.blocks)
            async with host.interruptible():
                return await self._until_answered(host)
        return None

    async def stop(self, host: Host) -> bool:
        """Cancel the prompt. False if the harness is not fit to take another."""
        await self._harness.cancel()
        event = None
        with self._recorder.metered(host, charge=False), suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_SECONDS):
                while isinstance(event := await self._harness.events.get(), Update | Permission):
                    if isinstance(event, Permission):
                        event.answer(None)
                    else:
                        self._take(host, event)
        self._recorder.finish(UNKNOWN_OUTCOME)
        # A cancelled model call often surfaces as an error, from a harness that is otherwise well.
        return isinstance(event, schema.PromptResponse | Declined)

    async def _until_answered(self, host: Host) -> Message | None:
        while True:
            self._decide(host)
            if self._recorder.between_steps and self._harness.events.empty() and host.has_unread():
                return None
            try:
                async with asyncio.timeout(SILENT_SECONDS):
                    event = await self._harness.events.get()
            except TimeoutError:
                raise self._harness.pipe.failure(f"was silent for {format_duration(SILENT_SECONDS)}") from None
            if isinstance(event, HarnessFailed):
                raise event
            if not isinstance(event, schema.AgentMessageChunk):
                await host.retry_until_stored(partial(_try_the_store, host))  # a failed write would end the harness
            if isinstance(event, schema.PromptResponse):
                self._briefing.mark_told(host)
                if event.stop_reason in _CUT_SHORT:
                    raise self._harness.pipe.failure(_CUT_SHORT[event.stop_reason])
                return self._recorder.finish(NO_RESULT)
            self._take(host, event)

    def _take(self, host: Host, event: Update | Permission) -> None:
        if isinstance(event, schema.UsageUpdate):
            self._recorder.measure(event)
            return
        self._briefing.mark_told(host)
        if isinstance(event, schema.AgentMessageChunk):
            self._recorder.hear(event)
        elif isinstance(event, Permission):
            self._asking = event, self._recorder.note(event.request.tool_call)
        else:
            self._recorder.note(event)

    def _decide(self, host: Host) -> None:
        """An approval names its action and its place in the count, so it serves that action once, even after a crash.

        The harness's "always" options are never chosen: it would keep them for other runs and other members.
        """
        if self._asking is None:
            return
        (permission, call), verdicts = self._asking, int(host.memo.get(_VERDICTS) or 0)
        try:
            host.require_approval(call.action(), key=f"acp:{verdicts}:{call.fingerprint()}")
            choice = "allow_once"
        except Refusal as refusal:
            choice, call.result = "reject_once", format_tool_error(refusal)
        except Suspended:
            self.waiting = True
            raise
        host.memo.set(_VERDICTS, str(verdicts + 1))
        self._asking = None
        permission.answer(choice)
        self._recorder.advance()


def _try_the_store(host: Host) -> None:
    with host.transaction_if_running():
        pass
