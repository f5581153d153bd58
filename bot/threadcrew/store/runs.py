"""The tables of requests and runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict, Unpack

from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.chat.people import Member
from threadcrew.core.llm.parts import Part, Parts
from threadcrew.core.records import (
    PlanStep,
    ReportedBy,
    Request,
    Run,
    WaitReason,
)
from threadcrew.core.sources import Selection, Source
from threadcrew.core.status import Status

from .database import Database
from .erasure import COVERS_RUN
from .sources import SourcedTable
from .table import CachedTable

_LIVE = "ended_at IS NULL"


@dataclass(frozen=True, slots=True)
class RunScope:
    """One channel's runs or, without a channel, a whole server's."""

    guild: str
    channel: str | None = None

    @property
    def condition(self) -> tuple[str, str]:
        return ("guild = ?", self.guild) if self.channel is None else ("channel = ?", self.channel)


class RequestChanges(TypedDict, total=False):
    attachments: tuple[Attachment, ...]
    message: str | None
    usd: float
    tokens: int
    calls: int
    closed: bool
    hindered: bool


class Requests(SourcedTable[Request], CachedTable[Request]):
    sourced_fields = frozenset({"attachments"})

    def __init__(self, db: Database) -> None:
        super().__init__(db, "requests", Request)

    def update(self, request: Request, **changes: Unpack[RequestChanges]) -> None:
        self._update(request, changes)

    def list_sources(self, record: Request) -> Iterable[Source]:
        return (source for file in record.attachments for source in file.sources)

    def erase(self, record: Request, selection: Selection) -> None:
        self.update(record, attachments=self._erase_attachments(record.attachments, selection))

    def ids_of_member(self, member: str) -> list[int]:
        query = "SELECT id FROM requests WHERE json_extract(member, '$.id') = ? ORDER BY id"
        return [request for (request,) in self._db.execute(query, (member,))]

    def of_message(self, message: str) -> list[Request]:
        """Return the requests that a message made."""
        return self._all("WHERE message = ?", message)


class RunChanges(TypedDict, total=False):
    """The fields that may change: of the run itself, of its `progress` and of its `usage`."""

    task: str
    status: Status
    wait_reason: WaitReason | None
    yielded: bool
    generation: int
    crashes: int
    steps: int
    uncounted_steps: int
    interim_entries: tuple[int, ...]
    last_posted_step: int
    seconds: float
    current_tool: str
    activity: str
    plan: tuple[PlanStep, ...]
    report_only: bool
    killed_by_moderator: bool
    all_approved: bool
    model: str
    input_tokens: int
    output_tokens: int
    usd: float
    result: str
    has_answer: bool
    reason: str
    local_title: str
    local_result: str
    local_reason: str
    read_by_parent: bool
    reported_by: ReportedBy | None
    started_at: float | None
    running_since: float | None
    ended_at: float | None


class Runs(SourcedTable[Run], CachedTable[Run]):
    """The table of runs and turns.

    A live one has not ended. Lists come oldest first, unless they are of recent runs.
    """

    sourced_fields = frozenset({"sources"})

    def __init__(self, db: Database) -> None:
        super().__init__(db, "runs", Run)

    def update(self, run: Run, **changes: Unpack[RunChanges]) -> None:
        if "result" in changes and run.local_result:
            changes.setdefault("local_result", "")  # an erased result leaves no translation
        self._update(run, changes)

    def list_sources(self, record: Run) -> Iterable[Source]:
        return record.sources

    def list_parts(self, record: Run) -> Parts:
        return (Part(record.task, record.sources),)

    def erase(self, record: Run, selection: Selection) -> None:
        self.update(record, current_tool="", activity="", plan=(), local_title="")  # they may restate the task
        if selection.new_text is None:
            self._update(record, {"task": "", "name": "", "label": "", "sources": ()})
        else:
            said = " ".join(selection.new_text.split())
            gone = {name: "" for name in ("name", "label") if getattr(record, name) not in said}
            self._update(record, {"task": selection.new_task, **gone})

    def next_number(self, channel: str) -> int:
        """Take the next run number of a channel."""
        upsert = "INSERT INTO run_numbers VALUES (?, 1) ON CONFLICT DO UPDATE SET last = last + 1 RETURNING last"
        return int(self._db.execute(upsert, (channel,)).fetchall()[0][0])

    def is_live(self, run: str) -> bool:
        return bool(self._count(f"WHERE id = ? AND {_LIVE}", run))

    def live(self, scope: RunScope | None = None) -> list[Run]:
        if scope is None:
            return self._all(f"INDEXED BY live_runs_by_guild WHERE {_LIVE} ORDER BY seq")
        condition, value = scope.condition
        return self._all(f"WHERE {_LIVE} AND {condition} ORDER BY seq", value)

    def live_in_session(self, session: str) -> list[Run]:
        return self._all_cached(f"INDEXED BY live_runs_by_session WHERE {_LIVE} AND session = ? ORDER BY seq", session)

    def live_of_member(self, member: str) -> list[Run]:
        return self._all(f"WHERE {_LIVE} AND member = ? ORDER BY seq", member)

    def live_for_erasure(self, member: str, guild: str | None) -> list[Run]:
        """Return a member's live runs: in one server, or with None wherever their erasure is not deferred."""
        return self._all(f"WHERE {_LIVE} AND member = ?1 AND {COVERS_RUN} ORDER BY seq", member, guild)

    def next_of_member(self, member: str, guild: str | None) -> Run | None:
        """Return any one of a member's runs, in the same servers as `live_for_erasure`."""
        theirs = "SELECT runs.id FROM requests CROSS JOIN runs ON request = requests.id"
        return self._one(
            f"WHERE id = ({theirs} WHERE json_extract(requests.member, '$.id') = ?1 AND {COVERS_RUN} LIMIT 1)",
            member,
            guild,
        )

    def has_others(self, session: str, member: str) -> bool:
        """Whether another member has a run in this session."""
        return self._one("WHERE session = ? AND member != ?", session, member) is not None

    def live_of_request(self, request: int) -> list[Run]:
        return self._all_cached(f"WHERE {_LIVE} AND request = ? ORDER BY seq", request)

    def live_children_of_session(self, session: str, channel: str) -> list[Run]:
        clause = f"INDEXED BY live_runs_by_channel WHERE {_LIVE} AND channel = ? AND requester_session = ?"
        return self._all_cached(f"{clause} AND number IS NOT NULL ORDER BY seq", channel, session)

    def count_live_of_member(self, member: str, requester_session: str | None = None) -> int:
        """Count a member's live runs, or only those spawned from one session. Turns are left out."""
        clause = f"WHERE {_LIVE} AND number IS NOT NULL AND member = ?"
        if requester_session is None:
            return self._count(clause, member)
        return self._count(f"{clause} AND requester_session = ?", member, requester_session)

    def count_live_of_party(self, member: Member) -> int:
        """Count the live runs of a member, or of one webhook or config job."""
        if member.party == member.id:
            return self.count_live_of_member(member.id)
        party = "SELECT json_extract(requests.member, '$.username') FROM requests WHERE requests.id = runs.request"
        clause = f"WHERE {_LIVE} AND number IS NOT NULL AND member = ? AND ({party}) = ?"
        return self._count(clause, member.id, member.party)

    def count_queued(self, guild: str) -> int:
        return self._count(f"WHERE {_LIVE} AND guild = ? AND status = 'queued' AND number IS NOT NULL", guild)

    def members_of_queued_turns(self, channel: str) -> list[str]:
        """Return the member of each turn that is queued in a channel."""
        query = f"SELECT member FROM runs WHERE {_LIVE} AND channel = ? AND status = 'queued' AND number IS NULL"
        return [member for (member,) in self._db.execute(query, (channel,))]

    def count_live_by_status(self) -> dict[str, int]:
        query = f"SELECT status, count(*) FROM runs INDEXED BY live_runs_by_guild WHERE {_LIVE} GROUP BY status"
        return dict(self._db.execute(query).fetchall())

    def earlier_quick_run(self, turn: Run) -> Run | None:
        """Return a live quick run that the same member started from the turn's session, no later than the turn."""
        clause = f"WHERE {_LIVE} AND member = ? AND requester_session = ? AND kind = 'quick' AND created_at <= ?"
        return self._one(clause, turn.member, turn.session, turn.created_at)

    def is_name_taken(self, channel: str, name: str, except_session: str = "") -> bool:
        """Whether a live run of another session has this name in the channel."""
        clause = f"INDEXED BY live_runs_by_channel WHERE {_LIVE} AND channel = ? AND name = ? AND session != ?"
        return bool(self._count(clause, channel, name, except_session))

    def children(self, parent: str) -> list[Run]:
        return self._all_fixed("WHERE parent = ? ORDER BY seq", parent)

    def has_live_children(self, parent: str) -> bool:
        return bool(self._count(f"WHERE parent = ? AND {_LIVE}", parent))

    def find_by_spawn_key(self, parent: str, spawn_key: str) -> Run | None:
        return self._one("WHERE parent = ? AND spawn_key = ?", parent, spawn_key)

    def on_card(self, card: int) -> list[Run]:
        """Return the runs that a card shows."""
        return self._all_cached("WHERE card = ? ORDER BY seq", card)

    def card_of_request(self, request: int) -> int | None:
        """Return the id of a request's board, if it has had a run."""
        run = self._one("WHERE request = ? AND card IS NOT NULL ORDER BY seq DESC", request)
        return run.card if run else None

    def has_live_on_card(self, card: int) -> bool:
        return bool(self._count(f"WHERE card = ? AND {_LIVE}", card))

    def of_request(self, request: int) -> list[Run]:
        return self._all("WHERE request = ? ORDER BY seq", request)

    def of_session(self, session: str) -> list[Run]:
        return self._all("WHERE session = ? ORDER BY seq", session)

    def find_continuation(self, run: Run) -> Run | None:
        """Return the latest run that went on from this one: its member's, or one with its task. Others join in."""
        later = self._all(
            "WHERE session = ? AND seq > (SELECT seq FROM runs WHERE id = ?) ORDER BY seq DESC", run.session, run.id
        )
        return next((each for each in later if each.member == run.member or each.sources == run.sources != ()), None)

    def first_in_session(self, session: str) -> Run | None:
        return next(iter(self._all_fixed("WHERE session = ? ORDER BY seq LIMIT 1", session)), None)

    def latest_in_session(self, session: str) -> Run | None:
        return self._one("WHERE session = ? ORDER BY seq DESC", session)

    def recent(self, scope: RunScope, limit: int) -> list[Run]:
        """Return the latest numbered runs, newest first."""
        condition, value = scope.condition
        order = "seq" if scope.channel is None else "number"
        return self._all(f"WHERE number IS NOT NULL AND {condition} ORDER BY {order} DESC LIMIT ?", value, limit)

    def find_by_number(self, channel: str, number: int) -> Run | None:
        return self._one("WHERE channel = ? AND number = ?", channel, number)

    def live_named(self, scope: RunScope, name: str) -> list[Run]:
        """Return the live runs with this `taskName`, or failing that with this label."""
        condition, value = scope.condition
        clause = f"WHERE {_LIVE} AND {condition} AND ? != ''"
        return self._all(f"{clause} AND name = ?", value, name, name) or self._all(
            f"{clause} AND label = ?", value, name, name
        )

    def recent_named(self, scope: RunScope, name: str, limit: int) -> list[Run]:
        """Return the latest runs with this `taskName`, or failing that with this label."""
        condition, value = scope.condition
        for column in ("name", "label"):
            clause = f"INDEXED BY runs_by_{column} WHERE {column} != '' AND {column} = ? AND {condition}"
            if found := self._all(f"{clause} ORDER BY seq DESC LIMIT ?", name, value, limit):
                return found
        return []

    def with_id_prefix(self, guild: str, prefix: str, limit: int) -> list[Run]:
        return self._all("WHERE id >= ? AND id < ? AND +guild = ? LIMIT ?", prefix, f"{prefix}~", guild, limit)
