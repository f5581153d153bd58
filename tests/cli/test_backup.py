import io
import shutil
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.core.settings import CHANNEL
from tests.engine.erasure_checks import files_with
from tests.engine.harness import ANN, BOB, MOD, Harness
from threadcrew.core.chat.incoming import IncomingMessage
from threadcrew.core.records import Block
from threadcrew.engine import background_work
from threadcrew.store import disk_reserve
from threadcrew.store.ledger import SpendFilter
from threadcrew.store.store import open_store

FORMAT_1 = Path(__file__).parents[1] / "store/format_1/home.sql"
SAVED = {
    "threadcrew.json5": "{limits: {$include: 'parts/limits.conf'}}",
    "parts/limits.conf": "{}",
    "agents/助手/workspace/SOUL.md": "soul",
    "agents/助手/workspace/skills/a/run.sh": "true",
}


@pytest.fixture
async def home(tmp_path):
    home = tmp_path / "data"
    async with open_store(home):
        pass
    for name, text in (SAVED | {"work/1/files/big": "x", ".env": "KEY=x", "notes.txt": "x"}).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    return home


@pytest.fixture
def new_home(tmp_path, monkeypatch):
    def move_in():
        monkeypatch.setenv("THREADCREW_HOME", str(tmp_path / "new"))
        return tmp_path / "new"

    return move_in


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} - {"lock"}


def make_archive(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def make_database(version):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"PRAGMA user_version = {version}")
        return db.serialize()


async def test_a_backup_restores_the_state_and_names_what_it_left_out(command, home, new_home, tmp_path):
    (home / "agents/助手/workspace/skills/a/run.sh").chmod(0o755)
    (home / "agents/link").symlink_to(home / ".env")
    disk_reserve.create_reserves(home)
    code, output = await command("backup", "b.tar.gz")
    assert "reserve" not in output
    assert code == 0 and (tmp_path / "b.tar.gz").stat().st_mode & 0o777 == 0o600
    assert all(name in output.partition("Left out")[2] for name in (".env", "working dir", "notes.txt", "agents/link"))
    new = new_home()
    code, output = await command("restore", "b.tar.gz")
    assert code == 0 and f"THREADCREW_HOME={new}" in output and "init --systemd" in output
    assert files_in(new) == {*SAVED, "threadcrew.db"} and new.stat().st_mode & 0o077 == 0
    assert all((new / name).read_text() == text for name, text in SAVED.items())
    assert (new / "agents/助手/workspace/skills/a/run.sh").stat().st_mode & 0o777 == 0o700


async def test_an_older_home_is_saved_restored_and_read_without_being_migrated(command, new_home, tmp_path):
    async def reports():
        return [await command(*line.split()) for line in ("runs", "log --tools", "usage --by model")]

    (tmp_path / "data").mkdir()
    with closing(sqlite3.connect(tmp_path / "data/threadcrew.db")) as db:
        db.executescript(FORMAT_1.read_text() + "; PRAGMA journal_mode = WAL")
    before = await reports()
    assert (await command("backup", "b.tar.gz"))[0] == 0
    new = new_home()
    assert (await command("restore", "b.tar.gz"))[0] == 0
    stored = (new / "threadcrew.db").read_bytes()
    restored = await reports()
    assert (new / "threadcrew.db").read_bytes() == stored and files_in(new) == {"threadcrew.db"}
    async with open_store(new):
        pass
    assert before == restored == await reports()
    assert [code for code, _ in restored] == [0, 0, 0] and "coder" in restored[0][1]


@pytest.fixture
async def bots(tmp_path):
    """A running bot in `data`, and one for `new` that has yet to be opened."""
    old, new = Harness(tmp_path / "data"), Harness(tmp_path / "new")
    await old.open()
    yield old, new
    await old.close()
    await new.close()


async def restore_and_start(command, bots, new_home):
    await bots[0].close()
    new_home()
    code, output = await command("restore", "b.tar.gz")
    assert code == 0 and "still runs" not in output
    await bots[1].open()
    return output


