"""`/help`, `/agents`, and the choices that autocompletion offers."""

from threadcrew.core.posts import Reply
from threadcrew.core.records import Kind
from threadcrew.core.routing import find_agent, route, spawnable
from threadcrew.core.text import code, one_line, plain
from threadcrew.store.runs import Scope

from ..runs import threads
from ..runs.spawning import THINKING_LEVELS
from ..text import wording
from .invocation import Invocation, reply
from .moderation import LIMIT_NAMES

_CHOICES = 25
_HELP = """**Ask**
Mention the bot to talk to this channel's agent.
`@{agent} task` gets that agent's answer as a reply.
`/subagents spawn` runs a task in the background, in a thread if you like.
Reply to a result to go on from it.

**Watch**
`/agents` who is here
`/subagents list`, `info`, `log`

**Steer**
`/subagents send`, `steer`, `retry`
`/focus`, `/unfocus` bind a thread to a run

**Stop**
`/subagents kill` one run, or `all`
`/stop` all of yours here
`/new` a fresh session

**Your data**
`/crew usage`, `/crew forget`
-# Name a run by number (`#3`), name, label or `last`. Commands also work typed as plain text."""
_MODERATOR_HELP = """

**Moderate**
`/subagents list` or `kill` with `scope: server` or `member`
`/crew pause`, `resume`, `block`, `unblock`, `limit`, `log`
Long-press a message → Apps → `Kill this run`"""


async def show_help(use: Invocation) -> Reply:
    settings = use.crew.settings
    here = route(settings, use.place, use.member).agent
    example = next((agent for agent in spawnable(settings, here) if agent is not here), here)
    return reply(_HELP.format(agent=example.id) + (_MODERATOR_HELP if use.member.moderator else ""))


async def agents(use: Invocation) -> Reply:
    crew, store = use.crew, use.crew.store
    routed = route(crew.settings, use.place, use.member)
    if bound := threads.bound(crew, use.place):
        lines = [f"You are talking to **{bound.agent}**: this thread is bound to its session."]
    else:
        lines = [f"You are talking to **{routed.agent.id}**: {routed.why}."]
    allowed = spawnable(crew.settings, routed.agent)
    lines.append("\n**Agents**")
    for agent in crew.settings.agents.values():
        model = "external" if agent.acp else code(agent.child_model.primary)
        details = wording.small_print(model, "" if agent in allowed else "not available here")
        lines.append(f"`@{agent.id}` {plain(agent.description)}\n{details}")
    runs = (*store.runs.live(use.scope), *store.runs.recent(use.scope, 50))
    latest = {run.session: run for run in reversed(runs) if run.kind is not Kind.TURN}
    children = []
    for run in sorted(latest.values(), key=lambda run: run.created_at):
        session = store.sessions[run.session]
        if run.status.live or not session.closed:
            thread = f" <#{session.thread}>" if session.thread else ""
            children.append(f"{wording.headline(run)}{thread}\n-# {wording.subject(run, 40)}")
    return reply("\n".join([*lines, "\n**Sessions**", *children[-20:]] if children else lines))


def complete(use: Invocation, option: str, typed: str) -> list[tuple[str, str]]:
    """Pairs of what is shown and what is entered."""
    matching = (choice for choice in _choices(use, option) if typed.strip().casefold() in " ".join(choice).casefold())
    return [(one_line(shown, 100), value) for shown, value in matching if len(value) <= 100][:_CHOICES]


def _choices(use: Invocation, option: str) -> list[tuple[str, str]]:
    crew = use.crew
    here = route(crew.settings, use.place, use.member).agent
    if option == "agent":
        return [(f"{a.id}: {a.description}".rstrip(": "), a.id) for a in spawnable(crew.settings, here)]
    if option == "model":
        agent = find_agent(crew.settings, use.command.text) or here
        return [(model, model) for model in crew.models.choices(agent)]
    if option == "thinking":
        return [(level, level) for level in THINKING_LEVELS]
    if option == "limit":
        return [(name, name) for name in LIMIT_NAMES]
    return _targets(use)


def _targets(use: Invocation) -> list[tuple[str, str]]:
    scope, runs = use.scope, use.crew.store.runs
    if use.command.verb == "focus" and use.place.parent:
        scope = Scope(scope.guild, use.place.parent)
    found = runs.live(scope)[::-1] + ([] if use.command.verb == "kill" else runs.recent(scope, _CHOICES))
    choices = {"all": "all"} if use.command.verb == "kill" else {}
    for run in (run for run in found if run.kind is not Kind.TURN and use.controls(run)):
        own = run.channel == scope.channel or run.member == use.member.id
        about = f"{run.name} {run.title}".strip() if own else run.id[:8]
        choices[f"#{run.number}" if scope.channel else run.id] = f"#{run.number} {run.agent} · {run.status} · {about}"
    return [(shown, value) for value, shown in choices.items()]
