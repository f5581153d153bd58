"""`/subagents spawn`."""

from threadcrew.core.commands import Option
from threadcrew.core.incoming import SpawnOptions
from threadcrew.core.posts import Post, Reply
from threadcrew.core.records import Run

from ..declaring import options
from ..declaring.declaration import command
from ..declaring.invocation import Invocation, reply
from ..posts import cards
from ..runs import spawning, steering
from ..text import wording


@command(
    "subagents spawn",
    "Start an agent on a task in the background",
    Option("agent", "Who does it", required=True, complete=options.agents),
    Option("task", "What to do", "text", required=True),
    Option("model", "Another model than the agent's own", flag=True, complete=options.models),
    Option(
        "thinking",
        "How hard the model thinks",
        flag=True,
        complete=lambda _: options.as_they_are(spawning.THINKING_LEVELS),
    ),
    Option("thread", "Give it a thread, where you can follow up", "switch"),
    Option("name", "A handle to use as a target", flag=True),
    Option("label", "A title", flag=True, typed_only=True),
    Option("context", "fork gives it this channel's conversation", choices=("isolated", "fork")),
    Option("timeout", "Seconds that it may run; 0 for no limit", "integer", minimum=0),
    Option("file", "A file for it to work on", "file"),
)
def spawn(use: Invocation) -> Reply:
    given = use.command
    wanted = SpawnOptions(
        agent=given.text("agent").rstrip(":,"),
        task=given.text("task"),
        model=given.text("model") or None,
        thinking=given.text("thinking") or None,
        thread=given.switch("thread"),
        name=given.text("name") or None,
        label=given.text("label") or None,
        context=given.text("context") or "isolated",
        timeout=given.number("timeout"),
    )
    origin = steering.on_behalf(use.crew, use.place, use.member, use.message, given.attachments)
    run = spawning.spawn(use.crew, origin, wanted)
    if wanted.context == "fork":
        steering.show_surroundings(use.crew, run, use.place, use.event)
    return _started(use, run)


def _started(use: Invocation, run: Run) -> Reply:
    """The card is the answer, where it is shown in this very channel."""
    card = use.crew.store.posts[run.card]
    cards.show_now(use.crew, run)
    if card.channel != use.place.channel:
        return reply(f"▶️ {wording.handle(run)} has started. Its thread is opening.", private=False, redundant=True)
    return Reply(Post(""), private=False, card=card.id, redundant=True)
