"""What a harness has yet to be told. The session's memo keeps count, so that a restart loses and repeats nothing."""

import hashlib
from base64 import b64encode
from collections.abc import Sequence

from threadcrew.core.agent.interfaces import Host
from threadcrew.core.llm import compaction
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.llm.transcript import Message

SESSION, TOLD, PERSONA = "acp:session", "acp:told", "acp:persona"
CONTINUE = "You were interrupted. Continue the task from where it stopped, and give the complete result."
_EARLIER_TOKENS = 20_000
_KEPT_MESSAGES = 200
_MAX_IMAGES = 10


def start_over(host: Host, session: str) -> None:
    """The harness's session is a new one, or has gaps, so it is told everything."""
    with host.transaction_if_running():
        host.memo.set(SESSION, session)
        host.memo.set(TOLD, None)
        host.memo.set(PERSONA, None)


def last_said(host: Host) -> str:
    return next((each.text for each in reversed(host.transcript) if each.role == "assistant" and each.text.strip()), "")


class Briefing:
    """One prompt. It counts as told only once the harness is seen to act on it."""

    def __init__(self, host: Host, notes: Sequence[str]) -> None:
        told = _drop_old_messages(host)
        messages, persona = host.transcript, host.system_prompt()
        self._memo = {TOLD: str(len(messages)), PERSONA: hashlib.sha256(persona.encode()).hexdigest()}
        parts = [persona] if host.memo.get(PERSONA) != self._memo[PERSONA] else []
        if not told:
            told = max((index + 1 for index, message in enumerate(messages) if message.role != "user"), default=0)
            parts += _earlier(host, messages[:told])
        news = [message for message in messages[told:] if message.role == "user"]
        parts += [*notes, *([message.text for message in news] or [CONTINUE])]
        self.blocks = [{"type": "text", "text": "\n\n".join(parts)}]
        self._images = [image for message in news for image in message.images][-_MAX_IMAGES:]

    async def add_images(self, host: Host) -> None:
        for image in self._images:
            if data := await host.load_image(image):
                self.blocks.append({"type": "image", "mimeType": image.media_type, "data": b64encode(data).decode()})

    def mark_told(self, host: Host) -> None:
        if self._memo:
            with host.transaction_if_running():
                for name, value in self._memo.items():
                    host.memo.set(name, value)
            self._memo = {}


def _drop_old_messages(host: Host) -> int:
    """The harness compacts its own history, so ours need only be bounded. Returns how many of the rest are told."""
    told = int(host.memo.get(TOLD) or 0)
    if (excess := min(len(host.transcript) - _KEPT_MESSAGES, told - 1)) <= 0:
        return told
    with host.transaction_if_running():
        host.drop_oldest(excess)
        host.memo.set(TOLD, str(told - excess))
    return told - excess


def _earlier(host: Host, messages: Sequence[Message]) -> list[str]:
    if not messages:
        return []
    written = f"{host.session.summary}\n\n{compaction.format_for_summary(messages, _EARLIER_TOKENS)}".strip()
    lead = "Your own record of this conversation could not be reloaded in full. This is how it went so far:"
    return [lead, wrap_in_tag("earlier", written)]
