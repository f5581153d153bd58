"""The list of requests, and the page of one."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import NamedTuple

from aiohttp import web

from threadcrew.core.agent.loop import parse_tool_error
from threadcrew.core.formatting import shorten_id
from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.records import Run
from threadcrew.core.status import Status
from threadcrew.engine.runs.run_log import format_entries
from threadcrew.store import request_log
from threadcrew.store.activity import LOG_CONDITIONS, ListedRun, RequestFilter, RequestPage, StoredFileInfo
from threadcrew.store.ledger import SpendFilter
from threadcrew.store.request_log import LoggedRequest
from threadcrew.store.stored_files import CONTENTS_FOLDER
from threadcrew.store.timings import Timing

from .page import Download, Page, PageContext

PAGE_ROWS = 50
_DEMO_SEARCHED = 60  # so that a week's runs are enough to show how a long history is searched
_MAX_RUNS, _MAX_ENTRIES, _MAX_PATCH_BYTES = 100, 400, 200_000
_GONE = "Nothing is stored at this address. It may have been erased, or have passed its retention."
_CHOICES = {
    "outcome": {str(each): each.capitalize() for each in Status}
    | {"unfinished": "Ended unfinished", "unposted": "Not posted yet"},
    "vote": {"up": "Voted up", "down": "Voted down", "any": "Any vote"},
    "post": {"solved": "Solved posts", "escalated": "Escalated posts", "any": "Solved or escalated posts"},
}


class Entry(NamedTuple):
    """One item of a transcript: a message, or a tool call with its result."""

    role: str
    text: str
    tool: str = ""
    result: str = ""
    images: tuple[int, ...] = ()

    @property
    def error(self) -> str | None:
        return parse_tool_error(self.result)


class RunDetails(NamedTuple):
    run: Run
    depth: int
    timings: list[Timing]
    entries: list[Entry]
    files: list[StoredFileInfo]
    patches: dict[int, str]  # by file


async def show_list(ctx: PageContext) -> Page:
    """Show the requests that began a run, or else those that were refused, or the commands."""
    given = {field.name: ctx.request.query.get(field.name, "").strip() for field in fields(RequestFilter)}
    given |= {name: ctx.get_choice(name, choices) for name, choices in _CHOICES.items()}
    given |= {name: ctx.get_day(name) for name in ("since", "until")}
    activity, show = ctx.database.activity, ctx.get_choice("show", ("refused", "commands"))
    for_log = {name: given[name] for name in LOG_CONDITIONS if given[name]}
    wanted = RequestFilter(**for_log, before=given["before"]) if show else RequestFilter(**given)
    page, logged = RequestPage([]), list[LoggedRequest]()
    if show:
        logged = await activity.list_logged(wanted, PAGE_ROWS + 1, refused=show == "refused")
        page = RequestPage([], logged[PAGE_ROWS - 1].id if len(logged) > PAGE_ROWS else None)
    else:
        page = await activity.list_requests(wanted, PAGE_ROWS, _DEMO_SEARCHED if ctx.is_demo and wanted.q else None)
    # The menu offers whoever has asked lately. Any other member is reached from a row, or from Spend.
    today = await ctx.database.spend.totals("member", SpendFilter(ctx.list_days(1)[0]))
    ids = [wanted.member, *(total.key for total in today), *(row.run.member for row in page.rows)]
    members = await ctx.database.spend.names("member", keys=ids) or {}
    values = page._asdict() | {
        "show": show,
        "logged": logged[:PAGE_ROWS],
        "log_counts": await activity.count_logged(wanted),
        "log_rows": request_log.MAX_ROWS,
        "for_log": for_log,
        "wanted": {name: value for name, value in asdict(wanted).items() if value and name != "before"},
        "is_first_page": not wanted.before,
        "members": members | {each.member: each.member_name for each in logged},
        "agents": {agent: agent for agent in ctx.settings.agents},
        "choices": _CHOICES,
    }
    return Page("requests", "Requests", values)


async def show_request(ctx: PageContext) -> Page:
    rows = await ctx.database.activity.list_of_request(int(ctx.request.match_info["id"]), _MAX_RUNS + 1)
    if not rows:
        raise web.HTTPNotFound(text=_GONE)
    runs = [await _read_details(ctx, row, depth) for row, depth in _walk_tree(rows[:_MAX_RUNS])]
    request, began = rows[0].request, min(row.run.created_at for row in rows)
    timings, until = [timing for each in runs for timing in each.timings], ctx.now
    if ctx.is_stopped:  # the timeline ends with the last thing that happened
        until = max([row.run.created_at for row in rows] + [call.started_at + call.seconds for call in timings])
    values = {
        "first": rows[0],
        "request": request,
        "runs": runs,
        "is_cut": len(rows) > _MAX_RUNS,
        "began": began,
        "seconds": max(max(row.run.ended_at or until for row in rows) - began, 0.001),
        "timings": timings,
    }
    return Page("request", f"Request {request.id}", values)


async def download_file(ctx: PageContext) -> Download:
    if (download := await _read_file(ctx, int(ctx.request.match_info["id"]))) is None:
        raise web.HTTPNotFound(text=_GONE)
    return download


async def _read_file(ctx: PageContext, file: int) -> Download | None:
    if (found := await ctx.database.activity.find_file(file)) is None:
        return None
    name, data, path = found
    try:
        return Download(
            name, await asyncio.to_thread((ctx.settings.home / CONTENTS_FOLDER / path).read_bytes) if path else data
        )
    except FileNotFoundError:
        return None


def _walk_tree(rows: list[ListedRun]) -> Iterator[tuple[ListedRun, int]]:
    """Yield each run with its depth, before its children."""
    known, children = {row.run.id for row in rows}, defaultdict[str | None, list[ListedRun]](list)
    for row in rows:
        children[row.run.parent if row.run.parent in known else None].append(row)

    def walk(parent: str | None, depth: int) -> Iterator[tuple[ListedRun, int]]:
        for row in children[parent]:
            yield row, depth
            yield from walk(row.run.id, depth + 1)

    return walk(None, 0)


async def _read_details(ctx: PageContext, row: ListedRun, depth: int) -> RunDetails:
    database, run, patches = ctx.database, row.run, {}
    files = await database.activity.list_files(run)
    for file in files:
        is_patch = file.name.endswith((".patch", ".diff")) and file.size <= _MAX_PATCH_BYTES
        if is_patch and (patch := await _read_file(ctx, file.id)):
            patches[file.id] = patch.data.decode(errors="replace")
    entries = _list_entries(await database.transcript("id", run.id))
    if (extra := len(entries) - _MAX_ENTRIES) > 0:
        entries[1 : extra + 1] = [
            Entry("note", f"{extra:,} entries are left out. threadcrew log {shorten_id(run.id)} has all.")
        ]
    timings = await database.activity.list_timings(row.position)
    return RunDetails(run, depth, timings, entries, files, patches)


def _list_entries(messages: list[Message]) -> list[Entry]:
    """Put each tool call together with its result."""
    entries, open_calls = list[Entry](), dict[str, int]()
    for message in messages:
        images = tuple(image.file for image in message.images)
        if message.role == "user":
            role, _, text = format_entries([message], tools=False)[0].partition(": ")  # "user" or "context"
            entries.append(Entry(role, text, images=images))
        elif message.role == "tool":
            if (at := open_calls.pop(message.call_id, None)) is not None:
                entries[at] = entries[at]._replace(result=message.text, images=images)
        elif text := extract_visible_text(message.text):
            entries.append(Entry("agent", text))
        for call in message.calls:
            open_calls[call.id] = len(entries)
            entries.append(Entry("tool", call.arguments, call.name))
    return entries
