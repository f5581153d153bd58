"""How a run reads to people. Lines are kept short enough for a phone."""

from threadcrew.core.posts import Button
from threadcrew.core.records import Kind, Run
from threadcrew.core.status import Status
from threadcrew.core.text import code, counted, dollars, duration, plain, tokens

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


def handle(run: Run) -> str:
    name = plain(run.agent_name, 40) or run.agent
    return f"**{name}**" if run.kind is Kind.TURN else f"**#{run.number} {name}**"


def headline(run: Run, position: int | None = None) -> str:
    """`position` is a queued run's place in the queue; at 0 it has a slot and is starting."""
    status = Status.RUNNING if run.status is Status.QUEUED and position == 0 else run.status
    place = f", position {position}" if status is Status.QUEUED and position else ""
    return f"{ICONS[status]} {handle(run)} · {status}{place}"


def subject(run: Run, limit: int = 80) -> str:
    return " ".join(part for part in (code(run.name) if run.name else "", plain(run.title, limit)) if part)


def cost(run: Run) -> str:
    """Empty where nothing was spent or the model has no price."""
    return dollars(run.usd) if run.usd else ""


def small_print(*parts: str) -> str:
    return "-# " + " · ".join(part for part in parts if part)


def statistics(run: Run) -> str:
    about = plain(run.name or run.title, 60) if run.kind is Kind.BACKGROUND else ""  # the others are replies
    used, usd = run.input_tokens + run.output_tokens, run.usd
    return small_print(duration(run.elapsed), tokens(used), dollars(usd) if usd else "", about)


def body(run: Run) -> str:
    if run.status is Status.DONE:
        return run.result or "*It finished without an answer.*"
    return f"{run.reason}\n**Work so far**\n{run.result}" if run.result else run.reason


def continue_button(run: Run, *, numbered: bool = False) -> Button:
    if run.kind is Kind.TURN:
        return Button("Retry", "retry", run.id)
    return Button(f"Continue #{run.number}" if numbered else "Continue", "retry", run.id)


def rows(buttons: list[Button]) -> tuple[tuple[Button, ...], ...]:
    return tuple(tuple(buttons[start : start + 5]) for start in range(0, min(len(buttons), 25), 5))


def tally(runs: list[Run]) -> str:
    turns = sum(run.kind is Kind.TURN for run in runs)
    parts = [counted(len(runs) - turns, "run")] * (len(runs) > turns or not runs) + [counted(turns, "turn")] * bool(
        turns
    )
    return " and ".join(parts)
