"""The demo's scripted model and its tour.

The model understands nothing: each agent plays its part, through the real engine and tools.
"""

import asyncio
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.tools import Audio
from threadcrew.config.settings import Agent, DocumentSource
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.llm.models import CostQuote, Meter, ModelTraits, Prompt, Usage
from threadcrew.core.llm.transcript import Message, ToolCall, estimate_tokens

from .message_board import MessageKind, Room
from .user import TerminalUser

MODEL = "demo/scripted"
REQUEST = "Our login page needs a rate limit. Split the work."
CORRECTION = "Count per account, not per address."
FACT = "Remember that I use Windows."
QUESTION = "How do I unlock an account?"
HANDBOOK = DocumentSource(Path(__file__).parent / "handbook", url="https://example.com/handbook")
SUGGESTIONS = """`@coder anything` sends back a file
`@researcher anything` asks you a question
`/subagents spawn reviewer anything --thread` is slow: steer it, or kill it
`/memory list` shows what is remembered of you
`/help` lists the commands"""

_RESEARCH_TASK = "Compare ways to limit logins"
_LIMITER_SOURCE = """def allow({key}, now):
    log = tries[{key}]
    log.append(now)
    return sum(t > now - 60 for t in log) <= 5
"""
_WORD_SECONDS = 0.07
_STALL_SECONDS = 90

ScriptedCall = tuple[str, dict[str, object]]

_READING_SECONDS = 2.5


@dataclass(frozen=True)
class ScriptedReply:
    """What the scripted model says and calls in one step."""

    text: str = ""
    calls: Sequence[ScriptedCall] = ()
    stalls: bool = False  # it stalls after its first paragraph, which leaves time to steer or kill it


class ScriptedModels:
    """Stands in for the providers, and streams each agent's scripted replies."""

    def __init__(self, pace: float = 1) -> None:
        """`pace` scales the time that a word takes."""
        self._word_seconds = _WORD_SECONDS * pace

    def resolve(self, agent: Agent, name: str, allowed: tuple[str, ...] | None) -> str:
        if name.strip() not in (MODEL, "scripted"):
            raise Refusal(f"The demo has one model: `{MODEL}`.")
        return MODEL

    def choices(self, agent: Agent, allowed: tuple[str, ...] | None) -> Sequence[str]:
        return [MODEL]

    def traits(self, agent: Agent, model: str) -> ModelTraits:
        return ModelTraits(context_window=1_000_000, max_output=4000, takes_images=False, priced=False, searches=False)

    async def transcribe(self, agent: Agent, audio: Audio, recording: File, meter: Meter) -> str:
        raise RunFailed("The scripted model cannot hear.")

    async def search(self, agent: Agent, model: str, query: str, meter: Meter) -> str:
        raise RunFailed("The scripted model cannot search.")

    async def complete(self, agent: Agent, model: ModelChoice, prompt: Prompt, meter: Meter) -> Message:
        scripted = _SCRIPTS[agent.id](prompt.messages)
        calls = (ToolCall(f"call_{n}", name, json.dumps(given)) for n, (name, given) in enumerate(scripted.calls))
        reply = Message("assistant", scripted.text, calls=tuple(calls))
        usage = Usage(estimate_tokens(prompt.messages), estimate_tokens([reply]))
        hold = await meter.reserve(CostQuote(MODEL, usage, lambda: usage))
        try:
            await asyncio.sleep(self._word_seconds * 8)
            for word in re.findall(r"\S+\s*", scripted.text):
                hold.add_text(word)
                await asyncio.sleep(_STALL_SECONDS if scripted.stalls and word.endswith("\n\n") else self._word_seconds)
        finally:
            hold.settle(usage)
        return reply


def _user_texts(messages: Sequence[Message]) -> list[str]:
    return [message.text for message in messages if message.role == "user"]


def _main_reply(messages: Sequence[Message]) -> ScriptedReply:
    last = _user_texts(messages)[-1].rpartition("</crew:recent_messages>")[2]
    if REQUEST in last and messages[-1].role == "user":
        tasks: list[dict[str, object]] = [
            {"agentId": "researcher", "task": _RESEARCH_TASK},
            {"agentId": "reviewer", "task": "Audit every file in the repository"},
            {"agentId": "coder", "task": "Write the limiter", "thread": True},
        ]
        return ScriptedReply(
            "Three of us are on it.", [*(("sessions_spawn", task) for task in tasks), ("sessions_yield", {})]
        )
    if last.endswith(FACT):
        return (
            ScriptedReply("Noted.")
            if messages[-1].role == "tool"
            else ScriptedReply(calls=[("memory_save", {"text": "Uses Windows"})])
        )
    if last.endswith(QUESTION):
        return _handbook_reply(messages)
    woken = len(messages) > 1 and messages[-2].role == "tool"
    if woken and (outcomes := re.findall(r'<crew:outcome run="(#\d+)" agent="(\w+)" status="([\w ]+)"', last)):
        lines = (
            f"- **{run} {name}** {_DONE_SUMMARIES[name] if how == 'done' else f'ended: {how}'}"
            for run, name, how in outcomes
        )
        return ScriptedReply("\n".join(["Here is where we stand:", *lines]))
    return ScriptedReply(
        f"I am a scripted model, so I cannot answer that. `threadcrew chat` uses a real one. Try:\n{SUGGESTIONS}"
    )


