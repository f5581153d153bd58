"""The quality page: the counts of `threadcrew report` over time, the gaps, what was taught, and the last eval."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from threadcrew.features.teaching.tables import TaughtPair
from threadcrew.store.quality import PeriodCounts, QualityFilter

from .charts import Chart, Series
from .page import Page, PageContext
from .rendering import make_link

_ROWS_SHOWN, _MOST_ROWS = 10, 1000
_GAPS_COUNTED = 100  # each must be read, so a count of all would grow with the data


async def show_quality(ctx: PageContext) -> Page:
    database, days = ctx.database, ctx.list_days()
    expanded, covered = ctx.get_choice("all", ("gaps", "taught")), QualityFilter(days[0])
    max_gaps, max_taught = (_MOST_ROWS if expanded == name else _ROWS_SHOWN for name in ("gaps", "taught"))
    most = max(max_gaps, _GAPS_COUNTED)
    report, by_day = await database.quality.build(covered, most + 1), await database.quality.count_by_day(covered)
    taught = await database.read_all(TaughtPair, f"taught ORDER BY id DESC LIMIT {max_taught + 1}")
    changes, marks = _describe_changes(report.periods), dict[str, str]()
    for period in report.periods:
        if change := changes.get(period.id):
            day = datetime.fromtimestamp(period.since, UTC).date().isoformat()
            marks[day] = f"{marks.get(day, '')} {period.agent}: {change}.".strip()

    def make_chart(counted: str, *series: tuple[str, str, str]) -> Chart:
        drawn = [
            Series(label, tone, {day: getattr(counts, name) for day, counts in by_day.items()})
            for name, label, tone in series
        ]
        return Chart(
            days, drawn, lambda day: make_link("requests", since=day, until=day, **{counted: "any"}), marks=marks
        )

    gaps = report.gaps[:max_gaps]
    values = {
        "days": days,
        "report": report,
        "changes": changes,
        "vote_chart": make_chart("vote", ("up", "Up", "accent"), ("down", "Down", "bad")),
        "post_chart": make_chart("post", ("solved", "Solved", "accent"), ("escalated", "Escalated", "warn")),
        "gaps": gaps,
        "gap_total": f"Over {most:,}" if len(report.gaps) > most else f"{len(report.gaps):,}",
        "gap_runs": await database.activity.list_by_id(gap.run for gap in gaps),
        "taught": taught[:max_taught],
        "has_more": {"gaps": len(report.gaps) > max_gaps, "taught": len(taught) > max_taught},
        "expanded": expanded,
        "last_eval": _read_last_eval(ctx.settings.home),
    }
    return Page("quality", "Quality", values)


def _describe_changes(periods: Iterable[PeriodCounts]) -> dict[int, str]:
    """Say, by period, what has changed since the period before of its agent and tier."""
    changes, latest = {}, dict[tuple[str, str], PeriodCounts]()
    for period in periods:
        if earlier := latest.get((period.agent, period.tier)):
            model = (period.model, period.child_model) != (earlier.model, earlier.child_model)
            changed = ["model"] * model + ["persona"] * (period.persona != earlier.persona)
            changes[period.id] = f"new {' and '.join(changed) or 'settings'}"
        latest[period.agent, period.tier] = period
    return changes


def _read_last_eval(home: Path) -> dict[str, object] | None:
    try:
        saved = json.loads((home / "eval.json").read_bytes())
        cases = [(str(case["name"]), bool(case["passed"]), " ".join(case["problems"])) for case in saved["cases"]]
        at = datetime.fromisoformat(saved["at"]).timestamp()
        return {"at": at, "model": saved["model"], "usd": float(saved["usd"]), "cases": cases}
    except (OSError, ValueError, LookupError, TypeError):
        return None
