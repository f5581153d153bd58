"""Draws the board: one message with a request's runs as a tree, what each is doing, and their controls.

The more runs there are, the less is said of each, so that it fits one message and a phone's screen.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from threadcrew.core.chat.posts import Button, Post
from threadcrew.core.formatting import escape_markdown, format_duration, format_usd, to_one_line
from threadcrew.core.i18n import _
from threadcrew.core.records import PlanStep, Run, RunKind, WaitReason
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import wording

FEW_RUNS = 3  # these are shown in full, each with its own buttons

_MAX_CHARACTERS = 2000
_MAX_LISTED = 25  # as many as a menu holds
_FULL_WIDTHS = (80, 40, 20)  # of a task or a step
_BRIEF_LAYOUTS = ((40, _MAX_LISTED), (24, _MAX_LISTED), (16, _MAX_LISTED), (16, 20), (16, 12), (16, 6))  # width, runs
_PLAN_LINES = 5
_PLAN_MARKS = {"completed": "✓", "in_progress": "▸", "pending": "○"}
_INDENT = "\u2003"  # Discord collapses ordinary spaces
_MAX_INDENTS = 4


def render_board(crew: Crew, runs: Sequence[Run]) -> Post:
    """Build the board of these runs, which come oldest first, as they are now."""
    is_live = any(run.status.live for run in runs)
    if is_live:
        text = next((text for text in _list_layouts(crew, runs) if len(text) <= _MAX_CHARACTERS), _format_total(runs))
    else:
        text = _format_folded(crew, runs)
    if len(runs) > FEW_RUNS:
        kill_all = (Button(_("Kill all"), "killall", runs[0].id, style="danger"),)
        options = tuple(_make_menu_option(run) for run, __ in _choose_listed(runs, _MAX_LISTED))
        return Post(text, (kill_all,) if is_live else (), menu=options)
    rows = [_make_buttons(run, numbered=len(runs) > 1) for run, __ in walk_tree(runs)]
    return Post(text, tuple(rows) if is_live else (tuple(log for (log,) in rows),))


def render_run(crew: Crew, run: Run) -> Post:
    """Build one run's full entry with its buttons, for whoever picks it from the menu."""
    return Post(_format_full(crew, run, 0, _FULL_WIDTHS[0]), (_make_buttons(run, numbered=False),))


def render_anchor(run: Run) -> Post:
    """Build the line from which a run's thread opens. It changes once, to say how the run ended."""
    line = f"{wording.format_name(run)} {wording.format_task(run)}"
    return Post(line if run.status.live else f"{wording.ICONS[run.status]} {line} · {run.status.label}")


def walk_tree(runs: Sequence[Run]) -> Iterator[tuple[Run, int]]:
    """Yield each run with its depth, followed by its descendants. Siblings keep their order."""
    listed, children = {run.id for run in runs}, defaultdict(list)
    for run in runs:
        children[run.parent if run.parent in listed else None].append(run)
    stack = [(run, 0) for run in reversed(children[None])]
    while stack:
        run, depth = stack.pop()
        yield run, depth
        stack += [(child, depth + 1) for child in reversed(children[run.id])]


def format_branch(depth: int) -> str:
    """Return what comes before a run's name at this depth of a tree."""
    return _INDENT * (min(depth, _MAX_INDENTS) - 1) + "└ " if depth else ""


def describe_wait(crew: Crew, run: Run) -> str:
    """Say what the run waits for, or return ""."""
    if run.status is Status.WAITING:
        return (
            _("waits for the runs that it started")
            if run.progress.wait_reason is WaitReason.CHILDREN
            else _("waits for an answer")
        )
    if run.status is not Status.QUEUED:
        return next(iter(crew.waits.get(run.id, {}).values()), "")
    if (position := crew.scheduler.position(run)) is not None:
        return _("waits for a free slot") if position else ""
    if run.kind is not RunKind.TURN:
        return _("waits for the run before it")
    quick = crew.store.runs.earlier_quick_run(run)
    return (
        _("waits for {run}, which you asked first", run=wording.format_name(quick))
        if quick
        else _("waits for the answers before it")
    )


def _list_layouts(crew: Crew, runs: Sequence[Run]) -> Iterator[str]:
    """Yield ever shorter texts for a live board."""
    total = [_format_total(runs)] if len(runs) > 1 else []
    for width in _FULL_WIDTHS if len(runs) <= FEW_RUNS else ():
        yield "\n".join([*(_format_full(crew, run, depth, width) for run, depth in walk_tree(runs)), *total])
    for width, limit in _BRIEF_LAYOUTS:
        lines = [_format_brief(crew, run, depth, width) for run, depth in _choose_listed(runs, limit)]
        rest = [_("-# and {count} more", count=len(runs) - limit)] if len(runs) > limit else []
        yield "\n".join([*lines, *rest, *total])


def _choose_listed(runs: Sequence[Run], limit: int) -> list[tuple[Run, int]]:
    """Return the tree of `limit` runs at most. Ended runs are the first to be left out, and then queued ones."""
    ranked = sorted(runs, key=lambda run: (not run.status.live, run.status is Status.QUEUED))
    chosen = {run.id for run in ranked[:limit]}
    return list(walk_tree([run for run in runs if run.id in chosen]))


