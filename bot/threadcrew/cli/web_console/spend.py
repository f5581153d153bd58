"""The spend page and its CSV, from the same sums as `threadcrew usage`."""

from typing import cast

from aiohttp import web

from threadcrew.store.ledger import GROUPINGS, Grouping, SpendFilter

from ..own_spend import add_own_spend
from ..usage import format_csv
from .page import Download, Page, PageContext
from .rendering import make_link

_ROWS_SHOWN = 200


async def show_spend(ctx: PageContext) -> Page:
    (by, period), ledger = _read_choices(ctx), ctx.database.spend
    if not ctx.request.query:
        period = SpendFilter(ctx.list_days(30)[0])
    of_bot = await ledger.totals(by, period)
    totals, with_requests = await add_own_spend(of_bot, ctx.settings.home, by, period), {total.key for total in of_bot}
    shown, today = totals[:_ROWS_SHOWN], ctx.list_days(1)[0]
    known = {"server": ctx.names.servers, "channel": ctx.names.channels}
    labels = known[by] if by in known else await ledger.names(by, keys=[total.key for total in shown]) or {}

    def link_rows(key: str) -> str:
        if key not in with_requests:
            return ""
        if by == "day":
            return make_link("requests", since=key, until=key)
        return make_link(
            "requests", **{by: key or ("dm" if by == "server" else "")}, since=period.since, until=period.until
        )

    starts = {"Today": today, "7 days": ctx.list_days(7)[0], "30 days": ctx.list_days(30)[0], "All time": None}
    values = {
        "by": by,
        "groupings": GROUPINGS,
        "period": period,
        "starts": starts,
        "rows": [(total, labels.get(total.key), link_rows(total.key)) for total in shown],
        "left_out": len(totals) - len(shown),
        "whole": {
            name: sum(getattr(total, name) for total in totals) for name in ("usd", "tokens", "calls", "cached_tokens")
        },
    }
    return Page("spend", "Spend", values)


async def download_csv(ctx: PageContext) -> Download:
    (by, period), ledger = _read_choices(ctx), ctx.database.spend
    totals = await add_own_spend(await ledger.totals(by, period), ctx.settings.home, by, period)
    text = format_csv(by, totals, await ledger.names(by, keys=[total.key for total in totals]))
    return Download(f"spend-by-{by}.csv", text.encode("utf-8-sig"), "text/csv")  # Excel needs the byte-order mark


def _read_choices(ctx: PageContext) -> tuple[Grouping, SpendFilter]:
    since, until = ctx.get_day("since"), ctx.get_day("until")
    if since and until and since > until:
        raise web.HTTPBadRequest(text=f"The first day ({since}) is after the last ({until}).")
    return cast(Grouping, ctx.get_choice("by", GROUPINGS, "member")), SpendFilter(since or None, until or None)
