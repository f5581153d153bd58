"""Finds the run that a person or a model means."""

import re
from collections.abc import Callable

from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import SHORT_ID_LENGTH, inline_code, shorten_id
from threadcrew.core.i18n import _, join
from threadcrew.core.records import Run, RunKind
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import wording
from threadcrew.store.runs import RunScope

_CANDIDATES = 10
_RECENT_RUNS_SEARCHED = 50  # for `last`, past runs that are not the asker's to name
_MIN_PREFIX = 4
_WHOLE_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

RunTest = Callable[[Run], bool]


class NoSuchRun(Refusal):
    """No run matches the target."""


def find_run(crew: Crew, scope: RunScope, target: str, among: RunTest = lambda run: True, *, may_quote: RunTest) -> Run:
    """Return the run that a number, `last`, a name, a label, a run id or its prefix, or a session key means.

    Live runs come first. Raises a `Refusal` that lists the candidates if there is none, or more than one. It quotes
    only the tasks that `may_quote` allows.
    """
    target = target.strip()
    matches = [run for run in _list_matches(crew, scope, target) if run.kind is not RunKind.TURN and among(run)]
    # DMs share the empty server id, and must not reach each other's runs.
    matches = [run for run in matches if run.guild == scope.guild and (run.guild or run.channel == scope.channel)]
    if matches and target.lower() == "last":
        return matches[0]
    found = _pick_one_per_session(matches)
    reused_name = all(not run.status.live and run.name.casefold() == target.casefold() for run in found)
    if len(found) == 1 or (found and reused_name):
        return found[0]
    if found:
        raise Refusal(
            _(
                "{target} could mean several runs. Name one:\n{runs}",
                target=inline_code(target),
                runs=_format_runs(found, scope, may_quote),
            )
        )
    if _WHOLE_ID.fullmatch(target) and not crew.store.runs.get(target):  # a button outlasts retention and a forget
        raise NoSuchRun(_("That run is no longer on record."))
    raise NoSuchRun(
        _(
            "No run matches {target}. {candidates}",
            target=inline_code(target),
            candidates=format_candidates(crew, scope, among, may_quote=may_quote),
        )
    )


def format_candidates(crew: Crew, scope: RunScope, among: RunTest = lambda run: True, *, may_quote: RunTest) -> str:
    """List the live and recent runs to choose from, for a refusal."""
    live = [run for run in crew.store.runs.live(scope) if run.kind is not RunKind.TURN]
    runs = {run.id: run for run in (*live, *crew.store.runs.recent(scope, _CANDIDATES)) if among(run)}
    return (
        join("\n", [_("Choose from:"), _format_runs(list(runs.values()), scope, may_quote)])
        if runs
        else _("There are no runs here.")
    )


def find_turn(crew: Crew, guild: str, target: str) -> Run | None:
    """Look a turn up by the id that `list` shows, since it has no number or name."""
    found = crew.store.runs.with_id_prefix(guild, target.lower(), 2) if len(target) >= SHORT_ID_LENGTH else []
    return found[0] if len(found) == 1 and found[0].kind is RunKind.TURN else None


def _pick_one_per_session(runs: list[Run]) -> list[Run]:
    """Keep the live run of each session; or if none is live, the latest of each. Newest first."""
    live = [run for run in runs if run.status.live]
    preferred: dict[str, Run] = {}
    for run in sorted(live or runs, key=lambda run: run.created_at, reverse=not live):
        preferred.setdefault(run.session, run)
    return sorted(preferred.values(), key=lambda run: run.created_at, reverse=True)


def _list_matches(crew: Crew, scope: RunScope, target: str) -> list[Run]:
    runs = crew.store.runs
    if target.lower() == "last":
        return runs.recent(scope, _RECENT_RUNS_SEARCHED)
    if target.startswith("agent:"):
        return runs.live_in_session(target) or [run for run in [runs.latest_in_session(target)] if run]
    if (digits := target.lstrip("#＃")).isdecimal() and len(digits) < 10:
        if scope.channel:
            numbered = [run for run in [runs.find_by_number(scope.channel, int(digits))] if run]
        else:
            numbered = [run for run in runs.live(scope) if run.number == int(digits)]
        if numbered:
            return numbered
    if called := runs.live_named(scope, target) or runs.recent_named(scope, target, _CANDIDATES):
        return called
    return runs.with_id_prefix(scope.guild, target.lower(), _CANDIDATES) if len(target) >= _MIN_PREFIX else []


def _format_runs(runs: list[Run], scope: RunScope, may_quote: RunTest) -> str:
    """Format one line for each run.

    Another channel's runs are shown without their tasks, which the reader may have no right to see.
    """
    lines = [
        join(" ", [wording.format_headline(run), wording.format_task(run, 40)])
        if run.channel == scope.channel and may_quote(run)
        else join(
            " ", [wording.format_headline(run), f"`{shorten_id(run.id)}`", _("in <#{channel}>", channel=run.channel)]
        )
        for run in runs[:_CANDIDATES]
    ]
    return join("\n", lines)
