"""Says which work a stop is for, and finds its live runs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from threadcrew.core.records import Run, RunKind
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy.admission import find_handed_over
from threadcrew.store.runs import RunScope

from .transitions import is_waiting_for_children


@dataclass(frozen=True, slots=True, kw_only=True)
class Selector:
    """Selects the runs that meet every condition which is given, with their descendants.

    A new condition is a field, and a line in `matches`.
    """

    guild: str | None = None
    channel: str | None = None  # a child's thread holds that child and what was asked for there
    with_threads: bool = False  # also what was asked for in the threads of `channel`
    party: str | None = None  # as `Member.party` names a webhook
    member: str | None = None
    session: str | None = None
    message: str | None = None  # that asked for them, or for the work that one account handed to another
    runs: frozenset[str] | None = None
    # Turns whose children are selected can be left to report what there is, with no tools.
    spare_turns: Literal["none", "waiting", "all"] = "none"

    @classmethod
    def of(cls, runs: Iterable[Run]) -> "Selector":
        """Select exactly these runs."""
        return cls(runs=frozenset(run.id for run in runs))

    def matches(self, crew: Crew, run: Run) -> bool:
        """Whether the run, live or ended, meets every condition."""
        store = crew.store
        return (
            self.guild in (None, run.guild)
            and self.member in (None, run.member)
            and self.session in (None, run.session)
            and (self.runs is None or run.id in self.runs)
            and (self.message is None or self.message in _trace_messages(crew, run))
            and (self.party is None or self.party == store.requests[run.request].member.party)
            and self._matches_channel(crew, run)
        )

    def _matches_channel(self, crew: Crew, run: Run) -> bool:
        if self.channel in (None, run.channel, run.asked_in) or self.channel == _find_thread(crew, run):
            return True
        return self.with_threads and self.channel == crew.store.requests[run.request].place.parent

    def find_runs(self, crew: Crew, also: Sequence[Run] = ()) -> list[Run]:
        """Find the live runs that are selected. They, and those in `also`, come with their descendants."""
        runs = [run for run in self._list_candidates(crew) if run.status.live and self.matches(crew, run)]
        parents = {run.parent for run in runs}
        runs = [run for run in runs if not (run.id in parents and self._spares(run))]
        return include_descendants(crew, [*runs, *also])

    def _spares(self, parent: Run) -> bool:
        spared = self.spare_turns == "all" or (self.spare_turns == "waiting" and is_waiting_for_children(parent))
        return spared and parent.kind is RunKind.TURN

    def _list_candidates(self, crew: Crew) -> Iterable[Run]:
        """List the runs that may match, by the narrowest index."""
        runs = crew.store.runs
        if self.runs is not None:
            return sorted(filter(None, map(runs.get, self.runs)), key=lambda run: run.created_at)
        if self.message is not None:
            made = crew.store.requests.of_message(self.message)
            sessions = dict.fromkeys(run.session for each in made for run in runs.of_request(each.id) if run.number)
            continued = (run for session in sessions for run in runs.live_in_session(session))
            askers = dict.fromkeys(each.member.id for each in made)
            return [*(run for asker in askers for run in runs.live_of_member(asker)), *continued]
        if self.session is not None:
            return runs.live_in_session(self.session)
        if self.member is not None:
            return runs.live_of_member(self.member)
        if self.channel is not None and not self.with_threads:
            bound = crew.store.sessions.find_by_thread(self.channel)
            homes = dict.fromkeys([self.channel, *([bound.place.channel] if bound else [])])
            here = [run for home in homes for run in runs.live(RunScope(self.guild or "", home))]
            return [*here, *(runs.live_in_session(bound.key) if bound else ())]
        return runs.live(None if self.guild is None else RunScope(self.guild))


def include_descendants(crew: Crew, runs: list[Run]) -> list[Run]:
    """Return the live ones among the runs, with all their live descendants."""
    found = {run.id: run for run in runs if run.status.live}
    pending = list(found)
    while pending:
        for child in crew.store.runs.children(pending.pop()):
            if child.status.live and child.id not in found:
                found[child.id] = child
                pending.append(child.id)
    return list(found.values())


def _trace_messages(crew: Crew, run: Run) -> Iterator[str]:
    """Yield the message that asked for a run, and if that is a post of the bot's, the messages that led to it."""
    yield from (source.id for source in run.sources if source.kind == "request")  # which `Continue` keeps
    request = crew.store.requests[run.request]
    while request.message:
        yield request.message
        earlier = find_handed_over(crew, request.message)
        if not (earlier and earlier.id < request.id):  # a slash command's message is its own board
            return
        request = earlier


def _find_thread(crew: Crew, run: Run) -> str | None:
    session = crew.store.sessions.get(run.session)
    return session.thread if session else None
