"""New settings take over, and reach the work that is queued, waiting or running."""

from math import inf

from threadcrew.config.settings import Settings
from threadcrew.core.errors import Forbidden, LimitReached, Refusal
from threadcrew.core.models import ToolSpec
from threadcrew.core.people import Place
from threadcrew.core.permit import Permit, permit
from threadcrew.core.posts import Post
from threadcrew.core.records import Run
from threadcrew.core.status import Event, Status
from threadcrew.core.tools import Caller, Tool

from .crew import Crew
from .policy import budget, permits
from .runs import endings, questions


def take_over(crew: Crew, settings: Settings) -> None:
    before, crew.settings = crew.settings, settings
    crew.in_flight.cheapest = 0  # prices may have fallen
    crew.backlog.do(lambda: _review_all(crew, before))
    crew.scheduler.follow(settings)
    crew.in_flight.wake()
    crew.library.follow()


def tell_moderators(crew: Crew, text: str) -> None:
    """In each log channel, but for those of servers that are served only because anyone may invite the bot."""
    settings = crew.settings
    channels: dict[str, str] = {}
    if settings.moderation.log_channel:
        channels[settings.moderation.log_channel] = settings.default_account
    for server in crew.store.servers.with_log_channel():
        listing = [name for name, account in settings.accounts.items() if server.guild in account.guilds]
        if server.log_channel and (listing or settings.accounts[settings.default_account].group_policy == "allowlist"):
            channels[server.log_channel] = next(iter(listing), settings.default_account)
    with crew.store.transaction():
        for channel, account in channels.items():
            crew.outbox.say(Place(account=account, channel=channel), Post(text))


def _review_all(crew: Crew, before: Settings) -> None:
    store = crew.store
    with store.transaction():
        # Parents are older than their children, and go first so that no child's end wakes one.
        for stale in sorted(store.runs.live(), key=lambda run: run.created_at):
            if (run := store.runs[stale.id]).status.live:
                _review(crew, run, before)


def _review(crew: Crew, run: Run, before: Settings) -> None:
    try:
        _require_same_runtime(crew, run, before)
        _require_depth(crew, run)
        allowed = permits.check_run(crew, run)
        _check_lowered_limits(crew, run, allowed, before)
    except Refusal as why:
        endings.end(crew, run, Event.FAIL, reason=permits.withdrawn(why))
        crew.runtime_for(before.agents.get(run.agent)).release(run)  # the new settings may name another
    except LimitReached as reached:
        endings.reach_limit(crew, run, reached)
    else:
        seconds = budget.time_allowed(crew, run)
        if seconds and run.status is not Status.RUNNING and run.elapsed >= seconds:  # a running one has an alarm
            endings.end(crew, run, Event.TIME_OUT, reason=budget.out_of_time(seconds))
        elif run.status is Status.WAITING:
            _drop_needless_approval(crew, run, allowed, before)


def _require_same_runtime(crew: Crew, run: Run, before: Settings) -> None:
    was, now = before.agents.get(run.agent), crew.settings.agents.get(run.agent)
    if was and now and run.started_at and bool(was.acp) != bool(now.acp):
        raise Forbidden(f"The agent {run.agent} has another `runtime` than the one that began this work.")


def _require_depth(crew: Crew, run: Run) -> None:
    parent = crew.store.runs.get(run.parent) if run.parent else None
    if not (parent and (session := crew.store.sessions.get(parent.session))):
        return
    if (caller := crew.settings.agents.get(parent.agent)) and session.depth >= caller.subagents.max_spawn_depth:
        raise Forbidden(f"{caller.id} may not spawn at that depth (`maxSpawnDepth`).")


def _check_lowered_limits(crew: Crew, run: Run, allowed: Permit, before: Settings) -> None:
    """Only those that are used up already. A call that one has room for goes on, as do the tools of a last step."""
    store, limits = crew.store, allowed.limits
    request = store.requests[run.request]
    earlier = permit(before, request.place, request.member, store.servers.of(run.guild).limits)
    if (earlier.limits, earlier.pool) == (limits, allowed.pool):
        return
    payer = budget.payer_of(crew, run)
    was = {pool.name: pool.limit for pool in budget.pools(crew, earlier.limits, payer) if earlier.pool == allowed.pool}
    for pool in budget.pools(crew, limits, payer):
        if pool.limit < was.get(pool.name, inf) and pool.is_spent:
            raise LimitReached(pool.used_up, shared=True)
    if run.status is not Status.WAITING and not store.steps.get(run.id):
        budget.check_steps(crew, limits, run)


def _drop_needless_approval(crew: Crew, run: Run, allowed: Permit, before: Settings) -> None:
    """Nobody should be left to approve a call of a tool that has been withdrawn. The run goes on without it."""
    store, agent = crew.store, allowed.settings.agents[run.agent]
    question, step = store.questions.open_for(run.id), store.steps.get(run.id)
    if agent.acp or not (question and question.approval and step):
        return
    of_removed_servers = tuple(f"{name}__" for name in before.mcp.servers.keys() - crew.settings.mcp.servers.keys())
    for position, asked in enumerate(step.reply.calls):
        if question.key.split()[-1] == f"{run.steps}.{position}":  # `publish` puts its name before the call's key
            tool = next((tool for tool in crew.tools if tool.spec.name == asked.name), _of_a_server(asked.name))
            offered = allowed.tools(agent, store.sessions[run.session], [tool])
            if not offered or asked.name.startswith(of_removed_servers):
                questions.settle(crew, question, None, "The config no longer allows this tool.")


def _of_a_server(name: str) -> Tool:
    """As much of an MCP server's tool as the rules look at. Listing the real ones could take a minute."""

    async def call(caller: Caller, arguments: dict[str, object]) -> str:
        raise NotImplementedError

    return Tool(ToolSpec(name, "", {}), call, "mcp")