async def test_a_restore_repeats_later_forgets_before_any_work_resumes(command, bots, new_home, monkeypatch):
    old, new = bots
    await old.say("@coder ANNS-WORDS")
    await old.say("@coder BOBS-HERE", BOB, replace(CHANNEL, channel="20"))
    await old.say("@reviewer BOBS-THERE", BOB, replace(CHANNEL, channel="60", guild="6"))
    await command("backup", "b.tar.gz")
    await old.command("/crew forget")
    await old.command(f"/crew forget <@{BOB.id}>", MOD)
    monkeypatch.setattr(background_work, "_BATCH_STEPS", 1)
    monkeypatch.setattr(background_work, "_PAUSE_SECONDS", 1)  # so that one erasure has to wait for the other
    await restore_and_start(command, bots, new_home)
    while new.store.erasures.unfinished():
        await new.pass_time(1)
    assert not files_with(new, "ANNS-") and not files_with(new, "BOBS-HERE") and files_with(new, "BOBS-THERE")
    assert [call.agent for call in new.model.calls] == ["reviewer"] and not new.posts("Erased the")


async def test_a_restore_keeps_what_a_member_said_after_a_forget_that_the_backup_has(command, bots, new_home):
    await bots[0].command("/crew forget")
    await bots[0].say("@coder ANNS-WORDS")
    await command("backup", "b.tar.gz")
    await restore_and_start(command, bots, new_home)
    assert "ANNS-WORDS" in bots[1].open_calls("coder")[0].text


async def test_a_restored_forget_still_waits_where_the_member_is_blocked(command, bots, new_home):
    old, new = bots
    await old.say("@coder ANNS-WORDS")
    await old.command(f"/crew block <@{ANN.id}>", MOD)
    await command("backup", "b.tar.gz")
    await old.command("/crew forget")
    await restore_and_start(command, bots, new_home)
    assert files_with(new, "ANNS-WORDS")
    await new.command(f"/crew unblock <@{ANN.id}>", MOD)
    assert not files_with(new, "ANNS-WORDS")


async def test_a_restore_repeats_a_later_opt_out(command, bots, new_home):
    old, new = bots
    old.surface.reader.keeps = True
    await old.say("BOBS-WORDS", BOB)
    await old.ask("hello")
    await old.answer("main", "ok")
    assert files_with(old, "BOBS-WORDS")
    await command("backup", "b.tar.gz")
    await old.command("/crew optout", BOB)
    await restore_and_start(command, bots, new_home)
    assert BOB.id in new.store.opt_outs and not files_with(new, "BOBS-WORDS")


@pytest.mark.parametrize("order", [f"block <@{ANN.id}>", "pause", f"pause <#{CHANNEL.channel}>"])
async def test_a_later_block_or_pause_holds_after_a_restore_for_old_work_too(command, bots, new_home, order):
    old, new = bots
    await old.say("@coder stopped")
    await old.say("@reviewer spared", BOB, replace(CHANNEL, channel="60", guild="6"))
    await command("backup", "b.tar.gz")
    await old.command(f"/crew {order}", MOD)
    assert "Later blocks, pauses and lowered limits: 1." in await restore_and_start(command, bots, new_home)
    await new.say("@coder again")
    assert [call.agent for call in new.model.calls] == ["reviewer"]
    assert [run.agent for run in new.store.runs.live()] == ["reviewer"]


async def test_a_restore_keeps_the_stricter_of_what_the_backup_and_the_old_home_have(command, bots, new_home):
    def set_server(**changes):
        with old.store.transaction():
            old.store.servers.change("5", **changes)

    old, new = bots
    set_server(paused=True, paused_hooks=("a",), blocked={"1": Block()}, limits={"up": 1, "down": 5, "lifted": 1})
    await command("backup", "b.tar.gz")
    set_server(paused=False, paused_hooks=("b",), blocked={"2": Block()}, limits={"up": 2, "down": 4, "added": 3})
    assert "lowered limits: 4." in await restore_and_start(command, bots, new_home)
    server = new.store.servers["5"]
    assert (server.paused, server.paused_hooks, list(server.blocked)) == (True, ("a", "b"), ["1", "2"])
    assert server.limits == {"up": 1, "down": 4, "lifted": 1, "added": 3}


