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
from threadcrew.config.settings import Agent, DocumentRoot
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.i18n import N_, _, localize
from threadcrew.core.llm.models import CostQuote, Meter, ModelTraits, Prompt, Usage
from threadcrew.core.llm.transcript import Message, ToolCall, estimate_tokens
from threadcrew.core.status import Status

from .scrollback import MessageKind, Room
from .user import TerminalUser

MODEL = "demo/scripted"
REQUEST = N_("Our login page needs a rate limit. Split the work.")
CORRECTION = N_("Count per account, not per address.")
FACT = N_("Remember that I use Windows.")
QUESTION = N_("How do I unlock an account?")
HANDBOOK = DocumentRoot(Path(__file__).parent / "handbook", url="https://example.com/handbook")
SUGGESTIONS = N_("""`@coder anything` sends back a file
`@researcher anything` asks you a question
`/subagents spawn reviewer anything --thread` is slow: steer it, or kill it
`/memory list` shows what is remembered of you
`/help` lists the commands""")

_RESEARCH_TASK = N_("Compare ways to limit logins")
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
            raise Refusal(_("The demo has one model: `{model}`.", model=MODEL))
        return MODEL

    def choices(self, agent: Agent, allowed: tuple[str, ...] | None) -> Sequence[str]:
        return [MODEL]

    def traits(self, agent: Agent, model: str) -> ModelTraits:
        return ModelTraits(context_window=1_000_000, max_output=4000, takes_images=False, priced=False, searches=False)

    async def transcribe(self, agent: Agent, audio: Audio, recording: File, meter: Meter) -> str:
        raise RunFailed(_("The scripted model cannot hear."))

    async def search(self, agent: Agent, model: str, query: str, meter: Meter) -> str:
        raise RunFailed(_("The scripted model cannot search."))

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
    if localize(REQUEST) in last and messages[-1].role == "user":
        tasks: list[dict[str, object]] = [
            {"agentId": "researcher", "task": localize(_RESEARCH_TASK)},
            {"agentId": "reviewer", "task": _("Audit every file in the repository")},
            {"agentId": "coder", "task": _("Write the limiter"), "thread": True},
        ]
        return ScriptedReply(
            _("Three of us are on it."), [*(("sessions_spawn", task) for task in tasks), ("sessions_yield", {})]
        )
    if last.endswith(localize(FACT)):
        return (
            ScriptedReply(_("Noted."))
            if messages[-1].role == "tool"
            else ScriptedReply(calls=[("memory_save", {"text": _("Uses Windows")})])
        )
    if last.endswith(localize(QUESTION)):
        return _handbook_reply(messages)
    woken = len(messages) > 1 and messages[-2].role == "tool"
    if woken and (outcomes := re.findall(r'<crew:outcome run="(#\d+)" agent="(\w+)" status="([\w ]+)"', last)):
        lines = (
            f"- **{run} {name}** "
            + (localize(_DONE_SUMMARIES[name]) if how == "done" else _("ended: {status}", status=Status(how).label))
            for run, name, how in outcomes
        )
        return ScriptedReply("\n".join([_("Here is where we stand:"), *lines]))
    return ScriptedReply(
        _(
            "I am a scripted model, so I cannot answer that. `threadcrew chat` uses a real one. Try:\n{suggestions}",
            suggestions=SUGGESTIONS,
        )
    )


def _handbook_reply(messages: Sequence[Message]) -> ScriptedReply:
    """Search the handbook, then answer from it.

    Both the system and the command come out of the prompt: the one from a memory, the other from the search.
    """
    if messages[-1].role == "user":
        return ScriptedReply(calls=[("memory_search", {"query": "unlock account"})])
    system = "Windows" if "] " + _("Uses Windows") in _user_texts(messages)[-1] else "Linux"
    if found := re.search(rf"(https://[^\]]+)\].*?On {system}, run (`[^`]+`)", messages[-1].text, re.S):
        return ScriptedReply(
            _("On {system}, run {command}.\nSource: {url}", system=system, command=found[2], url=found[1])
        )
    return ScriptedReply(_("The handbook does not say."))


