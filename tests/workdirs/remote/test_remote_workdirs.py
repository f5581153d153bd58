"""What can only happen when the directory is on another machine."""

import asyncio
import contextlib
import signal
import ssl
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.runtimes.git_server import TOKEN
from tests.workdirs.support import (
    FakeMemo,
    UniqueSleep,
    WorkerFleet,
    eventually,
    make_agent,
    make_certificate,
    relay,
    temporal_server,
)
from threadcrew.cli.worker import worker
from threadcrew.config.sections.services import Temporal
from threadcrew.config.sections.tools import Repo
from threadcrew.core.errors import Refusal
from threadcrew.workdirs.remote.remote_workdirs import RemoteWorkdirs
from threadcrew.workdirs.remote.snapshot import Snapshot

needs_temporal = pytest.mark.temporal
short_wait = pytest.mark.parametrize("wait_seconds", [4])  # for a test that must sit the wait out


@pytest.fixture
def wait_seconds():
    return 30


@pytest.fixture
def fleet(bubblewrap, temporal, tmp_path, wait_seconds):
    with WorkerFleet(temporal, tmp_path / "fleet", wait_seconds) as workers:
        yield workers


@pytest.fixture
async def workdirs(fleet):
    made = RemoteWorkdirs(fleet.config, {})
    yield made
    await made.close()


@pytest.fixture
def session(workdirs, tmp_path):
    return lambda name, memo: workdirs.open(name, make_agent(tmp_path), memo, sandboxed=True)


async def start_sleep_command(workdir):
    sleep = UniqueSleep()
    call = asyncio.create_task(workdir.execute(str(sleep), 600))
    await eventually(sleep.running)
    return sleep, call


def test_temporal_is_imported_only_once_it_is_used():
    modules = "threadcrew.cli.worker, threadcrew.workdirs.remote.remote_workdirs"
    script = f"import sys, {modules}; sys.exit('temporalio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_worker_that_cannot_start_says_why(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = {"THREADCREW_HOME": str(tmp_path), "PATH": str(tmp_path)}
    for config, cause in {
        "{}": "workers: {temporal",
        "{workers: {temporl: {}}}": "temporl",
        "{workers: {temporal: {}}}": "sandbox",
    }.items():
        (tmp_path / "threadcrew.json5").write_text(config)
        result = CliRunner().invoke(worker, env=env)
        assert result.exit_code == 2 and cause in result.output


async def test_a_missing_extra_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "temporalio", None)
    with pytest.raises(Refusal, match="--extra workers"):
        await RemoteWorkdirs(Temporal(), {}).list_workers()


