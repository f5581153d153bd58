"""`threadcrew usage`: what was spent, as a table, CSV or JSON."""

import asyncio
import csv
import io
import json
import re
from datetime import date
from pathlib import Path

import click

from threadcrew.core.formatting import to_one_line
from threadcrew.store.ledger import GROUPINGS, ID_GROUPINGS, Grouping, SpendFilter, SpendTotal

from .output import escape_controls, explain_errors, format_table

_Names = dict[str, str] | None
_LONGEST_NAME = 100  # Discord's own limit
_LOOKS_LIKE_BOOLEAN_OR_DATE = re.compile(
    r"true|false|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\W*\d[\d\W]*", re.I
)


def parse_day(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    try:
        return None if text is None else date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a date. Write it as YYYY-MM-DD, such as 2027-01-31.") from None


@click.command()
@click.option("--since", metavar="DATE", callback=parse_day, help="The first day, as YYYY-MM-DD in UTC.")
@click.option("--until", metavar="DATE", callback=parse_day, help="The last day, which counts too.")
@click.option("--by", type=click.Choice(GROUPINGS, case_sensitive=False), default="member", show_default=True)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array, for programs.")
def usage(since: str | None, until: str | None, by: Grouping, as_csv: bool, as_json: bool) -> None:
    """Add up what was spent, by the bot and by chat, eval and the live check."""
    from threadcrew.config.load.environment import find_home, read_environment

    if as_csv and as_json:
        raise click.UsageError("Choose one of --csv and --json.")
    if since and until and since > until:
        raise click.UsageError(f"--since ({since}) is after --until ({until}).")
    with explain_errors():
        home = find_home(read_environment())
        totals, names = asyncio.run(_read_totals(home, by, SpendFilter(since, until)))
    if as_json:
        click.echo(json.dumps([_json_fields(by, total, names) for total in totals], indent=2))
    elif as_csv:
        click.echo(format_csv(by, totals, names).encode(), nl=False)
    elif totals:
        click.echo(_format_totals(by, totals, names))
    else:
        click.echo(f"No spend is recorded in {home}{' for those days' if since or until else ''}.")


async def _read_totals(home: Path, by: Grouping, days: SpendFilter) -> tuple[list[SpendTotal], _Names]:
    from threadcrew.store.inspection import open_spend_reports

    from .own_spend import add_own_spend

    async with open_spend_reports(home) as accounts:
        if accounts is None:
            return await add_own_spend([], home, by, days), {} if by in ID_GROUPINGS else None
        totals = await accounts.totals(by, days)
        names = await accounts.names(by, keys=[total.key for total in totals])
    return await add_own_spend(totals, home, by, days), names


def _json_fields(by: Grouping, total: SpendTotal, names: _Names) -> dict[str, object]:
    named = {} if names is None else {"name": names.get(total.key)}
    return {by: total.key or None, **named, "usd": total.usd, "tokens": total.tokens, "calls": total.calls}


def _name_cells(total: SpendTotal, names: _Names) -> list[str]:
    return [] if names is None else [escape_controls(to_one_line(names.get(total.key, ""), _LONGEST_NAME))]


def format_csv(by: Grouping, totals: list[SpendTotal], names: _Names) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([by, *([] if names is None else ["name"]), "usd", "tokens", "calls"])
    for total in totals:
        key = _escape_cell(escape_controls(total.key)) if by in ("agent", "model") else total.key
        usd = f"{total.usd:.9f}".rstrip("0").rstrip(".")
        writer.writerow([key, *map(_escape_cell, _name_cells(total, names)), usd, total.tokens, total.calls])
    return text.getvalue()


def _escape_cell(cell: str) -> str:
    """Make a spreadsheet read a cell as text.

    A spreadsheet reads `=1+1` as a formula, `007` as a number and `May 5` as a date, unless a `'` comes first.
    """
    cell = cell.replace(";", ";'")  # where lists are written with it, it starts a new cell
    return f"'{cell}" if cell and (not cell[0].isalpha() or _LOOKS_LIKE_BOOLEAN_OR_DATE.fullmatch(cell)) else cell


def _format_totals(by: Grouping, totals: list[SpendTotal], names: _Names) -> str:
    whole = SpendTotal("total", sum(t.usd for t in totals), sum(t.tokens for t in totals), sum(t.calls for t in totals))
    rows = [(by.upper(), *([] if names is None else ["NAME"]), "COST", "TOKENS", "CALLS")]
    for total in (*totals, whole):
        amounts = f"${total.usd:,.4f}", f"{total.tokens:,}", f"{total.calls:,}"
        rows.append(
            (total.key or ("(none)" if by == "server" else "(not recorded)"), *_name_cells(total, names), *amounts)
        )
    return format_table(rows, numbers=3)
