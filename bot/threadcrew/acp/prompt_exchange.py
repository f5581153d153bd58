"""Builds one prompt for an external agent, and follows it to its answer.

The session's memo counts what the agent has been sent, so that a restart loses and repeats nothing.
"""

import asyncio
import hashlib
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from acp import schema

from threadcrew.core.agent.interfaces import ExternalHost
from threadcrew.core.agent.loop import UNKNOWN_OUTCOME, format_tool_error
from threadcrew.core.errors import Refusal, Suspended
from threadcrew.core.formatting import format_duration, to_one_line
from threadcrew.core.i18n import N_, _
from threadcrew.core.llm import compaction
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.llm.transcript import Message
from threadcrew.core.records import PlanStep

from .acp_client import AcpClient, PermissionRequest, RequestDeclined, SessionUpdate
from .acp_process import AcpFailed
from .step_recorder import NO_RESULT, AcpToolCall, StepRecorder

SESSION_KEY, SENT_COUNT_KEY, PERSONA_KEY = "acp:session", "acp:told", "acp:persona"
DIGEST_KEY = "acp:digest"  # of what was sent
CONTINUE_PROMPT = "You were interrupted. Continue the task from where it stopped, and give the complete result."
_HISTORY_TOKENS = 20_000
_KEPT_MESSAGES = 200
_MAX_IMAGES = 10

SILENT_SECONDS = 15 * 60
CANCEL_SECONDS = 5
_APPROVAL_COUNT_KEY = "acp:verdicts"
_EARLY_STOP_REASONS = {
    "max_tokens": N_("The external agent stopped at its own limit on tokens."),
    "max_turn_requests": N_("The external agent stopped at its own limit on model calls."),
    "refusal": N_("The external agent refused to go on."),
    "cancelled": N_("The external agent stopped before it had finished."),
}


def reset_session(host: ExternalHost, session: str | None) -> None:
    """Record the agent's session as new or incomplete, so that the next prompt sends everything."""
    with host.ctx.transaction_if_running():
        host.memo.set(SESSION_KEY, session)
        host.memo.set(SENT_COUNT_KEY, None)
        host.memo.set(PERSONA_KEY, None)


def abandon_outdated_session(host: ExternalHost) -> bool:
    """Give up the agent's session if it holds words that are now erased or hidden, and return whether it did."""
    sent_count, digest = host.memo.get(SENT_COUNT_KEY), host.memo.get(DIGEST_KEY)
    if not (sent_count and digest) or digest == host.digest_transcript(int(sent_count)):
        return False
    reset_session(host, None)
    return True


def last_assistant_text(host: ExternalHost) -> str:
    return next((each.text for each in reversed(host.transcript) if each.role == "assistant" and each.text.strip()), "")


class PromptContent:
    """The blocks of one prompt: what the agent has not been sent yet.

    They count as sent only once the agent is seen to act on them.
    """

    def __init__(self, host: ExternalHost, notes: Sequence[str]) -> None:
        sent_count = _drop_old_messages(host)
        messages, persona = host.transcript, host.system_prompt()
        self._memo = {SENT_COUNT_KEY: str(len(messages)), PERSONA_KEY: hashlib.sha256(persona.encode()).hexdigest()}
        self._memo[DIGEST_KEY] = host.digest_transcript(len(messages))
        parts = [persona] if host.memo.get(PERSONA_KEY) != self._memo[PERSONA_KEY] else []
        if not sent_count:
            sent_count = max((index + 1 for index, message in enumerate(messages) if message.role != "user"), default=0)
            parts += _format_history(host, messages[:sent_count])
        unsent = [message for message in messages[sent_count:] if message.role == "user"]
        parts += [*notes, *([message.text for message in unsent] or [CONTINUE_PROMPT])]
        self.blocks = [{"type": "text", "text": "\n\n".join(parts)}]
        self._images = [image for message in unsent for image in message.images][-_MAX_IMAGES:]

    async def add_images(self, host: ExternalHost) -> None:
        for image in self._images:
            if data := await host.load_image(image):
                self.blocks.append({"type": "image", "mimeType": image.media_type, "data": b64encode(data).decode()})

    def mark_sent(self, host: ExternalHost) -> None:
        """Store that the agent has this prompt, so that the next one starts after it."""
        if self._memo:
            with host.ctx.transaction_if_running():
                for name, value in self._memo.items():
                    host.memo.set(name, value)
            self._memo = {}


def _drop_old_messages(host: ExternalHost) -> int:
    """Drop the oldest messages of a long transcript, and return how many of the rest the agent has been sent.

    The agent compacts its own history, so ours need only be bounded.
    """
    sent_count = int(host.memo.get(SENT_COUNT_KEY) or 0)
    if (excess := min(len(host.transcript) - _KEPT_MESSAGES, sent_count - 1)) <= 0:
        return sent_count
    with host.ctx.transaction_if_running():
        host.drop_oldest(excess)
        host.memo.set(SENT_COUNT_KEY, str(sent_count - excess))
        host.memo.set(DIGEST_KEY, host.digest_transcript(sent_count - excess))
    return sent_count - excess


