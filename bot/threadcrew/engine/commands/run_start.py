"""The commands that start work: `/subagents spawn`, and "Ask an agent" in a message's menu."""

from threadcrew.core.chat.commands import Form, FormField, Option
from threadcrew.core.chat.incoming import IncomingMessage, SpawnOptions
from threadcrew.core.chat.posts import Post, Reply
from threadcrew.core.formatting import truncate_markdown
from threadcrew.core.i18n import N_, _
from threadcrew.core.policy.routing import MentionFinder
from threadcrew.core.records import Run
from threadcrew.engine import intake
from threadcrew.engine.policy import admission
from threadcrew.engine.posts import cards
from threadcrew.engine.runs import steer
from threadcrew.engine.runs.spawn import THINKING_LEVELS, spawn_run

from . import options
from .declaration import Invocation, command

_SHOWN_CHARACTERS = 1000


@command(
    "subagents spawn",
    N_("Start an agent on a task in the background"),
    Option("agent", N_("Who does it"), required=True, complete=options.suggest_agents),
    Option("task", N_("What to do"), "text", required=True),
    Option("model", N_("Another model than the agent's own"), flag=True, complete=options.suggest_models),
    Option(
        "thinking",
        N_("How hard the model thinks"),
        flag=True,
        complete=lambda __: options.to_choices(THINKING_LEVELS),
    ),
    Option("thread", N_("Give it a thread, where you can follow up"), "switch"),
    Option("name", N_("A handle to use as a target"), flag=True),
    Option("label", N_("A title"), flag=True, typed_only=True),
    Option("context", N_("fork gives it this channel's conversation"), choices=("isolated", "fork")),
    Option("timeout", N_("Seconds that it may run; 0 for no limit"), "integer", minimum=0),
    Option("file", N_("A file for it to work on"), "file"),
)
def handle_spawn(ctx: Invocation) -> Reply:
    given = ctx.command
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
    origin = steer.open_request(ctx.crew, ctx.place, ctx.member, ctx.message, given.attachments)
    run = spawn_run(ctx.crew, origin, wanted)
    if wanted.context == "fork":
        steer.add_channel_context(ctx.crew, run, ctx.place, ctx.event)
    return _reply_started(ctx, run)


def _reply_started(ctx: Invocation, run: Run) -> Reply:
    """Reply with the run's board."""
    cards.show_card_now(ctx.crew, run)
    return Reply(Post(""), private=False, card=run.card, redundant=True)


@command(
    menu=N_("Ask an agent"),
    form=Form(N_("Ask an agent"), (FormField("text", N_("Your question, or @agent and a task"), required=False),)),
    check=lambda ctx: admission.require_may_ask(ctx.crew, ctx.place, ctx.member),
)
def handle_ask(ctx: Invocation) -> Reply:
    """Do what a reply to that message would. The channel is shown the question, as it will be shown the answer."""
    crew, about, text = ctx.crew, ctx.command.message, ctx.command.text("text").strip() or intake.NO_TASK
    assert about
    incoming = IncomingMessage(
        id=ctx.event, place=ctx.place, member=ctx.member, text=text, mentions_bot=True, reply_to=about, is_command=True
    )
    intake.route_message(crew, incoming, MentionFinder(crew.settings.agents.values()).find(text, {}))
    link = crew.surface.directory.link(ctx.place, about.id)
    shown = _(
        "💬 {member} asks about {link}\n>>> {text}",
        member=ctx.member.mention,
        link=link,
        text=text if text is intake.NO_TASK else truncate_markdown(text, _SHOWN_CHARACTERS),
    )
    return Reply(Post(shown), private=False, is_request=True)
