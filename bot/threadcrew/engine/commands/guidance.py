"""`/help` and `/agents`."""

from threadcrew.config.settings import Agent
from threadcrew.core import policy
from threadcrew.core.errors import Unavailable
from threadcrew.core.permit import Permit
from threadcrew.core.posts import Reply
from threadcrew.core.records import Kind
from threadcrew.core.text import code, dollars, plain

from ..declaring.declaration import command
from ..declaring.invocation import Invocation, reply
from ..policy import admission, budget, permits
from ..runs import threads
from ..text import wording

_MOST_SESSIONS = 20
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

**Later**
`/schedule add` a reminder or a task
`/schedule list`, `remove`, `timezone`

**Your data**
`/memory list`, `add`, `forget`
`/crew usage`, `/crew forget`
-# Name a run by number (`#3`), name, label or `last`. Commands also work typed as plain text."""
_MODERATOR_HELP = """

**Moderate**
`/subagents list` or `kill` with `scope: server` or `member`
`/crew pause`, `resume`, `block`, `blocked`, `unblock`, `limit`, `log`
Long-press a message → Apps → `Kill this run`"""


@command("help", "How to use the crew")
async def show_help(use: Invocation) -> Reply:
    permit = permits.of(use.crew, use.place, use.member)
    here = permit.route.agent
    example = next((agent for agent in permit.agents() if agent is not here), here)
    return reply(_HELP.format(agent=example.id) + (_MODERATOR_HELP if use.member.moderator else ""))


@command("agents", "The agents, and who answers here")
async def agents(use: Invocation) -> Reply:
    permit = permits.of(use.crew, use.place, use.member)
    lines = [_who_answers(use, permit), *_standing(use, permit), "\n**Agents**"]
    allowed = permit.agents()
    for agent in permit.settings.agents.values():
        details = wording.small_print(_model(permit, agent), "" if agent in allowed else "not available here")
        name = "" if agent.name == agent.id else f"**{plain(agent.name, 40)}** "
        lines += f"{name}`@{agent.id}` {plain(agent.description)}".rstrip(), details
    children = _open_sessions(use)[-_MOST_SESSIONS:]
    return reply("\n".join([*lines, "\n**Sessions**", *children] if children else lines))


def _who_answers(use: Invocation, permit: Permit) -> str:
    routed = permit.route
    if bound := threads.bound(use.crew, use.place):
        return f"You are talking to **{bound.agent}**: this thread is bound to its session."
    if objection := permit.objection(routed.agent):
        return f"The agent here is **{routed.agent.id}**: {routed.why}. {objection}"
    return f"You are talking to **{routed.agent.id}**: {routed.why}."


def _model(permit: Permit, agent: Agent) -> str:
    if agent.acp:
        return "external"
    usual = permit.usual_model(agent, depth=1)
    within = [name for name in usual.names if permit.tier.models is None or policy.lists_model(permit.models, name)]
    return code(within[0]) if within else f"{code(usual.primary)}, which your tier may not use"


def _open_sessions(use: Invocation) -> list[str]:
    store = use.crew.store
    runs = (*store.runs.live(use.scope), *store.runs.recent(use.scope, 50))
    latest = {run.session: run for run in reversed(runs) if run.kind is not Kind.TURN}
    children = []
    for run in sorted(latest.values(), key=lambda run: run.created_at):
        session = store.sessions[run.session]
        if run.status.live or not session.closed:
            thread = f" <#{session.thread}>" if session.thread else ""
            children.append(f"{wording.headline(run)}{thread}\n-# {wording.subject(run, 40)}")
    return children


def _standing(use: Invocation, permit: Permit) -> list[str]:
    """The member's tier, and the least that any of the day's limits leaves them, unless they may ask nothing."""
    parts = [f"Your tier is **{plain(permit.tier.name)}**."] if permit.tier.name else []
    if permit.tier.models and permit.models:
        parts.append(f"It may use: {', '.join(map(code, permit.models))}.")
    try:
        admission.check_standing(use.crew, use.place, use.member)
    except Unavailable as why:
        return [" ".join([*parts, str(why)])]
    if pools := budget.daily_pools(use.crew, permit, use.place.guild):
        parts.append(f"{dollars(max(0, min(pool.limit - pool.spent for pool in pools)))} is left for you today.")
    return [" ".join(parts)] if parts else []
