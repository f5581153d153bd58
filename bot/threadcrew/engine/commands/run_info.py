"""The commands that show runs: `/subagents list`, `info` and `log`, and the Results button."""

from functools import partial

from threadcrew.core.chat.commands import Option
from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import File, Post, Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import code_block, format_duration, format_tokens, inline_code, shorten_id
from threadcrew.core.i18n import N_, _, join, ngettext
from threadcrew.core.records import Run, RunKind, channel_session_key
from threadcrew.core.status import Status
from threadcrew.engine.policy import audience, budget, viewers
from threadcrew.engine.posts import board
from threadcrew.engine.privacy import deletion, evidence
from threadcrew.engine.runs import run_log, targets
from threadcrew.engine.text import wording

from . import options
from .declaration import Invocation, command, is_moderator, text_reply

_ACTIVE_SHOWN, _TURNS_SHOWN, _RECENT_SHOWN = 40, 20, 8
_LOG_ENTRIES, _MAX_LOG_ENTRIES = 20, 500
_INLINE_LOG_CHARACTERS = 1700


@command(
    "subagents list",
    N_("Active and recent runs"),
    options.SCOPE,
    also_for=is_moderator,
    exempt="read",
)
async def handle_list(ctx: Invocation) -> Reply:
    await deletion.erase_missed_deletions(ctx.crew, ctx.place)
    store, scope = ctx.crew.store, ctx.scope
    shown = ctx.may_control if ctx.is_server_wide else lambda run: True
    unfinished = [ctx.crew.write_queue.apply_pending_kill(run) for run in store.runs.live(scope) if shown(run)]
    live, turns = ([run for run in unfinished if (run.kind is RunKind.TURN) is wanted] for wanted in (False, True))
    recent = [run for run in store.runs.recent(scope, _RECENT_SHOWN + min(len(live), 200)) if not run.status.live]
    active, recent = live[:_ACTIVE_SHOWN], [run for run in recent if shown(run)][:_RECENT_SHOWN]
    answering = sorted(turns, key=lambda turn: turn.status is not Status.RUNNING)[:_TURNS_SHOWN]
    readable = await _filter_readable(ctx, [*active, *answering, *recent])
    lines = []
    for heading, runs in (
        (_("Active ({count})", count=len(live)), active),
        (_("Answering ({count})", count=len(turns)), answering),
        (_("Recent"), recent),
    ):
        if runs:
            lines += [
                f"**{heading}**",
                *(_format_entry(ctx, run, depth, run.id in readable) for run, depth in board.walk_tree(runs)),
            ]
    text = "\n".join(lines) or (
        _("There are no runs in this server.") if ctx.is_server_wide else _("There are no runs here.")
    )
    return text_reply(text, secret=ctx.is_server_wide)


@command(
    "subagents info",
    N_("A run's ids, model, usage and thread"),
    options.TARGET,
    also_for=is_moderator,
    exempt="read",
)
async def handle_info(ctx: Invocation) -> Reply:
    crew, run = ctx.crew, ctx.crew.write_queue.apply_pending_kill(ctx.find_target_run("active or last"))
    if run.channel != ctx.scope.channel and not ctx.may_control(run):
        raise Forbidden(_("That run belongs to <#{channel}>. Ask about it there.", channel=run.channel))
    session, allowed = crew.store.sessions[run.session], budget.get_time_limit(crew, run)
    worker = crew.store.directories.get_memo(session, run.member).get("worker")
    elapsed = format_duration(run.running_seconds(crew.clock.monotonic()))
    mode = [
        _("takes follow-ups") if session.mode == "session" else _("one task"),
        _("closed") if session.closed else "",
        _("sandboxed") if session.sandboxed else _("not sandboxed"),
    ]
    facts = {
        _("Task"): wording.format_task(run, 300)
        if await _filter_readable(ctx, [run])
        else _("hidden: you cannot read its channel"),
        _("Asked by"): _(
            "{member} in <#{asked_in}>, <t:{created_at}:R>",
            member=format_mention(run.member),
            asked_in=run.asked_in,
            created_at=int(run.created_at),
        ),
        _("Reason"): wording.format_reason(run),
        _("Model"): inline_code(run.usage.model) if run.usage.model else "",
        _("Thinking"): session.thinking,
        _("Time"): _("{used} of {limit}", used=elapsed, limit=format_duration(allowed)) if allowed else elapsed,
        _("Usage"): (
            _(
                "{steps}, {tokens} in, {other_tokens} out",
                steps=ngettext("{count} step", "{count} steps", run.progress.steps),
                tokens=format_tokens(run.usage.input_tokens),
                other_tokens=format_tokens(run.usage.output_tokens),
            )
        ),
        _("Cost"): wording.format_cost(run),
        _("Thread"): f"<#{session.thread}>" if session.thread else "",
        _("Mode"): join(_(", "), mode),
        _("Worker"): inline_code(worker) if worker else "",
        _("Run"): f"`{run.id}`",
        _("Conversation"): f"`{run.session}`",
        _("Requester"): f"`{run.requester_session}`",
        _("Controller"): f"`{run.controller_session}`" if run.controller_session != run.requester_session else "",
    }
    lines = [
        wording.format_headline(run, crew.scheduler.position(run)),
        *(f"**{k}** {v}" for k, v in facts.items() if v),
    ]
    return Reply(Post("\n".join(lines)), secret=True)


