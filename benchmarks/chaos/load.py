"""The requests that members make, and the models that serve them. Every outcome carries a marker of its own."""

import asyncio
import contextlib
import json
import random
import re
from dataclasses import dataclass
from enum import StrEnum, auto

import aiohttp

from tests.rig import YIELD, Crew, Prompt, Tool, spawn
from tests.rig.calls import Interaction
from tests.rig.hooks import Hooks
from tests.rig.posts import Post
from tests.rig.scripts import Reply

THINKING_S = 0.4


class Form(StrEnum):
    AT_AGENT = auto()
    TYPED = auto()
    SLASH = auto()
    QUESTION = auto()  # the channel's agent answers by itself
    PARENT = auto()  # it spawns, says so, and the runtime announces the children
    YIELDING = auto()  # it spawns, yields, and sums the children up
    REMEMBERING = auto()  # it saves a memory, and answers
    SCHEDULING = auto()  # it schedules a run with the `cron` tool, and answers
    SCHEDULED = auto()  # a typed `/schedule add`
    REMINDER = auto()
    HOOK = auto()


TURNS = (Form.QUESTION, Form.PARENT, Form.YIELDING, Form.REMEMBERING, Form.SCHEDULING)
THREADABLE = (Form.TYPED, Form.SLASH, Form.PARENT, Form.YIELDING)
CHILDLESS = (Form.QUESTION, Form.REMEMBERING, Form.REMINDER)


@dataclass(kw_only=True)
class Request:
    """Each has a member of its own, which ties a notice or a stored run to it."""

    number: int
    form: Form
    member: str
    channel: str
    children: int
    threaded: bool
    delay: int  # seconds, for a schedule
    sent: Post | Interaction | asyncio.Task | None = None

    @property
    def answer(self) -> str:
        return f"ANSWER-{self.number}."

    @property
    def note(self) -> str:
        return f"NOTE-{self.number}."

    @property
    def tasks(self) -> list[str]:
        return [f"TASK-{self.number}-{child}." for child in range(self.children)]

    async def send(self, crew: Crew, hooks: Hooks) -> None:
        member, channel = self.member, self.channel
        match self.form:
            case Form.AT_AGENT:
                self.sent = crew.say(member, channel, f"@coder {self.tasks[0]}")
            case Form.TYPED:
                flags = " --thread" if self.threaded else ""
                self.sent = crew.say(member, channel, f'/subagents spawn coder "{self.tasks[0]}"{flags}')
            case Form.SLASH:
                options = {"agent": "coder", "task": self.tasks[0], "thread": self.threaded}
                self.sent = await crew.enter(member, channel, "subagents spawn", **options)
            case Form.SCHEDULED | Form.REMINDER:
                what = f"{self.tasks[0]} --agent coder" if self.tasks else f"{self.note} --remind"
                self.sent = crew.say(member, channel, f'/schedule add "in {self.delay} seconds" {what}')
            case Form.HOOK:
                self.sent = asyncio.create_task(self._call(hooks))
            case _:
                self.sent = crew.ask(member, channel, f"ASK-{self.number}.")

    async def _call(self, hooks: Hooks) -> None:
        """As a careful sender does, until it is answered; and then once more."""
        call = {"message": self.tasks[0], "agentId": "coder", "to": self.channel, "idempotencyKey": self.number}
        accepted = 0
        while accepted < 2:
            with contextlib.suppress(aiohttp.ClientError):
                accepted += (await hooks.agent(**call))[0] == 200
            await asyncio.sleep(0.5)


def result_of(task: str) -> str:
    return task.replace("TASK", "RESULT")


def receipt_of(task: str) -> str:
    """In a parent's answer, this says that it was shown the task's result."""
    return task.replace("TASK", "READ")


class Models:
    """They decide by the transcript alone, so that a call repeated after a crash gets the same reply."""

    def __init__(self, requests: list[Request], dice: random.Random) -> None:
        self._requests, self._dice = requests, dice

    async def parent(self, prompt: Prompt) -> Reply:
        await asyncio.sleep(self._dice.uniform(0, THINKING_S))
        request = self._requests[max(map(int, re.findall(r"ASK-(\d+)\.", prompt.said)))]
        calls = json.dumps([message.get("tool_calls") for message in prompt.body["messages"]])
        if request.form is Form.REMEMBERING and request.note not in calls:
            return Tool("memory_save", {"text": request.note})
        if request.tasks and request.tasks[0] not in calls:
            if request.form is Form.SCHEDULING:
                job = {"task": request.tasks[0], "agentId": "coder", "inSeconds": request.delay}
                return Tool("cron", {"action": "add", **job})
            spawns = [spawn(task, thread=request.threaded) for task in request.tasks]
            return [*spawns, YIELD] if request.form is Form.YIELDING else spawns
        receipts = [receipt_of(task) for task in request.tasks if result_of(task) in prompt.everything]
        return " ".join([request.answer, *receipts])

    async def child(self, prompt: Prompt) -> Reply:
        await asyncio.sleep(self._dice.uniform(0, THINKING_S))
        return result_of(re.findall(r"TASK-\d+-\d+\.", prompt.said)[-1])
