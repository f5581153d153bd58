"""The commands that can be typed, as `/help` lists them and as they are completed."""

from threadcrew.core.chat import commands
from threadcrew.core.chat.commands import Catalog, Option, Signature

_OWN = (
    Signature(path="talk", description="Open that agent's channel", options=(Option("agent", "", required=True),)),
    Signature(
        path="attach", description="Send a file with your next message", options=(Option("path", "", required=True),)
    ),
    Signature(path="quit", description="Leave"),
)


def offered(catalog: Catalog) -> list[Signature]:
    """Without those that need a channel or another member to be named: there is no way to mention one here."""

    def needs_mention(option: Option) -> bool:
        return option.kind == "channel" or (option.kind == "member" and option.required)

    return [*(each for each in catalog.paths.values() if not any(map(needs_mention, each.options))), *_OWN]


def form_of(signature: Signature) -> str:
    return f"/{signature.path} {commands.format_usage(signature)}".strip()


def about(signature: Signature) -> str:
    """The person here is always a moderator."""
    text = signature.description.removeprefix("Moderators: ")
    return text[:1].lower() + text[1:]


def help_text(catalog: Catalog) -> str:
    return "\n".join(
        [
            "Write to talk to this pane's agent. `@agent task` hands a task to another.",
            *(f"`{form_of(signature)}` {about(signature)}" for signature in offered(catalog)),
            "-# Name a run by number (`#3`), name, label or `last`.",
        ]
    )
