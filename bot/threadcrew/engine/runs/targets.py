"""Finds the run that a person or a model means."""

from collections.abc import Callable

from threadcrew.core.errors import Refusal
from threadcrew.core.records import Kind, Run
from threadcrew.core.text import code
from threadcrew.store.runs import Scope

from ..crew import Crew
from ..text import wording

_CANDIDATES = 10
_LOOKED_BACK = 50  # for `last`, past runs that are not the asker's to name
_SHORTEST_PREFIX = 4
_SHOWN_OF_AN_ID = 8


class NoSuchRun(Refusal):
    pass


def find(crew: Crew, scope: Scope, target: str, among: Callable[[Run], bool] = lambda run: True) -> Run:
    """A number, `last`, a name, a label, a run id or its prefix, or a session key. Live runs come first."""
    target = target.strip()
    matches = [run for run in _matches(crew, scope, target) if run.kind is not Kind.TURN and among(run)]
    # DMs share the empty server id, and must not reach each other's runs.
    matches = [run for run in matches if run.guild == scope.guild and (run.guild or run.channel == scope.channel)]
    if matches and target.lower() == "last":
        return matches[0]
    found = _one_for_each_session(matches)
    reused_name = all(not run.status.live and run.name.casefold() == target.casefold() for run in found)
    if len(found) == 1 or (found and reused_name):
        return found[0]
    if found:
        raise Refusal(f"{code(target)} could mean several runs. Name one:\n{_listing(found, scope)}")
    raise NoSuchRun(f"No run matches {code(target)}. {candidates(crew, scope, among)}")


def candidates(crew: Crew, scope: Scope, among: Callable[[Run], bool] = lambda run: True) -> str:
    live = [run for run in crew.store.runs.live(scope) if run.kind is not Kind.TURN]
    runs = {run.id: run for run in (*live, *crew.store.runs.recent(scope, _CANDIDATES)) if among(run)}
    return f"Choose from:\n{_listing(list(runs.values()), scope)}" if runs else "There are no runs here."


def find_turn(crew: Crew, guild: str, target: str) -> Run | None:
    """A channel's turn has no number or name, so people name it by the id that `list` shows."""
    found = crew.store.runs.with_id_prefix(guild, target.lower(), 2) if len(target) >= _SHOWN_OF_AN_ID else []
    return found[0] if len(found) == 1 and found[0].kind is Kind.TURN else None


def _one_for_each_session(runs: list[Run]) -> list[Run]:
    """The run that is under way in each; or if none is live, the latest of each. Newest first."""
    live = [run for run in runs if run.status.live]
    preferred: dict[str, Run] = {}
    for run in sorted(live or runs, key=lambda run: run.created_at, reverse=not live):
        preferred.setdefault(run.session, run)
    return sorted(preferred.values(), key=lambda run: run.created_at, reverse=True)


def _matches(crew: Crew, scope: Scope, target: str) -> list[Run]:
    runs = crew.store.runs
    if target.lower() == "last":
        return runs.recent(scope, _LOOKED_BACK)
    if target.startswith("agent:"):
        return runs.live_in_session(target) or [run for run in [runs.latest_in_session(target)] if run]
    if (digits := target.lstrip("#＃")).isdecimal() and len(digits) < 10:
        if scope.channel:
            numbered = [run for run in [runs.numbered(scope.channel, int(digits))] if run]
        else:
            numbered = [run for run in runs.live(scope) if run.number == int(digits)]
        if numbered:
            return numbered
    if called := runs.live_called(scope, target) or runs.recent_called(scope, target, _CANDIDATES):
        return called
    return runs.with_id_prefix(scope.guild, target.lower(), _CANDIDATES) if len(target) >= _SHORTEST_PREFIX else []


def _listing(runs: list[Run], scope: Scope) -> str:
    """Another channel's runs are shown without their tasks, which the reader may have no right to see."""
    lines = [
        f"{wording.headline(run)} {wording.subject(run, 40)}"
        if run.channel == scope.channel
        else f"{wording.headline(run)} `{run.id[:8]}` in <#{run.channel}>"
        for run in runs[:_CANDIDATES]
    ]
    return "\n".join(lines)
