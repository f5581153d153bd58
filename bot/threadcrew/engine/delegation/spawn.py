"""`sessions_spawn` and `sessions_yield`."""

import json
from typing import Literal

from pydantic import ConfigDict, Field

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Attachment, SpawnOptions
from threadcrew.core.records import Run
from threadcrew.core.tools import Arguments, Caller, Lean

from ..crew import Crew
from ..runs import spawning, waiting


class Spawn(Arguments):
    """Start a child agent in the background. Returns at once, without the result."""

    task: str
    agent_id: str | None = Field(None, description="Default: yourself.")
    task_name: str | None = Field(None, description="A handle to target it by.")
    label: str | None = Field(None, description="A title for people.")
    model: str | None = Field(None, description="Only if asked for: provider/model.")
    thinking: str | None = Field(None, description="none, minimal, low, medium, high or xhigh.")
    run_timeout_seconds: float | None = Field(None, description="0 for none.")
    context: Literal["isolated", "fork"] | None = Field(None, description="fork gives the child this conversation.")
    thread: bool | None = Field(None, description="Open a thread for follow-ups.")
    mode: Literal["run", "session"] | None = Field(None, description="session stays open for more messages.")
    cleanup: Literal["keep", "delete"] | None = Field(None, description="delete archives it when done.")
    files: list[str] | None = Field(None, max_length=10, description="Your files to copy. Default: the attachments.")
    sandbox: Literal["inherit", "require"] | None = Field(None, description="require for untrusted code.")
    runtime: Literal["subagent", "acp"] | None = Field(None, description="acp for an external coding agent.")


class Yield(Arguments):
    """End this turn, to be woken with every outcome once all your children have ended."""

    model_config = ConfigDict(extra="ignore")  # models like to add a parting message, which must not cost the yield


LEAN_SPAWN = Lean(
    {"task": "What the agent must do, in full.", "agentId": "The agent's id.", "thread": "true if asked for a thread."},
    "Give a task to another agent.",
)
LEAN_YIELD = Lean({}, "Wait for the results of the tasks that you gave with sessions_spawn.")


async def spawn(crew: Crew, caller: Caller, given: Spawn) -> str:
    store = crew.store
    if run := store.runs.spawned_at(caller.run.id, caller.call_key):
        return accepted(run)  # a crash came between the spawn and its result
    contents = {path: await caller.workdir.read(path) for path in given.files or ()}
    options = SpawnOptions(
        task=given.task,
        agent=given.agent_id,
        name=given.task_name,
        label=given.label,
        model=given.model,
        thinking=given.thinking,
        timeout=given.run_timeout_seconds,
        context=given.context or "isolated",
        thread=bool(given.thread),
        mode=given.mode,
        cleanup=given.cleanup or "keep",
        require_sandbox=given.sandbox == "require",
        require_acp=given.runtime == "acp",
    )
    async with store.files.staged(contents.values()) as staged:
        with caller.owning() as parent:
            files = tuple(
                Attachment(
                    name=_name_for_child(path),
                    size=content.size,
                    file=store.files.add(path, content, caller.session.key),
                )
                for path, content in zip(contents, staged, strict=True)
            )
            origin = spawning.Origin(caller.request, caller.session, parent, caller.call_key)
            return accepted(spawning.spawn(crew, origin, options, attachments=None if given.files is None else files))


async def yield_turn(crew: Crew, caller: Caller, given: Yield) -> str:
    with caller.owning() as run:
        if not waiting.has_undelivered(crew, run):
            raise Refusal("There is nothing to wait for: this request has no child whose outcome you have yet to read.")
        crew.store.runs.update(run, yielded=True)
    return json.dumps({"status": "yielded"})


def accepted(run: Run) -> str:
    return json.dumps({"status": "accepted", "runId": run.id, "childSessionKey": run.session, "number": run.number})


def _name_for_child(path: str) -> str:
    """The child's own `workspace/` is another, and read-only."""
    return path.rpartition("/")[2] if path.startswith(("/", "workspace/", "./workspace/")) else path
