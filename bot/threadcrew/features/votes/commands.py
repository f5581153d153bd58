"""Handles `/crew report`."""

from threadcrew.core.chat.posts import Reply
from threadcrew.core.formatting import escape_markdown, inline_code, pluralize
from threadcrew.engine.commands import usage_report
from threadcrew.engine.commands.declaration import Invocation, command, text_reply
from threadcrew.engine.policy import budget
from threadcrew.store.quality import Counts, PeriodCounts, QualityFilter, QualityReports

_PERIODS_SHOWN, _GAPS_SHOWN = 8, 15


@command("crew report", "Answers, votes, and the gaps left to teach", usage_report.DAYS, who="moderators")
async def handle_report(ctx: Invocation) -> Reply:
    days = usage_report.parse_days(ctx)
    wanted = QualityFilter(since=budget.format_day(ctx.crew, days_ago=days - 1), guild=ctx.place.guild)
    report = await ctx.crew.store[QualityReports].build(wanted)
    lines = [f"**{f'The last {days:,} days' if days > 1 else 'Today'}**", _format_counts(report)]
    if report.periods:
        lines += ["\n**By model and persona**", *map(_format_period, report.periods[-_PERIODS_SHOWN:])]
        lines += _format_rest(len(report.periods) - _PERIODS_SHOWN)
    if report.gaps:
        lines += ["\n**Gaps**", *(f"- {gap.link} {gap.reason}" for gap in report.gaps[:_GAPS_SHOWN])]
        lines += _format_rest(len(report.gaps) - _GAPS_SHOWN)
        lines.append("-# To close one, long-press the right answer → Apps → `Teach the crew`.")
    return text_reply("\n".join(lines), secret=True)


def _format_counts(counts: Counts) -> str:
    return (
        f"{pluralize(counts.answers, 'answer')} · 👍 {counts.up} · 👎 {counts.down} · {counts.solved} solved"
        f" · {counts.escalated} escalated · {pluralize(len(counts.gaps), 'gap')}"
    )


def _format_period(period: PeriodCounts) -> str:
    setup = f"**{escape_markdown(period.agent)}** on {inline_code(period.model)}, persona {inline_code(period.persona)}"
    return f"- {setup}, from <t:{int(period.since)}:d>: {_format_counts(period)}"


def _format_rest(count: int) -> list[str]:
    return [f"… and {count} earlier, which `threadcrew report` lists"] if count > 0 else []
