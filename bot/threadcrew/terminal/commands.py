"""The commands that can be typed, as `/help` lists them and as they are completed."""

import re
from typing import NamedTuple


class Usage(NamedTuple):
    name: str
    arguments: str
    about: str


COMMANDS = (
    Usage("/subagents spawn", "<agent> <task> [--thread] [--model m] [--thinking t]", "start a run"),
    Usage("/subagents list", "", "active and recent runs"),
    Usage("/subagents steer", "<run> <message>", "redirect a run now"),
    Usage("/subagents send", "<run> <message>", "a message for its next step"),
    Usage("/subagents kill", "<run>", "end a run, or all"),
    Usage("/subagents retry", "<run>", "continue a run that did not finish"),
    Usage("/subagents info", "<run>", "model, usage and ids"),
    Usage("/subagents log", "<run> [limit] [tools]", "the end of its transcript"),
    Usage("/talk", "<agent>", "open that agent's channel"),
    Usage("/agents", "", "who is here"),
    Usage("/stop", "", "stop all work in this channel"),
    Usage("/new", "", "a fresh session"),
    Usage("/focus", "<run>", "bind this thread to a run"),
    Usage("/unfocus", "", "unbind this thread"),
    Usage("/crew usage", "", "what was spent"),
    Usage("/crew limit", "<limit> <value>", "lower a limit"),
    Usage("/crew pause", "", "stop all work, and refuse more"),
    Usage("/crew resume", "", "take work again"),
    Usage("/crew forget", "", "erase the sessions, messages and files here"),
    Usage("/help", "", "this list"),
    Usage("/quit", "", "leave"),
)

HELP = "\n".join(
    [
        "Write to talk to this pane's agent. `@agent task` hands a task to another.",
        *(f"`{f'{usage.name} {usage.arguments}'.strip()}` {usage.about}" for usage in COMMANDS),
        "-# Name a run by number (`#3`), name, label or `last`.",
    ]
)


def slashed(text: str) -> tuple[str, str] | None:
    """The name and the rest of what looks like a command. A path such as /etc/hosts does not."""
    match = re.match(r"[/／]([a-z]+)(?:\s+|$)", text, re.IGNORECASE)
    return (match[1].lower(), text[match.end() :]) if match else None