@command(
    "subagents log",
    N_("The end of a run's transcript"),
    options.TARGET,
    Option("limit", N_("How many entries"), "integer", minimum=1),
    Option("tools", N_("Show tool calls and their results"), "switch"),
    also_for=is_moderator,
    exempt="read",
)
async def handle_log(ctx: Invocation) -> Reply:
    return await _show_log(ctx, tools=ctx.command.switch("tools"))


@command(
    button="log",
    also_for=is_moderator,
    exempt="read",
)
async def handle_log_button(ctx: Invocation) -> Reply:
    return await _show_log(ctx, tools=True)


def _find_log_target(ctx: Invocation) -> Run:
    """Return the run whose log is meant. With none named and none to pick, that is the last answer here."""
    try:
        return ctx.find_controlled_run("active or last")
    except targets.NoSuchRun:
        only = None if ctx.member.moderator else ctx.member.id
        agents = () if ctx.command.target else ctx.crew.settings.agents
        sessions = (channel_session_key(agent, ctx.place, ctx.member) for agent in agents)
        turns = [run for key in sessions for run in ctx.crew.store.runs.of_session(key) if only in (None, run.member)]
        if not turns:
            raise
        return max(turns, key=lambda turn: turn.created_at)


async def _show_log(ctx: Invocation, *, tools: bool) -> Reply:
    run = _find_log_target(ctx)
    if not await _filter_readable(ctx, [run]):
        raise Forbidden(
            _("You cannot view the channel of {run}, so its log stays hidden.", run=wording.format_name(run))
        )
    if not (admitted := await audience.admit_log(ctx.crew, ctx.member, ctx.place, run)):
        raise Forbidden(
            _(
                "{run} has moved to a private thread that you are not in, so its log stays hidden.",
                run=wording.format_name(run),
            )
        )
    await deletion.erase_missed_deletions(ctx.crew, admitted.session.place)
    limit = max(1, min(int(ctx.command.number("limit") or _LOG_ENTRIES), _MAX_LOG_ENTRIES))
    only = None if ctx.member.moderator and run.guild == ctx.place.guild else ctx.member.id
    fetch_viewer = partial(viewers.fetch_member_viewer, ctx.crew, ctx.member, ctx.place)
    named_turn = run if ctx.command.target and run.kind is RunKind.TURN else None
    text, __ = await run_log.format_log(
        ctx.crew.store, admitted, fetch_viewer, limit, tools=tools, only=only, with_context=True, turn=named_turn
    )
    if only is None and (deleted := await evidence.format_deleted(ctx.crew, run, fetch_viewer, limit)):
        text = f"{text}\n\n{deleted}".lstrip()
    heading = wording.format_headline(run) + (f"\n{wording.format_reason(run)}" if run.reason else "")
    if len(text) + len(heading) <= _INLINE_LOG_CHARACTERS:
        post = Post(f"{heading}\n{code_block(text)}" if text else f"{heading}\n" + _("Its transcript is empty so far."))
    else:
        post = Post(heading, files=(File(f"run-{run.number or shorten_id(run.id)}.log.txt", text.encode()),))
    return Reply(post, secret=True)


@command(button="run", also_for=is_moderator, exempt="read")
async def handle_board_menu(ctx: Invocation) -> Reply:
    """Show a run's full entry and its buttons, to someone who has picked it from a board's menu."""
    run = ctx.crew.write_queue.apply_pending_kill(ctx.find_target_run("none"))
    if run.asked_in != ctx.place.channel:
        raise Forbidden(_("That run belongs to <#{asked_in}>. Ask about it there.", asked_in=run.asked_in))
    return Reply(board.render_run(ctx.crew, run))


@command(
    button="results",
    exempt="read",
)
async def handle_results(ctx: Invocation) -> Reply:
    """Show the children's outcomes. Anyone who can see the answer may, as it replaced their announcements."""
    store = ctx.crew.store
    children = [child for child in store.runs.children(ctx.command.target) if not child.status.live]
    if not children:
        raise Refusal(_("Those results have been erased."))
    outcomes = (
        f"{wording.format_headline(run)}\n{wording.format_statistics(run)}\n{wording.format_result(run)}"
        for run in children
    )
    stored = [file for child in children for file in store.files.of_result(child.session, child.id)]
    return Reply(Post("\n\n".join(outcomes), files=await store.files.load_contents(stored)))


async def _filter_readable(ctx: Invocation, runs: list[Run]) -> set[str]:
    """Return the ids of the runs that this member may read: their own, and those of places that they can read."""
    ctx.quoted.extend(source for run in runs for source in run.sources)
    sources = [run.answer_source for run in runs]
    viewer = await viewers.fetch_member_viewer(ctx.crew, ctx.member, ctx.place, sources)
    return {run.id for run in runs if viewer.may_see(run.answer_source)}


def _format_entry(ctx: Invocation, run: Run, depth: int, readable: bool) -> str:
    indent = board.format_branch(depth)
    is_turn = run.kind is RunKind.TURN
    where = (
        (
            _("{member} in <#{asked_in}>", member=format_mention(run.member), asked_in=run.asked_in),
            f"`{shorten_id(run.id)}`",
        )
        if ctx.is_server_wide or is_turn
        else ()
    )
    steps = ngettext("{count} step", "{count} steps", run.progress.steps) if is_turn and run.progress.steps else ""
    subject = wording.format_task(run, 40) if readable else _("hidden")
    details = wording.format_subtext(
        subject,
        format_duration(run.running_seconds(ctx.crew.clock.monotonic())),
        steps,
        wording.format_cost(run),
        *where,
    )
    return f"{indent}{wording.format_headline(run, ctx.crew.scheduler.position(run))}\n{details}"
