"""`threadcrew usage`."""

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

from .boundary import columns, explained, printable

_Names = dict[str, str] | None
_LONGEST_NAME = 100  # Discord's own limit
_READ_AS_A_VALUE = re.compile(
    r"true|false|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\W*\d[\d\W]*", re.I
)


def _day(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    try:
        return None if text is None else date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a date. Write it as YYYY-MM-DD, such as 2027-01-31.") from None


@click.command()
@click.option("--since", metavar="DATE", callback=_day, help="The first day, as YYYY-MM-DD in UTC.")
@click.option("--until", metavar="DATE", callback=_day, help="The last day, which counts too.")
@click.option("--by", type=click.Choice(GROUPINGS, case_sensitive=False), default="member", show_default=True)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array, for programs.")
def usage(since: str | None, until: str | None, by: Grouping, as_csv: bool, as_json: bool) -> None:
    """Add up what was spent, on runs and in channels."""
    from threadcrew.config.load.environment import find_home, read_environment

    if as_csv and as_json:
        raise click.UsageError("Choose one of --csv and --json.")
    if since and until and since > until:
        raise click.UsageError(f"--since ({since}) is after --until ({until}).")
    with explained():
        home = find_home(read_environment())
        totals, names = asyncio.run(_read(home, by, SpendFilter(since, until)))
    if as_json:
        click.echo(json.dumps([_fields(by, total, names) for total in totals], indent=2))
    elif as_csv:
        click.echo(_csv(by, totals, names).encode(), nl=False)
    elif totals:
        click.echo(_table(by, totals, names))
    else:
        click.echo(f"No spend is recorded in {home}{' for those days' if since or until else ''}.")


async def _read(home: Path, by: Grouping, days: SpendFilter) -> tuple[list[SpendTotal], _Names]:
    from threadcrew.store.inspection import open_spend_reports

    async with open_spend_reports(home) as accounts:
        if accounts is None:
            return [], {} if by in ID_GROUPINGS else None
        return await accounts.totals(by, days), await accounts.names(by)


def _fields(by: Grouping, total: SpendTotal, names: _Names) -> dict[str, object]:
    named = {} if names is None else {"name": names.get(total.key)}
    return {by: total.key or None, **named, "usd": total.usd, "tokens": total.tokens, "calls": total.calls}


def _name(total: SpendTotal, names: _Names) -> list[str]:
    return [] if names is None else [printable(to_one_line(names.get(total.key, ""), _LONGEST_NAME))]


def _csv(by: Grouping, totals: list[SpendTotal], names: _Names) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([by, *([] if names is None else ["name"]), "usd", "tokens", "calls"])
    for total in totals:
        key = _as_text(printable(total.key)) if by in ("agent", "model") else total.key
        usd = f"{total.usd:.9f}".rstrip("0").rstrip(".")
        writer.writerow([key, *map(_as_text, _name(total, names)), usd, total.tokens, total.calls])
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet reads `=1+1` as a formula, `007` as a number and `May 5` as a date, unless a `'` comes first."""
    cell = cell.replace(";", ";'")  # where lists are written with it, it starts a new cell
    return f"'{cell}" if cell and (not cell[0].isalpha() or _READ_AS_A_VALUE.fullmatch(cell)) else cell


def _table(by: Grouping, totals: list[SpendTotal], names: _Names) -> str:
    whole = SpendTotal("total", sum(t.usd for t in totals), sum(t.tokens for t in totals), sum(t.calls for t in totals))
    rows = [(by.upper(), *([] if names is None else ["NAME"]), "COST", "TOKENS", "CALLS")]
    for total in (*totals, whole):
        amounts = f"${total.usd:,.4f}", f"{total.tokens:,}", f"{total.calls:,}"
        rows.append((total.key or "(not recorded)", *_name(total, names), *amounts))
    return columns(rows, numbers=3)
