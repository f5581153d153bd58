"""Handles `/crew report`."""

from typing import TYPE_CHECKING

from threadcrew.core.chat.posts import Reply
from threadcrew.core.formatting import escape_markdown, inline_code, shorten_id
from threadcrew.core.i18n import N_, _, localize, ngettext
from threadcrew.engine.commands import usage_report
from threadcrew.engine.commands.declaration import Invocation, command, text_reply
from threadcrew.engine.policy import budget

if TYPE_CHECKING:
    from threadcrew.store.quality import Counts, Gap, PeriodCounts

_PERIODS_SHOWN, _GAPS_SHOWN = 8, 15
_GAP_REASONS = {N_("voted down"): N_("voted down"), "escalated": N_("escalated"), N_("no answer"): N_("no answer")}


@command("crew report", N_("answers, votes, and the gaps left to teach"), usage_report.DAYS, who="moderators")
async def handle_report(ctx: Invocation) -> Reply:
    from threadcrew.store.quality import QualityFilter, QualityReports

    days = usage_report.parse_days(ctx)
    wanted = QualityFilter(since=budget.format_day(ctx.crew, days_ago=days - 1), guild=ctx.place.guild)
    report = await ctx.crew.store[QualityReports].build(wanted)
    heading = (
        ngettext("**The last {count:,} day**", "**The last {count:,} days**", days) if days > 1 else _("**Today**")
    )
    lines = [heading, _format_counts(report)]
    if report.periods:
        lines += [_("\n**By model and persona**"), *map(_format_period, report.periods[-_PERIODS_SHOWN:])]
        lines += _format_rest(len(report.periods) - _PERIODS_SHOWN)
    if report.gaps:
        lines += [
            _("\n**Gaps**"),
            *map(_format_gap, report.gaps[:_GAPS_SHOWN]),
        ]
        lines += _format_rest(len(report.gaps) - _GAPS_SHOWN)
        if any(gap.run for gap in report.gaps[:_GAPS_SHOWN]):
            lines.append(_("-# To see why, give its id to `/subagents log`."))
        lines.append(_("-# To close one, long-press the right answer → Apps → `Teach the crew`."))
    return text_reply("\n".join(lines), secret=True)


def _format_counts(counts: "Counts") -> str:
    return _(
        "{answers} · 👍 {up} · 👎 {down} · {solved} solved · {escalated} escalated · {gaps}",
        answers=ngettext("{count} answer", "{count} answers", counts.answers),
        up=counts.up,
        down=counts.down,
        solved=counts.solved,
        escalated=counts.escalated,
        gaps=ngettext("{count} gap", "{count} gaps", len(counts.gaps)),
    )


def _format_gap(gap: "Gap") -> str:
    return f"- {gap.link} {localize(_GAP_REASONS[gap.reason])}" + (f" `{shorten_id(gap.run)}`" if gap.run else "")


def _format_period(period: "PeriodCounts") -> str:
    setup = _(
        "**{agent}** on {model}, persona {persona}",
        agent=escape_markdown(period.agent),
        model=inline_code(period.model),
        persona=inline_code(period.persona),
    )
    return _(
        "- {setup}, from <t:{since}:d>: {counts}", setup=setup, since=int(period.since), counts=_format_counts(period)
    )


def _format_rest(count: int) -> list[str]:
    return [_("… and {count} earlier, which `threadcrew report` lists", count=count)] if count > 0 else []
