"""The rules of the kernel's tables, and the code that follows every table's rule, the features' too."""

from collections.abc import Callable

from threadcrew.engine.background_work import WorkSteps
from threadcrew.engine.crew import Crew
from threadcrew.store.erasure import Erasure
from threadcrew.store.table_rules import GoesWith, Kept, OfMember, OlderThan, TableRule

from . import sessions

_IDS_ONLY = Kept("it holds ids and times, and nobody's words")
_UNUSED = "NOT EXISTS (SELECT 1 FROM runs WHERE request = requests.id)"
_RECEIPT_SECONDS = 7 * 86400  # however short retention is, a sender may repeat a delivery for days


def list_rules(crew: Crew) -> list[TableRule[Crew]]:
    """List every table's rule in the order of use. The features' come first, since they may need a kernel's row."""
    return [*(rule for feature in crew.features for rule in feature.tables), *_KERNEL_TABLES]


def erase_member(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Go once through every table, and delete what is the member's."""
    for rule in list_rules(crew):
        if isinstance(how := rule.erase, GoesWith | Kept):
            continue
        steps = (
            crew.store.table_rules.erase(rule.name, how, erasure) if isinstance(how, OfMember) else how(crew, erasure)
        )
        for _ in steps:
            if how not in (_erase_posts, _erase_files):  # these tidy up after anyone
                crew.store.scrubber.request_vacuum()
            yield


def expire_rows(crew: Crew, cutoff: float) -> WorkSteps:
    """Go once through every table, and delete what has expired. `cutoff` is 0 while retention is off."""
    for rule in list_rules(crew):
        if isinstance(how := rule.expire, OlderThan):
            yield from crew.store.table_rules.expire(rule.name, how, cutoff) if cutoff else ()
        elif not isinstance(how, GoesWith | Kept):
            yield from how(crew, cutoff)


def _expire_in_order(table: str, where: str = "TRUE") -> Callable[[Crew, float], WorkSteps]:
    """Return the rule for a table whose ids rise with time, and which so needs no index by age."""
    return lambda crew, cutoff: crew.store.retention.delete_old_rows(table, where, cutoff) if cutoff else iter(())


def _expire_markers(crew: Crew, cutoff: float) -> WorkSteps:
    yield from crew.store.retention.delete_seen_markers(crew.store.heartbeat.trusted_time())


def _expire_posts(crew: Crew, cutoff: float) -> WorkSteps:
    while crew.store.eraser.blank_notices_batch():
        yield
    yield from _expire_in_order("posts", "due IS NULL")(crew, cutoff)


def _erase_posts(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Blank the posted notices, which may quote anyone. Other posts go with their session."""
    while crew.store.eraser.blank_notices_batch():
        yield


def _erase_files(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Delete the files of posted notices. Other files go with their session."""
    while crew.store.eraser.delete_loose_files_batch():
        yield


def _declare_all(rule: GoesWith | Kept, *tables: str) -> list[TableRule[Crew]]:
    return [TableRule(table, erase=rule, expire=rule) for table in tables]


_KERNEL_TABLES: tuple[TableRule[Crew], ...] = (
    TableRule("sessions", erase=sessions.erase_own_sessions, expire=sessions.expire_idle),
    TableRule("runs", erase=sessions.erase_own_runs, expire=_expire_in_order("runs", "ended_at IS NOT NULL")),
    TableRule("sources", erase=sessions.erase_words, expire=Kept("a trigger deletes a row with the one that it names")),
    TableRule("participants", erase=sessions.erase_old_text, expire=GoesWith("sessions")),
    TableRule("directories", erase=sessions.erase_directories, expire=GoesWith("sessions")),
    TableRule(
        "requests",
        erase=OfMember("json_extract(member, '$.id')", "json_extract(requests.place, '$.guild')", where=_UNUSED),
        expire=_expire_in_order("requests", _UNUSED),
    ),
    TableRule("posts", erase=_erase_posts, expire=_expire_posts),
    TableRule("inbox", erase=GoesWith("sessions"), expire=_expire_in_order("inbox", "run IS NULL")),
    TableRule("files", erase=_erase_files, expire=_expire_in_order("files")),
    TableRule("patches", erase=GoesWith("files"), expire=GoesWith("files")),
    TableRule("transcript", erase=GoesWith("sessions"), expire=_expire_in_order("transcript")),
    *_declare_all(GoesWith("sessions"), "saved_files", "cleared"),
    *_declare_all(GoesWith("runs"), "steps", "questions", "footnotes"),
    *_declare_all(GoesWith("steps"), "calls"),
    TableRule("seen", erase=_IDS_ONLY, expire=_expire_markers),
    TableRule("cursors", erase=_IDS_ONLY, expire=OlderThan("at", where="direct")),  # each costs a request at start
    TableRule("receipts", erase=Kept("it holds hashes and ids"), expire=OlderThan("at", grace=_RECEIPT_SECONDS)),
    *_declare_all(_IDS_ONLY, "run_numbers", "heartbeat", "forgotten"),
    *_declare_all(Kept("being forgotten must not lift a budget or a block"), "spend", "holds", "servers"),
    *_declare_all(Kept("a row is a deletion that is still owed, and goes when that is done"), "forgettings", "trash"),
)
