"""`threadcrew report`: answers, votes, help desk posts and gaps, as text or JSON."""

import asyncio
import json
from datetime import UTC, datetime

import click

from threadcrew.core.formatting import shorten_id
from threadcrew.store.inspection import read_quality_report
from threadcrew.store.quality import COUNTS, Counts, PeriodCounts, QualityFilter, QualityReport

from .output import explain_errors, format_table
from .usage import parse_day


@click.command()
@click.option("--since", metavar="DATE", callback=parse_day, help="The first day, as YYYY-MM-DD in UTC.")
@click.option("--until", metavar="DATE", callback=parse_day, help="The last day, which counts too.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for programs.")
def report(since: str | None, until: str | None, as_json: bool) -> None:
    """Count answers, votes and help desk posts, and list the gaps."""
    from threadcrew.config.load.environment import find_home, read_environment

    if since and until and since > until:
        raise click.UsageError(f"--since ({since}) is after --until ({until}).")
    with explain_errors():
        home = find_home(read_environment())
        found = asyncio.run(read_quality_report(home, QualityFilter(since, until)))
    if as_json:
        click.echo(json.dumps(_json_counts(found) | {"periods": list(map(_json_period, found.periods))}, indent=2))
    elif found == QualityReport():
        click.echo(f"No answers are recorded in {home}{' for those days' if since or until else ''}.")
    else:
        click.echo(_format_report(found))


def _json_counts(counts: Counts) -> dict[str, object]:
    gaps = [{"link": gap.link, "reason": gap.reason, "at": _to_iso(gap.at), "runId": gap.run} for gap in counts.gaps]
    return {name: getattr(counts, name) for name in COUNTS} | {"gaps": gaps}


def _json_period(period: PeriodCounts) -> dict[str, object]:
    setup = {"agent": period.agent, "model": period.model, "childModel": period.child_model, "persona": period.persona}
    return {**setup, "since": _to_iso(period.since), **_json_counts(period)}


def _format_report(found: QualityReport) -> str:
    def format_counts(counts: Counts) -> list[str]:
        return [*(f"{getattr(counts, name):,}" for name in COUNTS), f"{len(counts.gaps):,}"]

    rows = [["AGENT", "MODEL", "PERSONA", "SINCE (UTC)", *map(str.upper, COUNTS), "GAPS"]]
    rows += [[p.agent, p.model, p.persona, _format_time(p.since), *format_counts(p)] for p in found.periods]
    table = format_table([*rows, ["total", "", "", "", *format_counts(found)]], numbers=len(COUNTS) + 1)
    gaps = [(gap.reason, _format_time(gap.at), shorten_id(gap.run or ""), gap.link) for gap in found.gaps]
    return f"{table}\n\n{format_table([('GAP', 'WHEN (UTC)', 'RUN', 'LINK'), *gaps])}" if gaps else table


def _to_iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _format_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