def _coder_reply(messages: Sequence[Message]) -> ScriptedReply:
    user_texts = _user_texts(messages)
    key = "account" if len(user_texts) > 1 else "address"
    source = _LIMITER_SOURCE.format(key=key)
    if messages[-1].role == "tool":
        return ScriptedReply(
            (
                _("Five tries a minute for each account:")
                if key == "account"
                else _("Five tries a minute for each address:")
            )
            + f"\n```python\n{source}```"
        )
    if len(user_texts) == 1 and _("Write the limiter") in user_texts[0]:
        return ScriptedReply(
            _("I will count the tries from each IP address in a sliding window.\n\nThat is the plan."), stalls=True
        )
    opening = (
        _("Got it: one counter for each account.")
        if len(user_texts) > 1
        else _("My script knows one task: a rate limiter.")
    )
    return ScriptedReply(
        opening, [("write", {"path": "limiter.py", "content": source}), ("attach", {"path": "limiter.py"})]
    )


def _researcher_reply(messages: Sequence[Message]) -> ScriptedReply:
    if messages[-1].role == "user" and localize(_RESEARCH_TASK) not in messages[-1].text:
        question = {
            "question": _("My script covers rate limits. How much detail?"),
            "choices": [_("Brief"), _("Thorough")],
        }
        return ScriptedReply(calls=[("ask_user", {**question})])
    verdict = _("A **sliding window** suits logins: it allows no burst at the turn of the minute.")
    more = _("\n- A fixed window is cheaper, but lets twice the limit through.\n- A token bucket suits steady traffic.")
    return ScriptedReply(verdict + (more if _("Thorough") in messages[-1].text else ""))


def _reviewer_reply(messages: Sequence[Message]) -> ScriptedReply:
    if len(_user_texts(messages)) > 1:
        return ScriptedReply(
            _("I will keep it short, then. One scripted finding: the error tells whether an account exists.")
        )
    if messages[-1].role == "user":
        steps = {_("List the files"): "completed", _("Read each one"): "in_progress", _("Rank the findings"): "pending"}
        plan = [{"step": step, "status": status} for step, status in steps.items()]
        return ScriptedReply(calls=[("update_plan", {"plan": plan}), ("grep", {"pattern": "password"})])
    return ScriptedReply(
        _("Starting with the first of 4,000 files.\n\nMy script ends here, with nothing found."), stalls=True
    )


_SCRIPTS = {"main": _main_reply, "coder": _coder_reply, "researcher": _researcher_reply, "reviewer": _reviewer_reply}
_DONE_SUMMARIES = {
    "coder": N_("wrote `limiter.py`"),
    "researcher": N_("advises a sliding window"),
    "reviewer": N_("has reported"),
}


async def play_tour(
    user: TerminalUser, *, pace: float = 1, show_room: Callable[[Room], object] = lambda room: None
) -> None:
    """Type the tour as a user would: a fan-out, a steer, a kill, a memory and a cited answer.

    Every wait also ends once the crew is idle, for the user may step in.
    """
    scrollback, channel = user.scrollback, user.channel

    async def narrate(text: str) -> None:
        await asyncio.sleep(_READING_SECONDS * pace)
        show_room(channel)
        scrollback.add_note(channel, text)
        await asyncio.sleep(_READING_SECONDS * pace / 2)

    def threads() -> list[Room]:
        return [room for room in scrollback.rooms.values() if room.parent and room.entries]

    def has_board() -> bool:
        return any(entry.kind is MessageKind.CARD and entry.buttons for entry in channel.entries.values())

    scrollback.add_note(channel, _("The model in this demo is **scripted**. The engine and the tools are real."))
    await asyncio.sleep(_READING_SECONDS * pace / 2)
    await user.submit(channel, localize(REQUEST))
    await user.wait_until(lambda: (threads() and has_board()) or user.is_idle)

    await narrate(_("The coder is on the wrong track. A steer cuts in at once."))
    await user.submit(channel, f"/subagents steer 3 {localize(CORRECTION)}")
    await asyncio.sleep(_READING_SECONDS * pace / 2)
    for thread in threads()[:1]:
        show_room(thread)
    await user.wait_until(lambda: not user.engine.is_live(channel.id, 3))

    await narrate(_("The reviewer would take all day. A kill is immediate, and final."))
    await user.submit(channel, "/subagents kill 2")
    await user.wait_until(lambda: user.is_idle)

    await narrate(_("It remembers you, and answers from your documents."))
    for text in (localize(FACT), localize(QUESTION)):
        await user.submit(channel, text)
        await user.wait_until(lambda: user.is_idle)
