"""`list`, `info`, `log` and the `Results` button."""

from collections.abc import Iterator

from threadcrew.core.commands import Option
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.people import mention
from threadcrew.core.posts import File, Post, Reply
from threadcrew.core.records import Kind, Run
from threadcrew.core.status import Status
from threadcrew.core.text import code, counted, duration, fenced, tokens

from ..declaring import options
from ..declaring.declaration import command, moderators
from ..declaring.invocation import Invocation, reply
from ..policy import budget, crossing
from ..text import transcripts, wording

_ACTIVE_SHOWN, _TURNS_SHOWN, _RECENT_SHOWN = 40, 20, 8
_LOG_ENTRIES, _MOST_LOG_ENTRIES = 20, 500
_INLINE_LOG_CHARACTERS = 1700


@command("subagents list", "Active and recent runs", options.SCOPE, also_for=moderators)
async def list_runs(use: Invocation) -> Reply:
    store, scope = use.crew.store, use.scope
    shown = use.controls if use.server_wide else lambda run: True
    unfinished = [use.crew.backlog.as_it_stands(run) for run in store.runs.live(scope) if shown(run)]
    live, turns = ([run for run in unfinished if (run.kind is Kind.TURN) is wanted] for wanted in (False, True))
    recent = [run for run in store.runs.recent(scope, _RECENT_SHOWN + min(len(live), 200)) if not run.status.live]
    active, recent = live[:_ACTIVE_SHOWN], [run for run in recent if shown(run)][:_RECENT_SHOWN]
    answering = sorted(turns, key=lambda turn: turn.status is not Status.RUNNING)[:_TURNS_SHOWN]
    readable = await _readable(use, [*active, *answering, *recent])
    lines = []
    for heading, runs in (
        (f"Active ({len(live)})", active),
        (f"Answering ({len(turns)})", answering),
        ("Recent", recent),
    ):
        if runs:
            lines += [f"**{heading}**", *(_entry(use, run, depth, run.id in readable) for run, depth in _tree(runs))]
    text = "\n".join(lines) or f"There are no runs {'in this server' if use.server_wide else 'here'}."
    return reply(text, secret=use.server_wide)


@command("subagents info", "A run's ids, model, usage and thread", options.TARGET)
async def info(use: Invocation) -> Reply:
    crew, run = use.crew, use.crew.backlog.as_it_stands(use.target_run("active or last"))
    if run.channel != use.scope.channel and not use.controls(run):
        raise Forbidden(f"That run belongs to <#{run.channel}>. Ask about it there.")
    session, allowed = crew.store.sessions[run.session], budget.time_allowed(crew, run)
    facts = {
        "Task": wording.subject(run, 300) if await _readable(use, [run]) else "hidden: you cannot view its channel",
        "Asked by": f"{mention(run.member)} in <#{run.asked_in}>, <t:{int(run.created_at)}:R>",
        "Reason": run.reason,
        "Model": code(run.model) if run.model else "",
        "Thinking": session.thinking,
        "Time": duration(run.seconds(crew.clock.now())) + (f" of {duration(allowed)}" if allowed else ""),
        "Usage": f"{counted(run.steps, 'step')}, {tokens(run.input_tokens)} in, {tokens(run.output_tokens)} out",
        "Cost": wording.cost(run),
        "Thread": f"<#{session.thread}>" if session.thread else "",
        "Mode": f"{session.mode}{', closed' if session.closed else ''}, {'' if session.sandboxed else 'not '}sandboxed",
        "Worker": code(worker) if (worker := session.memo.get("worker")) else "",
        "Run": f"`{run.id}`",
        "Session": f"`{run.session}`",
        "Requester": f"`{run.requester_session}`",
        "Controller": f"`{run.controller_session}`" if run.controller_session != run.requester_session else "",
    }
    lines = [wording.headline(run, crew.scheduler.position(run)), *(f"**{k}** {v}" for k, v in facts.items() if v)]
    return Reply(Post("\n".join(lines)), secret=True, session=run.session)


