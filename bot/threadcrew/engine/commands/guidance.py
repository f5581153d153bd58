"""`/help` and `/agents`."""

from threadcrew.core.permit import Permit
from threadcrew.core.posts import Reply
from threadcrew.core.records import Kind
from threadcrew.core.text import code, dollars, plain

from ..declaring.declaration import command
from ..declaring.invocation import Invocation, reply
from ..policy import budget, permits
from ..runs import threads
from ..text import wording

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
    crew, store = use.crew, use.crew.store
    permit = permits.of(crew, use.place, use.member)
    routed = permit.route
    if bound := threads.bound(crew, use.place):
        lines = [f"You are talking to **{bound.agent}**: this thread is bound to its session."]
    elif objection := permit.objection(routed.agent):
        lines = [f"The agent here is **{routed.agent.id}**: {routed.why}. {objection}"]
    else:
        lines = [f"You are talking to **{routed.agent.id}**: {routed.why}."]
    lines += _standing(use, permit)
    allowed = permit.agents()
    lines.append("\n**Agents**")
    for agent in crew.settings.agents.values():
        model = "external" if agent.acp else code(permit.usual_model(agent, depth=1).primary)
        details = wording.small_print(model, "" if agent in allowed else "not available here")
        lines += f"`@{agent.id}` {plain(agent.description)}".rstrip(), details
    runs = (*store.runs.live(use.scope), *store.runs.recent(use.scope, 50))
    latest = {run.session: run for run in reversed(runs) if run.kind is not Kind.TURN}
    children = []
    for run in sorted(latest.values(), key=lambda run: run.created_at):
        session = store.sessions[run.session]
        if run.status.live or not session.closed:
            thread = f" <#{session.thread}>" if session.thread else ""
            children.append(f"{wording.headline(run)}{thread}\n-# {wording.subject(run, 40)}")
    return reply("\n".join([*lines, "\n**Sessions**", *children[-20:]] if children else lines))


def _standing(use: Invocation, permit: Permit) -> list[str]:
    """The member's tier, and the least that any of the day's limits leaves them."""
    parts = [f"Your tier is **{plain(permit.tier.name)}**."] if permit.tier.name else []
    if pools := budget.daily_pools(use.crew, permit, use.place.guild):
        parts.append(f"{dollars(max(0, min(pool.limit - pool.spent for pool in pools)))} is left for you today.")
    return [" ".join(parts)] if parts else []
