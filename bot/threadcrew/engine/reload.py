"""Applies new settings to the work that is queued, waiting or running."""

from math import inf

from threadcrew.config.settings import Settings
from threadcrew.core.agent.tools import Tool, ToolContext
from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Post
from threadcrew.core.errors import Forbidden, LimitReached, Refusal
from threadcrew.core.llm.models import ToolSpec
from threadcrew.core.policy.permit import Permit, build_permit
from threadcrew.core.records import Run
from threadcrew.core.status import RunEvent, Status

from .crew import Crew
from .policy import budget, permissions
from .runs import end, questions


def apply_settings(crew: Crew, settings: Settings) -> None:
    """Switch to the new settings, and end the runs that they no longer allow."""
    before, crew.settings = crew.settings, settings
    crew.in_flight.cheapest_call_usd = 0  # prices may have fallen
    crew.write_queue.write_or_queue(lambda: _recheck_live_runs(crew, before))
    crew.scheduler.apply_settings(settings)
    crew.in_flight.wake_waiters()
    crew.library.apply_settings()


def notify_moderators(crew: Crew, text: str) -> None:
    """Post in each log channel, except those of servers that are served only because anyone may invite the bot."""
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
            crew.outbox.post(Place(account=account, channel=channel), Post(text))


def _recheck_live_runs(crew: Crew, before: Settings) -> None:
    store = crew.store
    with store.transaction():
        # Parents are older than their children, and go first so that no child's end wakes one.
        for stale in sorted(store.runs.live(), key=lambda run: run.created_at):
            if (run := store.runs[stale.id]).status.live:
                _recheck_run(crew, run, before)


def _recheck_run(crew: Crew, run: Run, before: Settings) -> None:
    try:
        _require_same_runtime(crew, run, before)
        _require_allowed_depth(crew, run)
        permit = permissions.require_run_permit(crew, run)
        _check_lowered_limits(crew, run, permit, before)
    except Refusal as why:
        end.end_run(crew, run, RunEvent.FAIL, reason=permissions.format_withdrawn(why))
        crew.runtime_for(before.agents.get(run.agent)).release(run)  # the new settings may name another
    except LimitReached as reached:
        end.end_at_limit(crew, run, reached)
    else:
        seconds = budget.get_time_limit(crew, run)
        if seconds and run.status is not Status.RUNNING and run.elapsed >= seconds:  # a running one has an alarm
            end.end_run(crew, run, RunEvent.TIME_OUT, reason=budget.format_timeout(seconds))
        elif run.status is Status.WAITING:
            _close_withdrawn_approval(crew, run, permit, before)


def _require_same_runtime(crew: Crew, run: Run, before: Settings) -> None:
    was, now = before.agents.get(run.agent), crew.settings.agents.get(run.agent)
    if was and now and run.started_at and bool(was.acp) != bool(now.acp):
        raise Forbidden(f"The agent {run.agent} has another `runtime` than the one that began this work.")


def _require_allowed_depth(crew: Crew, run: Run) -> None:
    parent = crew.store.runs.get(run.parent) if run.parent else None
    if not (parent and (session := crew.store.sessions.get(parent.session))):
        return
    if (caller := crew.settings.agents.get(parent.agent)) and session.depth >= caller.subagents.max_spawn_depth:
        raise Forbidden(f"{caller.id} may not spawn at that depth (`maxSpawnDepth`).")


def _check_lowered_limits(crew: Crew, run: Run, allowed: Permit, before: Settings) -> None:
    """Raise `LimitReached` if a lowered limit is used up already.

    A call that the limit has room for goes on, as do the tools of a last step.
    """
    store, limits = crew.store, allowed.limits
    request = store.requests[run.request]
    earlier = build_permit(before, request.place, request.member, store.servers.get_or_default(run.guild).limits)
    if (earlier.limits, earlier.pool) == (limits, allowed.pool):
        return
    payer = budget.get_payer(crew, run)
    was = {
        spend_limit.name: spend_limit.limit
        for spend_limit in budget.list_spend_limits(crew, earlier.limits, payer)
        if earlier.pool == allowed.pool
    }
    for spend_limit in budget.list_spend_limits(crew, limits, payer):
        if spend_limit.limit < was.get(spend_limit.name, inf) and spend_limit.is_spent:
            raise LimitReached(spend_limit.used_up_message, shared=True)
    if run.status is not Status.WAITING and not store.steps.get(run.id):
        budget.require_steps_left(crew, limits, run)


def _close_withdrawn_approval(crew: Crew, run: Run, permit: Permit, before: Settings) -> None:
    """Close the open approval of a tool that has been withdrawn. The run goes on without it."""
    store, agent = crew.store, permit.settings.agents[run.agent]
    question, step = store.questions.open_for(run.id), store.steps.get(run.id)
    if agent.acp or not (question and question.approval and step):
        return
    of_removed_servers = tuple(f"{name}__" for name in before.mcp.servers.keys() - crew.settings.mcp.servers.keys())
    for position, asked in enumerate(step.reply.calls):
        if question.key.split()[-1] == f"{run.steps}.{position}":  # `publish` puts its name before the call's key
            tool = next((tool for tool in crew.tools if tool.spec.name == asked.name), _stub_mcp_tool(asked.name))
            offered = permit.filter_tools(agent, store.sessions[run.session], [tool])
            if not offered or asked.name.startswith(of_removed_servers):
                questions.close_question(crew, question, None, "The config no longer allows this tool.")


def _stub_mcp_tool(name: str) -> Tool:
    """Build as much of an MCP server's tool as the rules look at. Listing the real ones could take a minute."""

    async def call(caller: ToolContext, arguments: dict[str, object]) -> str:
        raise NotImplementedError

    return Tool(ToolSpec(name, "", {}), call, "mcp")