def _format_full(crew: Crew, run: Run, depth: int, width: int) -> str:
    indent, position = _INDENT * min(depth, _MAX_INDENTS), crew.scheduler.position(run)
    plan = _get_plan(crew, run)
    present = _find_present_step(plan)
    start = max(0, min(present - 1, len(plan) - _PLAN_LINES))
    steps = [
        f"{_PLAN_MARKS[each.status]} {escape_markdown(each.step, width)}" for each in plan[start : start + _PLAN_LINES]
    ]
    details = (
        _format_progress(plan) if len(plan) > _PLAN_LINES else "",
        _("asked {time}", time=_format_time(run)) if run.status.live else _format_time(run),
        wording.format_cost(run),
        _format_thread(crew, run),
    )
    small = (*steps, _format_activity(crew, run, width), _join(*details))
    lines = [format_branch(depth) + wording.format_headline(run, position), indent + wording.format_task(run, width)]
    return "\n".join([*lines, *(f"-# {indent}{line}" for line in small if line)])


def _format_brief(crew: Crew, run: Run, depth: int, width: int) -> str:
    """Format a run in one line, with a second while it is at work."""
    # A thread's link shows its name, which has the task in it.
    subject = _format_thread(crew, run) or escape_markdown(wording.get_title(run), width)
    line = f"{format_branch(depth)}{wording.ICONS[run.status]} {wording.format_name(run)} {subject}"
    if run.status is Status.QUEUED:
        return _join(line, wording.format_cost(run))
    if not run.status.live:
        return _join(
            line, "" if run.status is Status.DONE else run.status.label, _format_time(run), wording.format_cost(run)
        )
    if (plan := _get_plan(crew, run)) and not describe_wait(crew, run):
        doing = f"{_format_progress(plan)} {escape_markdown(plan[_find_present_step(plan)].step, width)}"
    else:
        doing = _format_activity(crew, run, width + 10)  # its verb takes about that much
    return f"{line}\n-# {_INDENT * min(depth, _MAX_INDENTS)}{_join(doing, _format_time(run), wording.format_cost(run))}"


def _format_folded(crew: Crew, runs: Sequence[Run]) -> str:
    first = runs[0]
    if len(runs) == 1:
        details = wording.format_task(first, 60), _format_time(first), wording.format_cost(first)
        return f"{wording.format_headline(first)}\n{wording.format_subtext(*details, _format_thread(crew, first))}"
    status = next((run.status for run in runs if run.status is not Status.DONE), Status.DONE)
    seconds = max(run.ended_at or 0 for run in runs) - first.created_at
    details_line = wording.format_subtext(format_duration(max(seconds, 0)), _format_total_cost(runs))
    return (
        f"{wording.ICONS[status]} **{wording.format_run_count(list(runs))}** · {_format_counts(runs)}\n{details_line}"
    )


def _format_total(runs: Sequence[Run]) -> str:
    return wording.format_subtext(
        f"**{wording.format_run_count(list(runs))}**", _format_counts(runs), _format_total_cost(runs)
    )


def _format_counts(runs: Sequence[Run]) -> str:
    counts = Counter(run.status for run in runs)
    return _(", ").join(
        _("{number} {status}", number=counts[each], status=each.label) for each in Status if counts[each]
    )


def _format_total_cost(runs: Sequence[Run]) -> str:
    usd = sum(run.usage.usd for run in runs)
    return _("{usd} in all", usd=format_usd(usd)) if usd else ""


def _format_time(run: Run) -> str:
    # The client keeps a timestamp current, which saves an edit a second.
    return f"<t:{int(run.created_at)}:R>" if run.status.live else format_duration(run.usage.seconds)


def _format_activity(crew: Crew, run: Run, width: int) -> str:
    if not run.status.live:
        return ""
    if wait := describe_wait(crew, run):
        return wait
    if run.progress.activity and not _is_out_of_sight(crew, run):
        return f"🔧 {escape_markdown(run.progress.activity, width)}"
    return _("thinking") if run.status is Status.RUNNING else ""


def _format_thread(crew: Crew, run: Run) -> str:
    session = crew.store.sessions[run.session]
    return "" if session.thread in (None, run.asked_in) or session.thread_is_private else f"<#{session.thread}>"


def _get_plan(crew: Crew, run: Run) -> Sequence[PlanStep]:
    return run.progress.plan if run.status.live and not _is_out_of_sight(crew, run) else ()


def _is_out_of_sight(crew: Crew, run: Run) -> bool:
    """Whether the run has moved on to a private thread, whose words its plan and steps may hold."""
    return crew.store.sessions[run.session].is_confined_elsewhere(run.asked_in)


def _find_present_step(plan: Sequence[PlanStep]) -> int:
    statuses = [each.status for each in plan]
    return next((statuses.index(each) for each in ("in_progress", "pending") if each in statuses), len(plan) - 1)


def _format_progress(plan: Sequence[PlanStep]) -> str:
    return f"{sum(each.status == 'completed' for each in plan)}/{len(plan)}"


def _join(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _make_buttons(run: Run, *, numbered: bool) -> tuple[Button, ...]:
    suffix = f" #{run.number}" if numbered else ""
    log = Button(_("Log") + suffix, "log", run.id)
    if not run.status.live:
        return (log,)
    return Button(_("Kill") + suffix, "kill", run.id, style="danger"), Button(_("Steer") + suffix, "steer", run.id), log


def _make_menu_option(run: Run) -> Button:
    label = to_one_line(f"#{run.number} {run.agent_name or run.agent}", 50)
    return Button(label, "run", run.id, hint=to_one_line(_join(run.status.label, wording.get_title(run)), 100))
