"""Applies a change of policy, by a reload or by a moderator, to the work that is queued, waiting or running."""

from collections.abc import Callable
from functools import partial
from math import inf

from threadcrew.config.settings import Settings
from threadcrew.core.agent.tools import Tool, ToolContext
from threadcrew.core.errors import Forbidden, LimitReached, Refusal
from threadcrew.core.i18n import _
from threadcrew.core.llm.models import ToolSpec
from threadcrew.core.policy.permit import Permit, build_permit
from threadcrew.core.records import Run, ServerSettings
from threadcrew.core.status import RunEvent, Status
from threadcrew.store.runs import RunScope

from .crew import Crew
from .feature import call_hook
from .policy import budget, permissions
from .runs import end, questions


def policy_changed(crew: Crew, before: Settings | ServerSettings) -> None:
    """Bring all work, and every feature, in line with the policy as it is now.

    `before` is what has been replaced: the settings, or what one server's moderators had set. Inside a transaction,
    this waits for the commit, so that nothing here can undo a block.
    """
    crew.store.after_commit(partial(_apply_policy, crew, before))


def _apply_policy(crew: Crew, before: Settings | ServerSettings) -> None:
    if isinstance(before, Settings):
        guild, recheck = None, partial(_recheck_live_runs, crew, before, None)
        crew.in_flight.cheapest_call_usd = 0  # prices may have fallen
    else:
        guild, recheck = before.guild, partial(_recheck_live_runs, crew, crew.settings, before)
    crew.write_queue.submit(recheck, "wait")
    crew.scheduler.apply_settings(crew.settings)
    crew.in_flight.wake_waiters()
    crew.library.apply_settings()
    for feature in crew.features:
        if feature.on_policy:
            crew.write_queue.submit(partial(call_hook, _notify_feature, crew, feature.on_policy, guild), "wait")


def _notify_feature(crew: Crew, hook: Callable[[Crew, str | None], None], guild: str | None) -> None:
    with crew.store.transaction():
        hook(crew, guild)


def _recheck_live_runs(crew: Crew, before: Settings, old_server: ServerSettings | None) -> None:
    """End the runs that are no longer allowed: all of them, or with `old_server` those of that server."""
    store = crew.store
    if old_server and old_server.limits == store.servers.get_or_default(old_server.guild).limits:
        return  # a pause or a block kills its runs itself, and must not wait for a look at all the others
    with store.transaction():
        live = store.runs.live(RunScope(old_server.guild)) if old_server else store.runs.live()
        # Parents are older than their children, and go first so that no child's end wakes one.
        for stale in sorted(live, key=lambda run: run.created_at):
            if (run := store.runs[stale.id]).status.live:
                _recheck_run(crew, run, before, old_server or store.servers.get_or_default(run.guild))


def _recheck_run(crew: Crew, run: Run, before: Settings, old_server: ServerSettings) -> None:
    try:
        _require_same_runtime(crew, run, before)
        _require_allowed_depth(crew, run)
        permit = permissions.require_run_permit(crew, run)
        _check_lowered_limits(crew, run, permit, before, old_server)
    except Refusal as why:
        end.end_run(crew, run, RunEvent.FAIL, reason=permissions.format_withdrawn(why))
        crew.runtime_for(before.agents.get(run.agent)).release(run)  # the new settings may name another
    except LimitReached as reached:
        end.end_at_limit(crew, run, reached)
    else:
        seconds = budget.get_time_limit(crew, run)
        if seconds and run.status is not Status.RUNNING and run.usage.seconds >= seconds:  # a running one has an alarm
            end.end_run(crew, run, RunEvent.TIME_OUT, reason=budget.format_timeout(seconds))
        elif run.status is Status.WAITING:
            _close_withdrawn_approval(crew, run, permit, before)


def _require_same_runtime(crew: Crew, run: Run, before: Settings) -> None:
    was, now = before.agents.get(run.agent), crew.settings.agents.get(run.agent)
    if was and now and run.started_at and bool(was.acp) != bool(now.acp):
        raise Forbidden(
            _("The agent {agent} has another `runtime` than the one that began this work.", agent=run.agent)
        )


def _require_allowed_depth(crew: Crew, run: Run) -> None:
    parent = crew.store.runs.get(run.parent) if run.parent else None
    if not (parent and (session := crew.store.sessions.get(parent.session))):
        return
    if (caller := crew.settings.agents.get(parent.agent)) and session.depth >= caller.subagents.max_spawn_depth:
        raise Forbidden(_("{caller} may not start runs at that depth (`maxSpawnDepth`).", caller=caller.id))


def _check_lowered_limits(crew: Crew, run: Run, allowed: Permit, before: Settings, old_server: ServerSettings) -> None:
    """Raise `LimitReached` if a lowered limit is used up already.

    A call that the limit has room for goes on, as do the tools of a last step.
    """
    store, limits = crew.store, allowed.limits
    request = store.requests[run.request]
    earlier = build_permit(before, request.place, request.member, old_server.limits)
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
            raise spend_limit.to_error()
    if run.status is not Status.WAITING and not store.steps.get(run.id):
        budget.require_steps_left(crew, limits, run)


def _close_withdrawn_approval(crew: Crew, run: Run, permit: Permit, before: Settings) -> None:
    """Close the open approval of a tool that has been withdrawn. The run goes on without it."""
    store, agent = crew.store, permit.settings.agents[run.agent]
    question, step = store.questions.open_for(run.id), store.steps.get(run.id)
    if not (question and question.approval and step) or question.position is None:
        return
    of_removed_servers = tuple(f"{name}__" for name in before.mcp.servers.keys() - crew.settings.mcp.servers.keys())
    name = step.reply.calls[question.position].name
    tool = next((tool for tool in crew.tools if tool.spec.name == name), _stub_mcp_tool(name))
    if name.startswith(of_removed_servers) or not permit.filter_tools(agent, store.sessions[run.session], [tool]):
        questions.close_question(crew, question, None, _("The config no longer allows this tool."))


def _stub_mcp_tool(name: str) -> Tool:
    """Build as much of an MCP server's tool as the rules look at. Listing the real ones could take a minute."""

    async def call(ctx: ToolContext, arguments: dict[str, object]) -> str:
        raise NotImplementedError

    return Tool(ToolSpec(name, "", {}), call, "mcp")