def _handbook_reply(messages: Sequence[Message]) -> ScriptedReply:
    """Search the handbook, then answer from it.

    Both the system and the command come out of the prompt: the one from a memory, the other from the search.
    """
    if messages[-1].role == "user":
        return ScriptedReply(calls=[("memory_search", {"query": "unlock account"})])
    system = "Windows" if "] Uses Windows" in _user_texts(messages)[-1] else "Linux"
    if found := re.search(rf"(https://[^\]]+)\].*?(On {system}, [^\n]+)", messages[-1].text, re.S):
        return ScriptedReply(f"{found[2]}\nSource: {found[1]}")
    return ScriptedReply("The handbook does not say.")


def _coder_reply(messages: Sequence[Message]) -> ScriptedReply:
    user_texts = _user_texts(messages)
    key = "account" if len(user_texts) > 1 else "address"
    source = _LIMITER_SOURCE.format(key=key)
    if messages[-1].role == "tool":
        return ScriptedReply(f"Five tries a minute for each {key}:\n```python\n{source}```")
    if len(user_texts) == 1 and "Write the limiter" in user_texts[0]:
        return ScriptedReply(
            "I will count the tries from each IP address in a sliding window.\n\nThat is the plan.", stalls=True
        )
    opening = (
        "Got it: one counter for each account." if len(user_texts) > 1 else "My script knows one task: a rate limiter."
    )
    return ScriptedReply(
        opening, [("write", {"path": "limiter.py", "content": source}), ("attach", {"path": "limiter.py"})]
    )


def _researcher_reply(messages: Sequence[Message]) -> ScriptedReply:
    if messages[-1].role == "user" and _RESEARCH_TASK not in messages[-1].text:
        question = {"question": "My script covers rate limits. How much detail?", "choices": ["Brief", "Thorough"]}
        return ScriptedReply(calls=[("ask_user", {**question})])
    verdict = "A **sliding window** suits logins: it allows no burst at the turn of the minute."
    more = "\n- A fixed window is cheaper, but lets twice the limit through.\n- A token bucket suits steady traffic."
    return ScriptedReply(verdict + (more if "Thorough" in messages[-1].text else ""))


def _reviewer_reply(messages: Sequence[Message]) -> ScriptedReply:
    if len(_user_texts(messages)) > 1:
        return ScriptedReply(
            "I will keep it short, then. One scripted finding: the error tells whether an account exists."
        )
    if messages[-1].role == "user":
        steps = {"List the files": "completed", "Read each one": "in_progress", "Rank the findings": "pending"}
        plan = [{"step": step, "status": status} for step, status in steps.items()]
        return ScriptedReply(calls=[("update_plan", {"plan": plan}), ("grep", {"pattern": "password"})])
    return ScriptedReply(
        "Starting with the first of 4,000 files.\n\nMy script ends here, with nothing found.", stalls=True
    )


_SCRIPTS = {"main": _main_reply, "coder": _coder_reply, "researcher": _researcher_reply, "reviewer": _reviewer_reply}
_DONE_SUMMARIES = {"coder": "wrote `limiter.py`", "researcher": "advises a sliding window", "reviewer": "has reported"}


async def play_tour(
    user: TerminalUser, *, pace: float = 1, show_room: Callable[[Room], object] = lambda room: None
) -> None:
    """Type the tour as a user would: a fan-out, a steer, a kill, a memory and a cited answer.

    Every wait also ends once the crew is idle, for the user may step in.
    """
    board, channel = user.board, user.channel

    async def narrate(text: str) -> None:
        await asyncio.sleep(_READING_SECONDS * pace)
        show_room(channel)
        board.add_note(channel, text)
        await asyncio.sleep(_READING_SECONDS * pace / 2)

    def threads() -> list[Room]:
        return [room for room in board.rooms.values() if room.parent and room.entries]

    def has_board() -> bool:
        return any(entry.kind is MessageKind.CARD and entry.buttons for entry in channel.entries.values())

    board.add_note(channel, "The model in this demo is **scripted**. The engine and the tools are real.")
    await asyncio.sleep(_READING_SECONDS * pace / 2)
    await user.submit(channel, REQUEST)
    await user.wait_until(lambda: (threads() and has_board()) or user.is_idle)

    await narrate("The coder is on the wrong track. A steer cuts in at once.")
    await user.submit(channel, f"/subagents steer 3 {CORRECTION}")
    await asyncio.sleep(_READING_SECONDS * pace / 2)
    for thread in threads()[:1]:
        show_room(thread)
    await user.wait_until(lambda: not user.engine.is_live(channel.id, 3))

    await narrate("The reviewer would take all day. A kill is immediate, and final.")
    await user.submit(channel, "/subagents kill 2")
    await user.wait_until(lambda: user.is_idle)

    await narrate("It remembers you, and answers from your documents.")
    for text in (FACT, QUESTION):
        await user.submit(channel, text)
        await user.wait_until(lambda: user.is_idle)
