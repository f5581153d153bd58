import gc
from contextlib import suppress
from dataclasses import replace
from typing import get_args, get_type_hints

from tests.core.settings import CHANNEL
from threadcrew.core.chat.people import Member
from threadcrew.core.llm.transcript import Message
from threadcrew.core.records import Request, Run, RunKind, RunProgress, RunUsage, Session, TranscriptEntry
from threadcrew.core.sources import make_source
from threadcrew.store import table
from threadcrew.store.store import open_store
from threadcrew.store.table import Table


async def test_the_columns_that_may_change_have_the_types_of_their_records_fields(tmp_path):
    async with open_store(tmp_path) as store:
        updates = [each.update for each in vars(store).values() if isinstance(each, Table) and hasattr(each, "update")]
    assert len(updates) > 5
    for update in updates:
        record, changes, _ = get_type_hints(update).values()
        parts = get_type_hints(RunProgress) | get_type_hints(RunUsage) if record is Run else {}
        assert get_type_hints(get_args(changes)[0]).items() <= (get_type_hints(record) | parts).items()


async def test_a_change_through_a_stale_copy_leaves_the_other_members_of_a_part_alone(tmp_path):
    async with open_store(tmp_path) as store:
        request = store.requests.add(Request(place=CHANNEL, member=Member(id="1", name="ann")))
        store.sessions.add(Session(key="k", agent="main", place=CHANNEL))
        sessions = dict.fromkeys(("session", "requester_session", "controller_session"), "k")
        ids = dict.fromkeys(("agent", "member", "guild", "channel", "asked_in"), "1")
        run = store.runs.add(Run(kind=RunKind.TURN, request=request.id, **sessions, **ids))
        stale = store.runs[run.id]
        store.runs.update(run, steps=3, interim_entries=(7,), usd=0.5)
        store.runs.update(stale, crashes=1, seconds=2, read_by_parent=True)
        assert stale.progress == RunProgress(crashes=1)
        cached, (stored,) = store.runs[run.id], store.runs.of_request(request.id)
    assert cached == stored and stored.read_by_parent
    assert stored.progress == RunProgress(steps=3, interim_entries=(7,), crashes=1)
    assert stored.usage == RunUsage(usd=0.5, seconds=2)


async def test_a_cached_row_is_a_copy_that_follows_changes_and_their_undoing(tmp_path):
    async with open_store(tmp_path) as store:
        key = store.sessions.add(Session(key="k", agent="main", place=CHANNEL)).key
        stale, other = store.sessions[key], store.sessions[key]
        other.summary = "never stored"
        store.sessions.update(other, closed=True)
        assert not stale.closed and store.sessions[key] == replace(stale, closed=True)
        store.sessions.update(stale, closed=True)  # as it is stored already
        with suppress(KeyError), store.transaction():
            store.sessions.update(other, closed=False)
            raise KeyError
        assert stale.closed and store.sessions[key].closed
        store.sessions.remove(stale)
        assert store.sessions.get(key) is None


async def test_a_long_transcript_is_read_whole_but_not_kept_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_MOST_CACHED_ROWS", 10)
    texts = [str(number) for number in range(35)]
    async with open_store(tmp_path) as store:
        session = store.sessions.add(Session(key="long", agent="main", place=CHANNEL))
        origin = make_source("turn", "t", "1", CHANNEL)
        store.transcript.append(
            TranscriptEntry(session="long", run=None, message=Message("user", text), origin=origin) for text in texts
        )
        assert [entry.message.text for entry in store.transcript.window(session, "1")] == texts
        assert sum(type(each) is TranscriptEntry and each.session == "long" for each in gc.get_objects()) <= 10


async def test_a_servers_settings_are_read_as_they_stand_through_a_change_and_its_undoing(tmp_path):
    async with open_store(tmp_path) as store:
        assert not store.servers.get_or_default("5").paused
        with suppress(KeyError), store.transaction():
            store.servers.change("5", paused=True)
            assert store.servers.get_or_default("5").paused
            raise KeyError
        with store.transaction():
            assert not store.servers.get_or_default("5").paused
        assert not store.servers.get_or_default("5").paused
        store.servers.change("5", paused=True)
        assert store.servers.get_or_default("5").paused
