"""The rules of the kernel's tables, and the code that follows every table's rule, the features' too."""

from collections.abc import Callable, Sequence

from threadcrew.core.chat.people import Member, Place
from threadcrew.engine.background_work import WorkSteps
from threadcrew.engine.crew import Crew
from threadcrew.store.erasure import Erasure
from threadcrew.store.table_rules import GoesWith, Kept, OfMember, OlderThan, TableRule

from . import evidence, export, sessions

_IDS_ONLY = Kept("it holds ids and times, and nobody's words")
_IN_OTHER_TABLES = Kept("its words are exported with the rows that hold them")
_NO_AMNESTY = Kept("being forgotten must not lift a budget or a block")
_OWN_CHOICE = Kept("only its member ends it")
_UNUSED = "NOT EXISTS (SELECT 1 FROM runs WHERE request = requests.id)"
_NOT_STORED = "NOT EXISTS (SELECT 1 FROM sources WHERE id = message)"
_THREAD_NOT_STORED = "NOT EXISTS (SELECT 1 FROM sources WHERE channel = thread)"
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
            if how is not _erase_files:  # that tidies up after anyone
                crew.store.scrubber.request_vacuum()
            yield


def expire_rows(crew: Crew, cutoff: float) -> WorkSteps:
    """Go once through every table, and delete what has expired. `cutoff` is 0 while retention is off."""
    for rule in list_rules(crew):
        if isinstance(how := rule.expire, OlderThan):
            yield from crew.store.table_rules.expire(rule.name, how, cutoff) if cutoff else ()
        elif not isinstance(how, GoesWith | Kept):
            yield from how(crew, cutoff)


async def export_member(crew: Crew, member: Member, here: Place) -> dict[str, Sequence[object]]:
    """Return what each table holds of the member's, by table."""
    found: dict[str, Sequence[object]] = {}
    for rule in list_rules(crew):
        if isinstance(how := rule.export or rule.erase, OfMember):
            found[rule.name] = crew.store.table_rules.export(rule.name, how, member.id)
        elif callable(rule.export):
            found[rule.name] = await rule.export(crew, member, here)
    return found


def _expire_in_order(table: str, where: str = "TRUE") -> Callable[[Crew, float], WorkSteps]:
    """Return the rule for a table whose ids rise with time, and which so needs no index by age."""
    return lambda crew, cutoff: crew.store.retention.delete_old_rows(table, where, cutoff) if cutoff else iter(())


def _expire_markers(crew: Crew, cutoff: float) -> WorkSteps:
    yield from crew.store.retention.delete_seen_markers(crew.store.heartbeat.trusted_time())


def _expire_posts(crew: Crew, cutoff: float) -> WorkSteps:
    while crew.store.eraser.blank_notices_batch():
        yield
    yield from _expire_in_order("posts", "due IS NULL")(crew, cutoff)


def _erase_files(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Delete the files of posted notices. Other files go with their session."""
    while crew.store.eraser.delete_loose_files_batch():
        yield


def _declare_all(rule: GoesWith | Kept, *tables: str) -> list[TableRule[Crew]]:
    return [TableRule(table, erase=rule, expire=rule) for table in tables]


_KERNEL_TABLES: tuple[TableRule[Crew], ...] = (
    TableRule(
        "sources",
        erase=sessions.erase_words,
        expire=Kept("a trigger deletes a row with the one that it names"),
        export=_IN_OTHER_TABLES,
    ),
    TableRule(
        "runs",
        erase=sessions.erase_own_runs,
        expire=_expire_in_order("runs", "ended_at IS NOT NULL"),
        export=export.list_runs,
    ),
    # Before the sessions, since others may hold copies of their old text.
    TableRule("participants", erase=sessions.erase_old_text, expire=GoesWith("sessions"), export=_IDS_ONLY),
    TableRule("sessions", erase=sessions.erase_own_sessions, expire=sessions.expire_idle, export=_IN_OTHER_TABLES),
    TableRule("evidence", erase=OfMember("member"), expire=evidence.expire, export=Kept("it is for moderators alone")),
    TableRule(
        "directories", erase=sessions.erase_directories, expire=GoesWith("sessions"), export=export.list_directories
    ),
    TableRule(
        "requests",
        erase=OfMember("json_extract(member, '$.id')", "json_extract(requests.place, '$.guild')", where=_UNUSED),
        expire=_expire_in_order("requests", _UNUSED),
        export=export.list_requests,
    ),
    TableRule("request_log", erase=OfMember("member"), expire=OlderThan("at")),  # it has too few rows for an index
    TableRule("posts", erase=Kept("their words go by their sources"), expire=_expire_posts),
    TableRule(
        "inbox", erase=GoesWith("sessions"), expire=_expire_in_order("inbox", "run IS NULL"), export=export.list_unread
    ),
    TableRule(
        "files", erase=_erase_files, expire=_expire_in_order("files"), export=Kept("they are listed with their runs")
    ),
    TableRule("patches", erase=GoesWith("files"), expire=GoesWith("files")),
    TableRule(
        "transcript", erase=GoesWith("sessions"), expire=_expire_in_order("transcript"), export=export.list_messages
    ),
    TableRule("saved_files", erase=GoesWith("sessions"), expire=GoesWith("sessions"), export=export.list_saved_files),
    *_declare_all(GoesWith("sessions"), "cleared"),
    *_declare_all(GoesWith("runs"), "steps", "questions", "footnotes", "timings", "contexts"),
    *_declare_all(Kept("it holds counts, and a trigger takes off each run that is deleted"), "daily_outcomes"),
    *_declare_all(GoesWith("steps"), "calls"),
    TableRule("edits", erase=_IDS_ONLY, expire=OlderThan("at", where=_NOT_STORED)),
    TableRule("read_threads", erase=_IDS_ONLY, expire=OlderThan("at", where=_THREAD_NOT_STORED)),
    TableRule("seen", erase=_IDS_ONLY, expire=_expire_markers),
    TableRule("cursors", erase=_IDS_ONLY, expire=OlderThan("at", where="direct")),  # each costs a request at start
    TableRule("receipts", erase=Kept("it holds hashes and ids"), expire=OlderThan("at", grace=_RECEIPT_SECONDS)),
    *_declare_all(_IDS_ONLY, "run_numbers", "heartbeat", "forgotten", "owed_replies"),
    TableRule("opt_outs", erase=_OWN_CHOICE, expire=_OWN_CHOICE, export=OfMember("member")),
    TableRule("spend", erase=_NO_AMNESTY, expire=_NO_AMNESTY, export=OfMember("member")),
    *_declare_all(_NO_AMNESTY, "holds", "servers"),
    *_declare_all(
        Kept("a row is a deletion that is still owed, and goes when that is done"), "forgettings", "deletions", "trash"
    ),
)