def test_a_workspace_travels_without_links_secrets_or_huge_files(tmp_path):
    for name in ("skills/a/SKILL.md", ".env", "data/threadcrew.db", ".git/config"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")
    (tmp_path / "link").symlink_to(tmp_path / "data")
    (tmp_path / "huge").write_bytes(bytes(11 * 2**20))
    assert [*Snapshot.scan(tmp_path, {tmp_path / ".env", tmp_path / "data"}).files] == [tmp_path / "skills/a/SKILL.md"]


@needs_temporal
@short_wait
async def test_with_no_worker_a_call_fails_after_the_wait_and_never_runs_later(fleet, workdirs, session):
    workdir = session("s", FakeMemo())
    with pytest.raises(Refusal, match="No worker took this call within 4 seconds"):
        await workdir.write("early", b"")
    name = await fleet.add(capacity=3)
    await workdir.write("late", b"")
    assert [path.name for path in fleet.files("*")] == ["late"]
    assert await workdirs.list_workers() == [f"{name} (capacity 3)"]


@needs_temporal
@short_wait
async def test_new_sessions_pass_a_full_worker_by_and_its_own_wait_their_turn(fleet, session):
    full = await fleet.add(capacity=1)
    workdir = session("busy", FakeMemo())
    _, call = await start_sleep_command(workdir)
    waiting = asyncio.create_task(workdir.execute("echo turn", 1))
    free = await fleet.add()
    memos = [FakeMemo() for _ in range(4)]
    for number, memo in enumerate(memos):
        await session(f"s{number}", memo).write("note", b"")
    assert {memo["worker"] for memo in memos} == {free} != {full}
    await asyncio.wait([call, waiting], timeout=fleet.config.wait_seconds + 1)  # being busy is not being dead
    assert not call.done() and not waiting.done()
    call.cancel()
    assert (await waiting).output == "turn\n"


@needs_temporal
async def test_calls_that_come_together_share_one_worker(fleet, session):
    await asyncio.gather(fleet.add(), fleet.add())
    memo = FakeMemo()
    await asyncio.gather(*(session("s", memo).write(f"file{number}", b"") for number in range(6)))
    assert list(fleet.files("*").values()) == [memo["worker"]] * 6


@needs_temporal
@short_wait
async def test_a_frozen_worker_fails_the_call_and_cleans_up_when_it_thaws(fleet, workdirs, session, monkeypatch):
    frozen = await fleet.add()
    workdir = session("s", memo := FakeMemo())
    await workdir.write("old", b"")
    sleep, call = await start_sleep_command(workdir)
    other = await fleet.add()
    fleet.signal(frozen, signal.SIGSTOP)
    with pytest.raises(Refusal, match=r"may have partly run.*directory is lost"):
        await call
    await workdir.write("new", b"")
    assert memo["worker"] == other
    monkeypatch.setattr("threadcrew.workdirs.remote.remote_workdirs.AWAY_SECONDS", 0)
    for _ in range(2):
        with pytest.raises(Refusal, match=f"{frozen}.*, is away"):
            await workdirs.remove("s", memo)
    fleet.signal(frozen, signal.SIGCONT)
    await eventually(lambda: not sleep.running() and not fleet.files("*"), 60)
    monkeypatch.setattr("threadcrew.workdirs.remote.temporal.ENQUEUED_CALL_SECONDS", 30)
    await workdirs.remove("s", memo)


@needs_temporal
async def test_a_worker_that_restarts_keeps_its_name_and_its_directories(fleet, session):
    name = await fleet.add()
    workdir = session("s", FakeMemo())
    await workdir.write("note", b"kept")
    sleep, call = await start_sleep_command(workdir)
    fleet.signal(name, signal.SIGTERM)
    with pytest.raises(Refusal, match="stopped or failed"):
        await call
    await eventually(lambda: fleet.processes[name].poll() is not None)
    assert fleet.processes[name].returncode == 0 and not sleep.running()
    assert await fleet.add() == name and await workdir.read("note") == b"kept"


@needs_temporal
async def test_a_repositorys_token_comes_from_the_workers_config_and_enters_no_history(
    fleet, workdirs, session, origin
):
    from temporalio.client import Client

    fleet.repos["app"] = {"url": origin.url("private"), "token": TOKEN}
    workdirs.repos |= {
        "app": Repo(**fleet.repos["app"]),
        "other": Repo(url=f"http://me:{TOKEN}@127.0.0.1:{origin.port}/x"),
    }
    await fleet.add()
    workdir = session("s", FakeMemo())
    assert "app/" in await workdir.checkout("app", None)
    with pytest.raises(Refusal, match=r"add repos\.other to"):
        await workdir.checkout("other", None)
    client = await Client.connect(fleet.config.address)
    query, history = f"TaskQueue STARTS_WITH '{fleet.config.task_queue}'", b""
    async with asyncio.timeout(30):
        while b'"repo":"other"' not in history or b'"repo":"app"' not in history:  # the list lags behind
            found = [each async for each in client.list_workflows(query).map_histories()]
            history = b"".join(event.SerializeToString() for each in found for event in each.events)
    assert TOKEN.encode() not in history


@needs_temporal
async def test_a_call_that_temporal_refuses_does_not_spoil_the_next(temporal, tmp_path):
    workdirs = RemoteWorkdirs(Temporal(address=temporal, namespace="absent"), {})
    for _ in range(3):
        with pytest.raises(Refusal, match="Temporal"):
            await workdirs.open("s", make_agent(tmp_path), FakeMemo(), sandboxed=True).read("note")
    await workdirs.close()


@needs_temporal
async def test_tls_checks_both_ends_and_a_key_is_never_sent_without_it(temporal, tmp_path):
    async def ask(port, **section):
        workdirs = RemoteWorkdirs(Temporal(address=f"127.0.0.1:{port}", wait_seconds=4, **section), {})
        try:
            return await workdirs.list_workers()
        finally:
            await workdirs.close()

    cert, key, tls = make_certificate(tmp_path)
    tls.set_alpn_protocols(["h2"])
    tls.load_verify_locations(cert)
    tls.verify_mode = ssl.CERT_REQUIRED
    host, plain_port = temporal.split(":")
    trusting, known = {"caFile": cert, "serverName": "localhost"}, {"certFile": cert, "keyFile": key}
    async with relay(lambda: asyncio.open_connection(host, plain_port), tls) as (port, _):
        assert await ask(port, tls=trusting | known, api_key="key") == []
        for half in (trusting, known):
            with pytest.raises(Refusal, match="cannot be reached"):
                await ask(port, tls=half)
    with pytest.raises(Refusal, match="cannot be reached"):
        await ask(plain_port, api_key="key")
    with pytest.raises(Refusal, match=r"cannot read .*absent"):
        await ask(plain_port, tls={"caFile": tmp_path / "absent"})


@needs_temporal
async def test_without_temporal_calls_fail_and_the_session_keeps_its_worker(bubblewrap, tmp_path):
    with (
        contextlib.ExitStack() as server,
        WorkerFleet(server.enter_context(temporal_server()), tmp_path / "fleet", 4) as fleet,
    ):
        name, memo = await fleet.add(), FakeMemo()
        connected, fresh = RemoteWorkdirs(fleet.config, {}), RemoteWorkdirs(fleet.config, {})
        sleep, call = await start_sleep_command(connected.open("s", make_agent(tmp_path), memo, sandboxed=True))
        server.close()
        for workdirs in (connected, fresh):
            with pytest.raises(Refusal, match="cannot be reached"):
                await workdirs.open("s", make_agent(tmp_path), memo, sandboxed=True).read("note")
        with pytest.raises(Refusal, match="Temporal was lost"):
            await asyncio.wait_for(call, 60)
        await eventually(lambda: not sleep.running())  # no kill could have reached it
        assert memo["worker"] == name
        await asyncio.gather(connected.close(), fresh.close())
