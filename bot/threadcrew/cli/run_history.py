"""`threadcrew runs` and `threadcrew log`: the stored runs and their transcripts."""

import asyncio
import json
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from threadcrew.core.formatting import format_duration, format_usd, shorten_id, to_one_line

from .output import CommandError, escape_controls, explain_errors, format_table

if TYPE_CHECKING:
    from threadcrew.core.llm.transcript import Message
    from threadcrew.core.records import Run

_HEADINGS = ("ID", "#", "CREATED (LOCAL)", "AGENT", "STATUS", "TIME", "COST", "TASK")


@click.command()
@click.option("--all", "with_turns", is_flag=True, help="Include the turns of the channels' agents.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array, for programs.")
def runs(with_turns: bool, as_json: bool) -> None:
    """List the runs, oldest first."""
    from threadcrew.config.load.environment import find_home, read_environment

    with explain_errors():
        home = find_home(read_environment())
        found = asyncio.run(_read_runs(home, with_turns))
    tick = _read_bots_clock(home)
    if as_json:
        click.echo(json.dumps([_json_fields(run, mode, tick) for run, mode in found], indent=2))
    elif found:
        click.echo(_format_runs([run for run, _ in found], tick))
        if not tick and any(run.status.live for run, _ in found):
            click.echo("The bot is stopped, so the unfinished runs wait for its next start.", err=True)
    else:
        click.echo(f"There are no runs in {home}.")
        if not with_turns and asyncio.run(_read_runs(home, with_turns=True)):
            click.echo("The channels' agents have had turns, which --all lists.")


@click.command()
@click.argument("target", default="last")
@click.option("--tools", is_flag=True, help="Include tool calls and their results.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Print only the last N entries.")
def log(target: str, tools: bool, limit: int | None) -> None:
    """Print a run's transcript.

    TARGET is a run's id or the start of it, its number, name or label, or `last`, which is the default. A session key
    gives that whole session.
    """
    from threadcrew.config.load.environment import find_home, read_environment
    from threadcrew.engine.runs.run_log import format_entries

    with explain_errors():
        run, messages = asyncio.run(_read_transcript(find_home(read_environment()), escape_controls(target.strip())))
    written = format_entries(messages, tools=tools)[-(limit or 0) :]
    if run:
        written = [f"run {run.id} in {run.session}", *written, f"[{run.status}] {run.reason}".strip()]
    click.echo(escape_controls("\n\n".join(written)))


async def _read_runs(home: Path, with_turns: bool) -> "list[tuple[Run, str]]":
    from threadcrew.store.inspection import open_inspector

    async with open_inspector(home) as database:
        return await database.runs(with_turns=with_turns) if database else []


async def _read_transcript(home: Path, target: str) -> "tuple[Run | None, list[Message]]":
    from threadcrew.store.inspection import open_inspector

    async with open_inspector(home) as database:
        if database is None:
            raise CommandError(f"There are no runs in {home}.")
        if messages := await database.transcript("session", target):
            return None, messages
        found = await database.find_runs(target)
        if not found:
            raise CommandError(f'No run in {home} matches "{target}". `threadcrew runs --all` lists them.')
        if len(found) > 1:
            table = _format_runs(found[::-1], _read_bots_clock(home))
            raise CommandError(f'"{target}" matches several runs. Choose one by its id:\n{table}')
        return found[0], await database.transcript("id", found[0].id)


def _read_bots_clock(home: Path) -> float:
    """Return the monotonic time, or 0 while no bot runs: then no run's time grows."""
    from threadcrew.store.database import is_home_locked

    return time.monotonic() if is_home_locked(home) else 0


def _format_runs(runs: "list[Run]", tick: float) -> str:
    return format_table([_HEADINGS, *(_table_row(run, tick) for run in runs)])


def _table_row(run: "Run", tick: float) -> tuple[str, ...]:
    created = f"{datetime.fromtimestamp(run.created_at):%Y-%m-%d %H:%M}"
    spent = format_duration(run.running_seconds(tick)), format_usd(run.usage.usd)
    return shorten_id(run.id), str(run.number or ""), created, run.agent, run.status, *spent, to_one_line(run.title, 50)


def _json_fields(run: "Run", mode: str, tick: float) -> dict[str, Any]:
    return {
        "runId": run.id,
        "number": run.number,
        "status": run.status,
        "reason": run.reason or None,
        "agentId": run.agent,
        "taskName": run.name or None,
        "label": run.label or None,
        "task": run.task,
        "childSessionKey": run.session,
        "requesterSessionKey": run.requester_session,
        "controllerSessionKey": run.controller_session,
        "mode": mode,
        "generation": run.progress.generation,
        "guildId": run.guild or None,
        "channelId": run.channel,
        "memberId": run.member,
        "model": run.usage.model or None,
        "createdAt": _format_time(run.created_at),
        "startedAt": _format_time(run.started_at),
        "endedAt": _format_time(run.ended_at),
        "runSeconds": round(run.running_seconds(tick), 3),
        "usage": {
            "inputTokens": run.usage.input_tokens,
            "outputTokens": run.usage.output_tokens,
            "usd": round(run.usage.usd, 6),
        },
    }


def _format_time(seconds: float | None) -> str | None:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds") if seconds else None