def _format_history(host: ExternalHost, messages: Sequence[Message]) -> list[str]:
    if not messages:
        return []
    written = compaction.format_for_summary(messages, _HISTORY_TOKENS)
    lead = "Your own record of this conversation could not be reloaded in full. This is how it went so far:"
    return [lead, wrap_in_tag("earlier", written)]


class PromptExchange:
    """One prompt, from its sending to its answer. It outlives the run's task when the run waits for an approval."""

    def __init__(self, host: ExternalHost, client: AcpClient, content: PromptContent) -> None:
        self._client, self._content = client, content
        info = client.handshake.agent_info
        self._recorder = StepRecorder(host, to_one_line(info.name, 60) if info else "external")
        self._pending_permission: tuple[PermissionRequest, AcpToolCall] | None = None
        self._unanswered_denial = ""  # until the agent next says something
        self._sent = False
        self.awaits_approval = False

    async def wait_for_answer(self, host: ExternalHost) -> Message | None:
        """Send the prompt if that is still to do, and return its answer.

        Returns None if there are new messages for the agent; the caller must then `cancel` the prompt.
        """
        self.awaits_approval = False
        with self._recorder.meter_usage(host):
            if not self._sent:
                self._sent = True
                self._client.send_prompt(self._content.blocks)
            async with host.interruptible():
                return await self._process_events(host)
        return None

    async def cancel(self, host: ExternalHost) -> bool:
        """Cancel the prompt, and return whether the agent is fit to take another."""
        await self._client.cancel_prompt()
        event = None
        with self._recorder.meter_usage(host, charge=False), suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_SECONDS):
                while isinstance(event := await self._client.events.get(), SessionUpdate | PermissionRequest):
                    if isinstance(event, PermissionRequest):
                        event.answer(None)
                    else:
                        self._record_event(host, event)
        self._recorder.finish(UNKNOWN_OUTCOME)
        # A cancelled model call often surfaces as an error, from an agent that is otherwise well.
        return isinstance(event, schema.PromptResponse | RequestDeclined)

    async def _process_events(self, host: ExternalHost) -> Message | None:
        while True:
            self._answer_permission(host)
            if self._recorder.is_between_steps and self._client.events.empty() and host.has_unread():
                return None
            try:
                async with asyncio.timeout(SILENT_SECONDS):
                    event = await self._client.events.get()
            except TimeoutError:
                raise self._client.process.make_error(
                    _("The external agent was silent for {duration}.", duration=format_duration(SILENT_SECONDS))
                ) from None
            if isinstance(event, AcpFailed):
                raise event
            if not isinstance(event, schema.AgentMessageChunk):
                await host.retry_until_stored(
                    partial(_check_store_is_writable, host)
                )  # a failed write would end the agent
            if isinstance(event, schema.PromptResponse):
                self._content.mark_sent(host)
                if self._unanswered_denial and event.stop_reason in ("end_turn", "cancelled"):
                    # Codex and opencode stop at a denial, and wait to be told what to do instead.
                    denial, self._unanswered_denial = self._unanswered_denial, ""
                    self._client.send_prompt([{"type": "text", "text": f"{denial}\n\n{CONTINUE_PROMPT}"}])
                    continue
                if event.stop_reason in _EARLY_STOP_REASONS:
                    raise self._client.process.make_error(_EARLY_STOP_REASONS[event.stop_reason])
                return self._recorder.finish(NO_RESULT)
            self._record_event(host, event)

    def _record_event(self, host: ExternalHost, event: SessionUpdate | PermissionRequest) -> None:
        if isinstance(event, schema.UsageUpdate):
            self._recorder.update_usage(event)
            return
        self._content.mark_sent(host)
        if isinstance(event, schema.AgentMessageChunk):
            self._unanswered_denial = ""
            self._recorder.add_text(event)
        elif isinstance(event, schema.AgentPlanUpdate):
            host.show_plan([PlanStep(entry.content, entry.status) for entry in event.entries])
        elif isinstance(event, PermissionRequest):
            self._pending_permission = event, self._recorder.update_call(event.request.tool_call)
        else:
            self._recorder.update_call(event)

    def _answer_permission(self, host: ExternalHost) -> None:
        """Answer the pending permission request, or suspend the run until an approver has. An approval names its action
        and its place in the count, so it serves that action once, even after a crash.

        The agent's "always" options are never chosen: it would keep them for other runs and other members.
        """
        if self._pending_permission is None:
            return
        (permission, call), approval_count = self._pending_permission, int(host.memo.get(_APPROVAL_COUNT_KEY) or 0)
        try:
            host.require_approval(call.describe_for_approver(), key=f"acp:{approval_count}:{call.fingerprint()}")
            choice = "allow_once"
        except Refusal as refusal:
            choice, call.result = "reject_once", format_tool_error(refusal)
            self._unanswered_denial = f"{refusal}\n{call.title}"  # a path in front would pass for a slash command
        except Suspended:
            self.awaits_approval = True
            raise
        host.memo.set(_APPROVAL_COUNT_KEY, str(approval_count + 1))
        self._pending_permission = None
        permission.answer(choice)
        self._recorder.record_finished_calls()


def _check_store_is_writable(host: ExternalHost) -> None:
    with host.ctx.transaction_if_running():
        pass
