"""Formats runs for people: names, statuses, costs and buttons. Lines are kept short enough for a phone."""

from threadcrew.core.chat.posts import Button
from threadcrew.core.formatting import (
    escape_markdown,
    format_duration,
    format_tokens,
    format_usd,
    inline_code,
)
from threadcrew.core.i18n import _, from_stored, join, ngettext
from threadcrew.core.records import Run, RunKind
from threadcrew.core.status import Status

ICONS = {
    Status.QUEUED: "⏳",
    Status.RUNNING: "▶️",
    Status.WAITING: "⏸️",
    Status.DONE: "✅",
    Status.FAILED: "❌",
    Status.TIMED_OUT: "⌛",
    Status.KILLED: "⏹️",
    Status.LIMIT_REACHED: "🛑",
}


def format_name(run: Run) -> str:
    """Return the run's number and agent in bold, such as **#3 coder**. A turn has no number."""
    name = escape_markdown(run.agent_name, 40) or run.agent
    return f"**{name}**" if run.kind is RunKind.TURN else f"**#{run.number} {name}**"


def format_headline(run: Run, position: int | None = None) -> str:
    """Return the run's icon, name and status.

    `position` is a queued run's place in the queue; at 0 it has a slot and is starting.
    """
    status = Status.RUNNING if run.status is Status.QUEUED and position == 0 else run.status
    label = (
        _("queued, position {position}", position=position) if status is Status.QUEUED and position else status.label
    )
    return join(" · ", [f"{ICONS[status]} {format_name(run)}", label])


def format_task(run: Run, limit: int = 80) -> str:
    """Return the run's given name, and its label or task."""
    if run.is_task_erased:
        return _("[deleted]")
    title = from_stored(escape_markdown(run.title, limit), run.local_title and escape_markdown(run.local_title, limit))
    return join(" ", [inline_code(run.name), title]) if run.name else title


def format_cost(run: Run) -> str:
    """Return what the run has cost, or "" where nothing was spent or the model has no price."""
    return format_usd(run.usage.usd) if run.usage.usd else ""


def format_subtext(*parts: str) -> str:
    """Join the parts that are not empty into one line of Discord's small text."""
    return "-# " + " · ".join(filter(None, parts))


def format_usage(run: Run) -> str:
    """Return the run's time, tokens and cost as small text."""
    used = run.usage.input_tokens + run.usage.output_tokens
    return format_subtext(format_duration(run.usage.seconds), format_tokens(used), format_cost(run))


def format_statistics(run: Run, usage: str = "") -> str:
    """Return the run's `format_usage`, and its task unless its result is a reply to that."""
    about = escape_markdown(run.name or get_title(run), 60) if run.kind is RunKind.BACKGROUND else ""
    return " · ".join(filter(None, [usage or format_usage(run), about]))


def format_result(run: Run) -> str:
    """Return the run's answer, or why it ended and its work so far."""
    if run.status is Status.DONE:
        return get_result(run) or _("*It finished without an answer.*")
    return join("\n", [format_reason(run), run.result and _("**Work so far**"), get_result(run)])


def format_reason(run: Run) -> str:
    return from_stored(run.reason, run.local_reason)


def get_result(run: Run) -> str:
    return from_stored(run.result, run.local_result)


def get_title(run: Run) -> str:
    return from_stored(run.title, run.local_title)


def make_continue_button(run: Run, *, numbered: bool = False) -> Button:
    if run.kind is RunKind.TURN:
        has_work = run.result and run.status in (Status.LIMIT_REACHED, Status.TIMED_OUT)
        return Button(_("Continue") if has_work else _("Retry"), "retry", run.id)
    return Button(_("Continue #{number}", number=run.number) if numbered else _("Continue"), "retry", run.id)


def arrange_buttons(buttons: list[Button]) -> tuple[tuple[Button, ...], ...]:
    """Arrange buttons in rows of five, and drop those past the fifth row."""
    return tuple(tuple(buttons[start : start + 5]) for start in range(0, min(len(buttons), 25), 5))


def format_run_count(runs: list[Run]) -> str:
    """Count runs in words, such as "2 runs and 1 answer". People know a turn as an answer."""
    turns = sum(run.kind is RunKind.TURN for run in runs)
    children = ngettext("{count} run", "{count} runs", len(runs) - turns)
    answers = ngettext("{count} answer", "{count} answers", turns)
    if 0 < turns < len(runs):
        return _("{runs} and {answers}", runs=children, answers=answers)
    return answers if turns else children
