"""The demo's model. It understands nothing: each agent plays its part, through the real engine and tools."""

import asyncio
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.tools import Audio
from threadcrew.config.settings import Agent, DocumentSource
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.llm.models import CostQuote, Meter, ModelTraits, Prompt, Usage
from threadcrew.core.llm.transcript import Message, ToolCall, estimate_tokens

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

_SURVEY = "Compare ways to limit logins"
_LIMITER = """def allow({key}, now):
    log = tries[{key}]
    log.append(now)
    return sum(t > now - 60 for t in log) <= 5
"""
_WORD_SECONDS = 0.07
_DAWDLE_SECONDS = 90

Call = tuple[str, dict[str, object]]


@dataclass(frozen=True)
class Cue:
    text: str = ""
    calls: Sequence[Call] = ()
    dawdles: bool = False  # it stalls after its first paragraph, which leaves time to steer or kill it


class ScriptedModels:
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
        cue = _PARTS[agent.id](prompt.messages)
        calls = (ToolCall(f"call_{n}", name, json.dumps(given)) for n, (name, given) in enumerate(cue.calls))
        reply = Message("assistant", cue.text, calls=tuple(calls))
        usage = Usage(estimate_tokens(prompt.messages), estimate_tokens([reply]))
        hold = await meter.reserve(CostQuote(MODEL, usage, lambda: usage))
        try:
            await asyncio.sleep(self._word_seconds * 8)
            for word in re.findall(r"\S+\s*", cue.text):
                hold.add_text(word)
                await asyncio.sleep(_DAWDLE_SECONDS if cue.dawdles and word.endswith("\n\n") else self._word_seconds)
        finally:
            hold.settle(usage)
        return reply


def _heard(messages: Sequence[Message]) -> list[str]:
    return [message.text for message in messages if message.role == "user"]


def _main(messages: Sequence[Message]) -> Cue:
    last = _heard(messages)[-1].rpartition("</crew:recent_messages>")[2]
    if REQUEST in last and messages[-1].role == "user":
        tasks: list[dict[str, object]] = [
            {"agentId": "researcher", "task": _SURVEY},
            {"agentId": "reviewer", "task": "Audit every file in the repository"},
            {"agentId": "coder", "task": "Write the limiter", "thread": True},
        ]
        return Cue("Three of us are on it.", [*(("sessions_spawn", task) for task in tasks), ("sessions_yield", {})])
    if last.endswith(FACT):
        return Cue("Noted.") if messages[-1].role == "tool" else Cue(calls=[("memory_save", {"text": "Uses Windows"})])
    if last.endswith(QUESTION):
        return _from_the_handbook(messages)
    woken = len(messages) > 1 and messages[-2].role == "tool"
    if woken and (outcomes := re.findall(r'<crew:outcome run="(#\d+)" agent="(\w+)" status="([\w ]+)"', last)):
        lines = (
            f"- **{run} {name}** {_DONE[name] if how == 'done' else f'ended: {how}'}" for run, name, how in outcomes
        )
        return Cue("\n".join(["Here is where we stand:", *lines]))
    return Cue(
        f"I am a scripted model, so I cannot answer that. `threadcrew chat` uses a real one. Try:\n{SUGGESTIONS}"
    )


def _from_the_handbook(messages: Sequence[Message]) -> Cue:
    """Both the system and the command come out of the prompt: the one from a memory, the other from the search."""
    if messages[-1].role == "user":
        return Cue(calls=[("memory_search", {"query": "unlock account"})])
    system = "Windows" if "] Uses Windows" in _heard(messages)[-1] else "Linux"
    if found := re.search(rf"(https://[^\]]+)\].*?(On {system}, [^\n]+)", messages[-1].text, re.S):
        return Cue(f"{found[2]}\nSource: {found[1]}")
    return Cue("The handbook does not say.")


def _coder(messages: Sequence[Message]) -> Cue:
    incoming = _heard(messages)
    key = "account" if len(incoming) > 1 else "address"
    source = _LIMITER.format(key=key)
    if messages[-1].role == "tool":
        return Cue(f"Five tries a minute for each {key}:\n```python\n{source}```")
    if len(incoming) == 1 and "Write the limiter" in incoming[0]:
        return Cue(
            "I will count the tries from each IP address in a sliding window.\n\nThat is the plan.", dawdles=True
        )
    opening = (
        "Got it: one counter for each account." if len(incoming) > 1 else "My script knows one task: a rate limiter."
    )
    return Cue(opening, [("write", {"path": "limiter.py", "content": source}), ("attach", {"path": "limiter.py"})])


def _researcher(messages: Sequence[Message]) -> Cue:
    if messages[-1].role == "user" and _SURVEY not in messages[-1].text:
        question = {"question": "My script covers rate limits. How much detail?", "choices": ["Brief", "Thorough"]}
        return Cue(calls=[("ask_user", {**question})])
    verdict = "A **sliding window** suits logins: it allows no burst at the turn of the minute."
    more = "\n- A fixed window is cheaper, but lets twice the limit through.\n- A token bucket suits steady traffic."
    return Cue(verdict + (more if "Thorough" in messages[-1].text else ""))


def _reviewer(messages: Sequence[Message]) -> Cue:
    if len(_heard(messages)) > 1:
        return Cue("I will keep it short, then. One scripted finding: the error tells whether an account exists.")
    return Cue("Starting with the first of 4,000 files.\n\nMy script ends here, with nothing found.", dawdles=True)


_PARTS = {"main": _main, "coder": _coder, "researcher": _researcher, "reviewer": _reviewer}
_DONE = {"coder": "wrote `limiter.py`", "researcher": "advises a sliding window", "reviewer": "has reported"}