async def test_a_restore_counts_the_spend_from_before_and_after_the_backup_once(command, bots, new_home):
    async def ask(member):
        await old.ask("hello", member)
        await old.answer("main", "ok")

    old, new = bots
    await ask(ANN)
    await command("backup", "b.tar.gz")
    await ask(ANN)
    await ask(BOB)
    await old.command("/crew forget", BOB)
    spent = await old.store.ledger.reports.totals("member", SpendFilter())
    assert "in 2 model calls" in await restore_and_start(command, bots, new_home)
    assert await new.store.ledger.reports.totals("member", SpendFilter()) == spent


async def test_a_restore_takes_up_again_only_the_later_requests_that_got_no_outcome(command, bots, new_home):
    old, new = bots
    elsewhere = replace(CHANNEL, channel="20")
    await command("backup", "b.tar.gz")
    sent = {
        await old.say(text, ANN, place): (text, place)
        for text, place in [("@coder answered", elsewhere), ("@reviewer unfinished", CHANNEL), ("/help", CHANNEL)]
    }
    await old.answer("coder", "ok")
    await restore_and_start(command, bots, new_home)
    answered, unfinished, _ = sent
    assert new.engine.last_read_message("default", "20") == answered
    assert int(new.engine.last_read_message("default", CHANNEL.channel)) == int(unfinished) - 1
    for message, (text, place) in sent.items():  # as a catch-up hands them in
        await new.engine.handle_message(IncomingMessage(id=message, place=place, member=ANN, text=text))
    await new.settle()
    assert [call.agent for call in new.model.calls] == ["reviewer"] and not new.posts("/subagents")


async def test_a_block_after_a_forget_does_not_put_off_its_repeat(command, bots, new_home):
    old, new = bots
    await old.say("@coder ANNS-WORDS")
    await command("backup", "b.tar.gz")
    await old.command("/crew forget")
    await old.command(f"/crew block <@{ANN.id}>", MOD)
    await restore_and_start(command, bots, new_home)
    assert new.store.servers.blocking(ANN.id) and not files_with(new, "ANNS-WORDS")


async def test_a_forget_that_waits_in_the_backup_is_repeated_if_it_has_been_done_since(command, bots, new_home):
    old, new = bots
    await old.say("@coder ANNS-WORDS")
    await old.command(f"/crew block <@{ANN.id}>", MOD)
    await old.command("/crew forget")
    await command("backup", "b.tar.gz")
    await old.command(f"/crew unblock <@{ANN.id}>", MOD)
    await restore_and_start(command, bots, new_home)
    assert not files_with(new, "ANNS-WORDS")


async def test_a_home_that_was_started_afresh_does_not_end_a_forgets_wait(command, bots, new_home):
    old, new = bots
    await old.say("@coder ANNS-WORDS")
    await old.command(f"/crew block <@{ANN.id}>", MOD)
    await old.command("/crew forget")
    await command("backup", "b.tar.gz")
    await old.close()
    shutil.rmtree(old.home)
    await old.open()
    await restore_and_start(command, bots, new_home)
    assert files_with(new, "ANNS-WORDS")


async def test_blocks_are_carried_over_from_a_home_of_an_older_format(command, new_home, tmp_path):
    (tmp_path / "data").mkdir()
    with closing(sqlite3.connect(tmp_path / "data/threadcrew.db")) as db:
        db.executescript(FORMAT_1.read_text())
        await command("backup", "b.tar.gz")
        db.executescript("""INSERT INTO servers VALUES ('77', 0, NULL, '{}', '["88"]', '')""")
    new = new_home()
    assert (await command("restore", "b.tar.gz"))[0] == 0
    async with open_store(new) as store:
        assert store.servers.blocking("88") == ["77"]