@command(
    "subagents log",
    "The end of a run's transcript",
    options.TARGET,
    Option("limit", "How many entries", "integer", minimum=1),
    Option("tools", "Show tool calls and their results", "switch"),
)
async def log(use: Invocation) -> Reply:
    return await _log(use, tools=use.command.switch("tools"))


@command(button="log")
async def log_with_tools(use: Invocation) -> Reply:
    return await _log(use, tools=True)


async def _log(use: Invocation, *, tools: bool) -> Reply:
    run = use.own_run("read its log", "active or last")
    if not await _readable(use, [run]):
        raise Forbidden(f"You cannot view the channel of {wording.handle(run)}, so its log stays hidden.")
    session = use.crew.store.sessions[run.session]
    moved = session.is_closed_to(run.asked_in) and session.is_closed_to(use.place.channel)
    if moved and not await crossing.readable(use.crew, use.member, [crossing.home_of(session)]):
        raise Forbidden(
            f"{wording.handle(run)} has moved to a private thread that you are not in, so its log stays hidden."
        )
    limit = max(1, min(int(use.command.number("limit") or _LOG_ENTRIES), _MOST_LOG_ENTRIES))
    only = None if use.member.moderator and run.guild == use.place.guild else use.member.id
    text = transcripts.tail(use.crew.store, run.session, limit, tools=tools, only=only)
    heading = wording.headline(run) + (f"\n{run.reason}" if run.reason else "")
    if len(text) + len(heading) <= _INLINE_LOG_CHARACTERS:
        post = Post(f"{heading}\n{fenced(text)}" if text else f"{heading}\nIts transcript is empty so far.")
    else:
        post = Post(heading, files=(File(f"run-{run.number or run.id[:8]}.log.txt", text.encode()),))
    return Reply(post, secret=True, session=run.session)


@command(button="results")
async def results(use: Invocation) -> Reply:
    """Open to all who can see the answer, as the announces that it replaced would have been."""
    store = use.crew.store
    children = [child for child in store.runs.children(use.command.target) if not child.status.live]
    if not children:
        raise Refusal("Those results have been erased.")
    outcomes = (f"{wording.headline(run)}\n{wording.statistics(run)}\n{wording.body(run)}" for run in children)
    stored = [file for child in children for file in store.files.of_result(child.session, child.id)]
    return Reply(Post("\n\n".join(outcomes), files=await store.files.loaded(stored)))


async def _readable(use: Invocation, runs: list[Run]) -> set[str]:
    """The runs whose words this member may see: their own, and those of channels that they can view."""
    here = (use.place.channel, use.scope.channel)
    foreign = [run for run in runs if run.member != use.member.id and run.channel not in here]
    places = {run.id: use.crew.store.requests[run.request].place for run in foreign}
    visible = await crossing.readable(use.crew, use.member, places.values())
    return {run.id for run in runs if run.id not in places or places[run.id] in visible}


def _tree(runs: list[Run]) -> Iterator[tuple[Run, int]]:
    listed = {run.id for run in runs}

    def branch(run: Run, depth: int) -> Iterator[tuple[Run, int]]:
        yield run, depth
        for child in sorted((child for child in runs if child.parent == run.id), key=lambda child: child.created_at):
            yield from branch(child, depth + 1)

    for root in (run for run in runs if run.parent not in listed):
        yield from branch(root, 0)


def _entry(use: Invocation, run: Run, depth: int, readable: bool) -> str:
    indent = "\u2003" * (depth - 1) + "└ " if depth else ""
    is_turn = run.kind is Kind.TURN
    where = (f"{mention(run.member)} in <#{run.asked_in}>", f"`{run.id[:8]}`") if use.server_wide or is_turn else ()
    steps = counted(run.steps, "step") if is_turn and run.steps else ""
    subject = wording.subject(run, 40) if readable else "hidden"
    details = wording.small_print(
        subject, duration(run.seconds(use.crew.clock.now())), steps, wording.cost(run), *where
    )
    return f"{indent}{wording.headline(run, use.crew.scheduler.position(run))}\n{details}"