@pytest.mark.parametrize(("old_home", "says"), [((), "are undone"), (("moved",), "when it starts: 1")])
async def test_a_home_that_was_moved_away_is_named_for_its_forgets(command, bots, tmp_path, old_home, says):
    await command("backup", "b.tar.gz")
    await bots[0].command("/crew forget")
    await bots[0].close()
    bots[0].home.rename(tmp_path / "moved")
    assert "is not a home" in (await command("restore", "b.tar.gz", "."))[1]
    code, output = await command("restore", "b.tar.gz", *old_home)
    assert code == 0 and says in output


async def test_a_restore_says_that_the_old_bot_still_runs(command, bots, new_home):
    await command("backup", "b.tar.gz")
    new_home()
    code, output = await command("restore", "b.tar.gz")
    assert code == 0 and f"A bot still runs on {bots[0].home}" in output


async def test_a_damaged_old_home_does_not_stop_a_restore(command, home, new_home):
    await command("backup", "b.tar.gz")
    (home / "threadcrew.db").write_text("not a database" * 100)
    new_home()
    code, output = await command("restore", "b.tar.gz")
    assert code == 0 and "are undone. Cannot read" in output and "answered again. Cannot read" in output
    assert ".env in the current folder" in output  # the only place where it is read


async def test_nothing_is_overwritten(command, home, tmp_path):
    await command("backup", "b.tar.gz")
    before = (tmp_path / "b.tar.gz").read_bytes()
    (home / "parts/limits.conf").write_text("{usdPerDay: 1}")
    code, output = await command("backup", "b.tar.gz")
    assert code == 1 and "already exists" in output and (tmp_path / "b.tar.gz").read_bytes() == before
    code, output = await command("restore", "b.tar.gz")
    assert code == 1 and "not empty" in output and "usdPerDay" in (home / "parts/limits.conf").read_text()


async def test_a_backup_that_fails_leaves_no_file(command, home, tmp_path):
    (home / "threadcrew.db").write_text("not a database" * 100)
    code, output = await command("backup", "b.tar.gz")
    assert code == 1 and "threadcrew.db" in output and [path.name for path in tmp_path.iterdir()] == ["data"]


async def test_an_absent_home_has_no_runs_and_nothing_to_back_up(command, tmp_path):
    assert await command("runs", "--json") == (0, "[]\n")
    assert (await command("log"))[0] == (await command("backup", "b.tar.gz"))[0] == 1
    assert not list(tmp_path.iterdir())


GOOD = {"threadcrew-backup": b"1\n", "threadcrew.json5": b"{}"}
BAD = {
    "text": (b"hello", "not a threadcrew backup"),
    "empty": (b"", "not a threadcrew backup"),
    "another archive": (make_archive({"a.txt": b"a"}), "no manifest"),
    "cut short": (make_archive(GOOD)[:-6], "damaged"),
    "wrong sum": (make_archive(GOOD)[:-8] + bytes(8), "damaged"),
    "newer archive": (make_archive(GOOD | {"threadcrew-backup": b"2\n"}), "newer threadcrew"),
    "newer database": (make_archive(GOOD | {"threadcrew.db": make_database(999)}), "b.tar.gz was written by a newer"),
    "broken database": (make_archive(GOOD | {"threadcrew.db": b"x" * 4096}), "not a database"),
    "path outside": (make_archive(GOOD | {"../../outside": b"x"}), "which no backup does"),
    "link": (make_archive(GOOD | {"agents": ".."}), "which no backup does"),
}


@pytest.mark.parametrize("case", BAD)
async def test_a_bad_archive_is_refused_and_restores_nothing(command, tmp_path, case):
    content, cause = BAD[case]
    (tmp_path / "b.tar.gz").write_bytes(content)
    code, output = await command("restore", "b.tar.gz")
    assert code == 1 and cause in output
    assert files_in(tmp_path) == {"b.tar.gz", "data/lock"}
