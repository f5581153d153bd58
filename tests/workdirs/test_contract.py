"""What a working directory does, whether it is here or on a worker."""

import asyncio
import random
import re
import uuid
from pathlib import Path

import pytest
import pytest_asyncio

from tests.runtimes.git_server import BROKEN, git
from tests.workdirs.support import FakeMemo, UniqueSleep, WorkerFleet, build_wheel, eventually, make_agent
from threadcrew.config.sections.agents import Sandbox
from threadcrew.config.sections.tools import Repo
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import MAX_FILE_BYTES, Diff, FileExists, FileQuery, FileTooLarge, SlotUser
from threadcrew.workdirs.local import LocalWorkdirs
from threadcrew.workdirs.remote.remote_workdirs import RemoteWorkdirs
from threadcrew.workdirs.sandbox import COMMON_PROGRAMS


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def fleet(temporal, tmp_path_factory):
    with WorkerFleet(temporal, tmp_path_factory.mktemp("workers")) as workers:
        await workers.add()
        yield workers


@pytest.fixture(params=["local", pytest.param("remote", marks=pytest.mark.temporal)])
def workers(request):
    if request.param == "remote":
        request.getfixturevalue("bubblewrap")
        return request.getfixturevalue("fleet")
    return None


@pytest.fixture
async def workdirs(workers, tmp_path):
    made = RemoteWorkdirs(workers.config, {}) if workers else LocalWorkdirs(tmp_path / "home/work", {})
    yield made
    await made.close()


@pytest.fixture
def session(workdirs, tmp_path):
    def start(name=None, memo=None, asker=None, **agent):
        memo = FakeMemo() if memo is None else memo
        return workdirs.open(
            name or str(uuid.uuid4()), make_agent(tmp_path, **agent), memo, sandboxed=True, asker=asker
        )

    return start


@pytest.fixture
def workdir(session):
    return session()


@pytest.fixture
def app(workdirs, origin):
    workdirs.repos["app"] = Repo(url=origin.url())
    return origin


async def run_ok(workdir, command):
    result = await workdir.execute(command, 60)
    assert result.exit_code == 0, result.output
    return result.output


async def test_files_of_any_allowed_size_come_back_as_they_were_written(workdir):
    for size in (0, 384_000, 384_001, MAX_FILE_BYTES):
        data = random.Random(size).randbytes(size)
        await workdir.write("a/b/ü.bin", data)
        assert await workdir.read("./a/../a/b/ü.bin") == data
    with pytest.raises(Refusal, match="10 MiB"):
        await workdir.write("big", bytes(MAX_FILE_BYTES + 1))


async def test_a_write_can_refuse_to_replace(workdir):
    await workdir.write("a/f", b"first", replace=False)
    for path in ("a/f", "a"):
        with pytest.raises(FileExists):
            await workdir.write(path, b"second", replace=False)
    assert await workdir.read("a/f") == b"first"


async def test_a_bad_path_is_refused_with_its_cause(workdir):
    await workdir.write("src/app.py", b"x")
    for path, cause in {
        "../files/src/app.py": "outside", "src/../../git": "outside", "/elsewhere/x": "outside", "a\0b": "null",
        "src/app.py/x": "through a file", "src": "directory", "": "directory", "x" * 300: "too long",
        "a/" * 600: "at most",
    }.items():  # fmt: skip
        with pytest.raises(Refusal, match=cause):
            await workdir.read(path)
        with pytest.raises(Refusal, match=cause):
            await workdir.write(path, b"")


async def test_a_directory_or_a_missing_file_is_answered_with_what_is_there(workdir):
    await workdir.write("src/app.py", b"x")
    with pytest.raises(Refusal, match="holds: src/, workspace/"):
        await workdir.read(".")
    with pytest.raises(Refusal, match=r"does not exist.*holds: app\.py"):
        await workdir.read("src/ap.py")


async def test_a_directory_is_listed_in_order_and_searched_with_the_workspace(workdir, tmp_path):
    (tmp_path / "workspace/guide.md").write_text("needle")
    for name in ("b", "a/c"):
        await workdir.write(name, b"hay\nneedle")
    assert await workdir.look(".") == ["a/", "b", "workspace/"] and await workdir.look("b") == b"hay\nneedle"
    found = await workdir.search(FileQuery(".", "", "ne+dle", False, offset=2, limit=5, size=1000))
    assert found == "b:2:needle\nworkspace/guide.md:1:needle"


async def test_a_kept_output_is_read_only_and_stays_out_of_a_shared_cwd(bubblewrap, session, tmp_path):
    (cwd := tmp_path / "shared").mkdir()
    path = await (workdir := session(cwd=cwd)).keep(b"whole")
    assert await workdir.read(path) == b"whole" and await run_ok(workdir, f"cat {path}") == "whole"
    assert await workdir.search(FileQuery(path, "", "who", False, 1, 5, 1000)) == f"{path}:1:whole"
    with pytest.raises(Refusal, match="read-only"):
        await workdir.write(path, b"")
    for other, way in ((session(cwd=cwd), path), (workdir, "/outputs/../git"), (workdir, "/outputs/../files")):
        with pytest.raises(Refusal, match=r"not exist|outside"):
            await other.read(way)
    assert (await workdir.execute(f"rm {path}", 60)).exit_code and not list(cwd.rglob("*.txt"))


async def test_what_the_agent_is_told_of_its_machine_is_true(bubblewrap, session):
    told = (workdir := session()).describe()
    told += (await workdir.execute("true", 60)).news
    installed = re.search(r"Installed: (.*?)\.( Not|$)", told)[1]
    present = await run_ok(
        workdir, f"for name in {COMMON_PROGRAMS}; do command -v $name > /dev/null && echo $name; done; true"
    )
    assert [entry.split()[0] for entry in installed.split(", ")] == present.split() and "no network" in told
    assert not (await workdir.execute("true", 60)).news
    assert "has network" in session(sandbox=Sandbox(network=True)).describe()
    assert "only pypi.org" in session(sandbox=Sandbox(network=True, allow_hosts=["pypi.org"])).describe()


async def test_a_directory_is_its_sessions_alone_until_it_is_removed(workdirs, session):
    name, memo = str(uuid.uuid4()), FakeMemo()
    await session(name, memo).write("note", b"mine")
    with pytest.raises(Refusal, match="does not exist"):
        await session().read("note")
    assert await session(name, memo).read("note") == b"mine"
    await workdirs.remove(name, memo)
    await workdirs.remove("never-used", FakeMemo())
    with pytest.raises(Refusal, match="does not exist"):
        await session(name, memo).read("note")


async def test_one_file_is_removed_and_the_rest_stay(workdirs, session):
    workdir = session(name := str(uuid.uuid4()), memo := FakeMemo())
    for path in ("a/gone", "a/kept"):
        await workdir.write(path, b"words")
    for path in ("a/gone", "never/there"):
        await workdirs.remove_file(name, memo, path)
    with pytest.raises(Refusal, match="does not exist"):
        await session(name, memo).read("a/gone")
    assert await session(name, memo).read("a/kept") == b"words"


async def test_an_agents_cwd_is_shared_and_never_removed(workdirs, session, tmp_path):
    (cwd := tmp_path / "shared").mkdir()
    await session("first", memo := FakeMemo(), cwd=cwd).write("note", b"ours")
    await workdirs.remove("first", memo)
    assert await session(cwd=cwd).read("note") == (cwd / "note").read_bytes() == b"ours"


async def test_the_workspace_is_current_and_read_only(bubblewrap, workdir, tmp_path):
    guide = tmp_path / "workspace/guide.md"
    for text in ("old", "newer"):
        guide.write_text(text)
        assert await workdir.read("workspace/guide.md") == text.encode()
        assert await run_ok(workdir, "cat workspace/guide.md") == text
    await run_ok(workdir, "ln -s workspace alias")
    for path in ("workspace/guide.md", "alias/guide.md", "x/../workspace/new", "/work/workspace/new"):
        with pytest.raises(Refusal, match="read-only"):
            await workdir.write(path, b"x")
    for command in ("echo x > workspace/guide.md", "mv workspace other", "mount -o remount,rw,bind workspace"):
        assert (await workdir.execute(command, 60)).exit_code
    assert guide.read_text() == "newer"


async def test_links_work_inside_the_directory_and_lead_nowhere_else(bubblewrap, workdir, tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    await run_ok(workdir, f"echo -n in > real; ln -s $PWD/real good; ln -s {secret} bad; ln -s .. up; ln -s loop loop")
    assert await workdir.read("good") == b"in"
    for path, cause in {"bad": "outside", "up/git": "outside", "loop": "too many links"}.items():
        with pytest.raises(Refusal, match=cause):
            await workdir.read(path)
        with pytest.raises(Refusal, match=cause):
            await workdir.write(path, b"x")
    assert secret.read_text() == "secret"


async def test_pipes_and_huge_files_are_refused_at_once(bubblewrap, workdir):
    await run_ok(workdir, "mkfifo pipe; truncate -s 100G huge")
    with pytest.raises(Refusal, match="pipe, socket or device"):
        await workdir.read("pipe")
    with pytest.raises(Refusal, match="pipe, socket or device"):
        await workdir.write("pipe", b"x")
    with pytest.raises(Refusal, match="10 MiB"):
        await workdir.read("huge")


async def test_a_command_shares_the_files_and_reports_both_streams_and_its_exit(bubblewrap, workdir):
    await workdir.write("run.sh", b"exit 1")
    await run_ok(workdir, "chmod +x run.sh")
    await workdir.write("run.sh", b"echo out; printf 'err\\377' >&2; cat; echo made > made; exit 3")
    result = await workdir.execute("./run.sh", 60)
    assert (result.exit_code, result.output) == (3, "out\nerr\ufffd")
    assert await workdir.read("/work/made") == b"made\n"


async def test_a_command_that_cannot_start_is_refused(bubblewrap, workdir):
    for command in ("echo \0", "#" * 3_000_000):
        with pytest.raises(Refusal, match=r"null|too long"):
            await workdir.execute(command, 60)


async def test_a_command_is_capped_and_sees_nothing_of_the_host(bubblewrap, workdir, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    assert (await run_ok(workdir, "ulimit -d; ulimit -u")).split() == [str(2 * 2**20), "256"]
    assert "sk-secret" not in await run_ok(workdir, "env; cat /proc/[0-9]*/environ; true")
    for command in (f"ls {tmp_path}", "ls /etc/shadow", "touch /usr/x", "touch /x", "touch /dev/x"):
        assert (await workdir.execute(command, 60)).exit_code, command


@pytest.mark.parametrize(
    "hoard",
    [
        "m = mmap.mmap(-1, 99 << 20); [m.write(b'x' * 2**20) for _ in range(99)]",
        "os.fork(); os.fork(); m = b'x' * (25 << 20)",
        "os.posix_fallocate(os.memfd_create('m'), 0, 99 << 20)",
    ],
)
async def test_all_of_a_commands_memory_counts_together(bubblewrap, session, hoard):
    if not Path("/usr/bin/python3").exists():
        pytest.skip("the sandbox has no python3")
    workdir = session(sandbox=Sandbox(memory_mb=64))
    result = await workdir.execute(f'python3 -c "import mmap, os, time; {hoard}; time.sleep(60)"', 30)
    assert result.exit_code == 137 and "64 MiB of memory (sandbox.memoryMb)" in result.output


async def test_memory_that_processes_share_counts_once(bubblewrap, session):
    hoard = "m=$(head -c 8M /dev/zero | tr '\\0' x); for i in $(seq 12); do (sleep 0.7; true) & done; wait"
    await run_ok(session(sandbox=Sandbox(memory_mb=64)), hoard)


@pytest.mark.parametrize(
    "hoard", ["head -c 3M /dev/urandom > big", "head -c 3M /dev/urandom > /tmp/big; sleep 60", "touch ~/big{1..900}"]
)
async def test_a_command_that_passes_the_size_limit_is_stopped_and_its_excess_deleted(bubblewrap, session, hoard):
    workdir = session(sandbox=Sandbox(disk_mb=2))
    await workdir.write("earlier", earlier := random.Random(1).randbytes(2**20))
    result = await workdir.execute(hoard, 30)
    assert result.exit_code == 137 and "2 MiB (sandbox.diskMb)" in result.output and "deleted: big" in result.output
    assert await workdir.read("earlier") == earlier
    with pytest.raises(Refusal, match="no room"):
        await workdir.write("more", earlier)
    await run_ok(workdir, "rm earlier")
    await workdir.write("more", earlier)


async def test_a_deleted_file_that_is_still_open_counts(bubblewrap, session):
    hoard = "exec 3> big; rm big; head -c 3M /dev/urandom >&3; sleep 60"
    assert "deleted files" in (await session(sandbox=Sandbox(disk_mb=2)).execute(hoard, 30)).output


async def test_a_checkout_that_does_not_fit_leaves_nothing(bubblewrap, workdirs, session, origin):
    workdirs.repos["app"] = Repo(url=origin.url(), setup="head -c 3M /dev/urandom > big; sleep 600")
    workdir = session(sandbox=Sandbox(disk_mb=2))
    with pytest.raises(Refusal, match="does not fit"):
        await workdir.checkout("app", None)
    assert await run_ok(workdir, "ls") == "workspace\n"


async def test_a_members_fourth_command_shows_that_it_waits_while_anothers_runs(bubblewrap, session):
    sleep, shown = UniqueSleep(), []
    calls = [asyncio.create_task(session(asker=SlotUser("a")).execute(str(sleep), 600)) for _ in range(3)]
    await eventually(lambda: len(sleep.running()) == 3)
    fourth = asyncio.create_task(run_ok(session(asker=SlotUser("a", shown.append)), "echo turn"))
    await eventually(lambda: shown)
    await run_ok(session(asker=SlotUser("b")), "true")
    assert shown == [True]
    for call in calls:
        call.cancel()
    assert await fourth == "turn\n" and shown == [True, False]
    await eventually(lambda: not sleep.running())


async def test_a_command_has_the_network_only_if_its_agent_allows_it(bubblewrap, session, origin):
    command = f"git ls-remote {origin.url()}"
    assert (await session().execute(command, 60)).exit_code and not origin.requests
    assert "refs/heads/main" in await run_ok(session(sandbox=Sandbox(network=True)), command)
    assert "refs/heads/main" in await run_ok(session(sandbox=Sandbox(allow_hosts=["127.0.0.1"])), command)
    refused = await session(sandbox=Sandbox(network=True, allow_hosts=["127.0.0.1:1"])).execute(command, 60)
    assert refused.exit_code and "sandbox.allowHosts" in refused.output


async def test_long_output_keeps_both_ends_and_endless_output_is_stopped(bubblewrap, workdir):
    long = await run_ok(workdir, "seq 100000")
    assert long.startswith("1\n2\n") and long.endswith("\n100000\n") and "left out" in long and len(long) < 16_000
    assert (await workdir.read(re.search(r"/outputs/\S+", long)[0])).split() == [b"%d" % n for n in range(1, 100_001)]
    assert await run_ok(workdir, "seq 100000") == long, "a loop must repeat its result to be noticed"
    endless = await workdir.execute("yes", 600)
    assert endless.exit_code and "Stopped after" in endless.output and len(endless.output) < 16_000


async def test_nothing_of_a_command_outlives_its_end_its_timeout_or_its_cancellation(bubblewrap, workdir):
    sleep = UniqueSleep()
    await run_ok(workdir, f"setsid {sleep} &")
    assert (await workdir.execute(f"setsid {sleep} & {sleep}", 0.3)).exit_code is None
    assert not sleep.running()
    call = asyncio.create_task(workdir.execute(f"setsid {sleep} & {sleep}", 600))
    await eventually(lambda: len(sleep.running()) == 2)
    call.cancel()
    await eventually(lambda: not sleep.running())


async def test_the_patch_holds_every_kind_of_change_and_applies(bubblewrap, workdir, app):
    assert await workdir.patches() == {}
    assert "app/" in await workdir.checkout("app", None)
    assert await workdir.read("app/calc.py") == BROKEN.encode() and await workdir.patches() == {"app.patch": Diff(b"")}
    blob = random.Random(1).randbytes(500_000)
    await workdir.write("app/calc.py", b"fixed\n")
    await workdir.write("app/new/blob.bin", blob)
    await run_ok(workdir, "cd app; git commit -qam own; rm README; chmod +x test.sh; touch x.log; git status --short")
    folder = app.applied((await workdir.patches())["app.patch"].data)
    assert git(folder, "diff", "--cached", "--name-status").split() == [
        "D", "README", "M", "calc.py", "A", "new/blob.bin", "M", "test.sh",
    ]  # fmt: skip
    assert (folder / "new/blob.bin").read_bytes() == blob


async def test_a_checkout_reports_its_files_its_guide_and_its_set_up(bubblewrap, workdirs, workdir, origin, tmp_path):
    workdirs.repos["app"] = Repo(url=origin.url(), setup="NPM_TOKEN=hunter2 echo Run test.sh > AGENTS.md")
    report = await workdir.checkout("app", None)
    assert "`NPM_TOKEN=*** echo Run test.sh > AGENTS.md` succeeded" in report and "hunter2" not in report
    assert "AGENTS.md, README, calc.py" in report and report.endswith("Its AGENTS.md:\nRun test.sh\n")
    (tmp_path / "secret").write_text("SECRET")
    workdirs.repos["trap"] = Repo(url=origin.url(), setup=f"ln -s {tmp_path}/secret AGENTS.md; exit 3")
    report = await workdir.checkout("trap", None)
    assert "exit code 3" in report and "SECRET" not in report


async def test_a_pull_request_comes_with_the_branch_to_compare_it_to(bubblewrap, workdir, app):
    assert "git diff origin/main...HEAD" in await workdir.checkout("app", "pr/42")
    assert await run_ok(workdir, "cd app; git diff --name-only origin/main...HEAD") == "users.sh\n"


async def test_a_second_checkout_never_replaces_work(workdir, app):
    await workdir.checkout("app", None)
    await workdir.write("app/calc.py", b"mine\n")
    assert "already in app/" in await workdir.checkout(app.url(), "main")
    assert "app-2/" in await workdir.checkout("APP", "next")
    await workdir.write("app-2/NEXT", b"changed\n")
    patches = await workdir.patches()
    assert b"+mine" in patches["app.patch"].data and b"+changed" in patches["app-2.patch"].data


async def test_a_set_up_reaches_no_private_address_that_is_not_listed(bubblewrap, workdirs, workdir, origin):
    workdirs.repos["app"] = Repo(url=origin.url(), setup=f"git ls-remote {origin.url()}")
    report = await workdir.checkout("app", None)
    assert "failed with exit code" in report and "sandbox.allowHosts does not list" in report


async def test_a_set_up_has_the_network_but_not_the_host_and_stays_out_of_the_patch(
    bubblewrap, workdirs, session, origin
):
    workdir = session(sandbox=Sandbox(allowHosts=[origin.url().split("/")[2]]))
    setup = f"git ls-remote {origin.url()} > refs.txt && ls {origin.folder}"
    workdirs.repos["app"] = Repo(url=origin.url(), setup=setup)
    assert "No such file" in await workdir.checkout("app", None)
    assert b"refs/heads/main" in await workdir.read("app/refs.txt") and await workdir.patches() == {
        "app.patch": Diff(b"")
    }


async def test_undoing_what_the_set_up_wrote_is_no_change(bubblewrap, workdirs, workdir, origin):
    workdirs.repos["app"] = Repo(url=origin.url(), setup="echo lock >> README; echo made > '生成 1'; rm test.sh")
    await workdir.checkout("app", None)
    await run_ok(workdir, "cd app; git checkout .; git clean -f; echo fixed > calc.py")
    folder = origin.applied((await workdir.patches())["app.patch"].data)
    assert git(folder, "diff", "--cached", "--name-only") == "calc.py"


async def test_a_checkout_that_fails_says_why_and_leaves_nothing(workdirs, workdir, app):
    workdirs.repos["locked"] = Repo(url=app.url("private"))
    for repo, ref, cause in [
        ("app", "nope", "Branches: main, next"), ("app", "pr/7", "no branch"), ("app", "abcdef12", "no commit"),
        ("app", "--upload-pack=x", "no branch"), ("app", "main:refs/heads/x", "no branch"), ("locked", None, "token"),
        ("ap", None, "one of: app"), (str(app.folder), None, "https"), (f"file://{app.folder}", None, "https"),
        (app.url("plain"), None, "https"), (f"https://me:pw@127.0.0.1:{app.port}/x", None, "no password"),
        (f"https://127.0.0.1:{app.port}/x", None, "private"), (f"https://localhost:{app.port}/x", None, "private"),
    ]:  # fmt: skip
        with pytest.raises(Refusal, match=cause):
            await workdir.checkout(repo, ref)
    with pytest.raises(Refusal, match=r"holds: workspace/$"):
        await workdir.read(".")


async def test_commands_have_the_listed_packages(session, tmp_path, bubblewrap):
    workdir = session(sandbox=Sandbox(packages=[str(build_wheel(tmp_path, "tiny"))]))
    assert "python3 has tiny" in workdir.describe()
    assert (await workdir.execute("python3 -c 'import tiny; print(tiny.ANSWER)'", 30)).output == "42\n"


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "workspace/memory").mkdir(parents=True)
    for name, text in (("MEMORY.md", "PRIVATE"), ("memory/day.md", "PRIVATE"), ("GUIDE.md", "PUBLIC")):
        (tmp_path / "workspace" / name).write_text(text)


@pytest.mark.parametrize(
    ("workers", "in_cwd"),  # a worker's cwd is never the bot's workspace
    [("local", False), ("local", True), pytest.param("remote", False, marks=pytest.mark.temporal)],
    indirect=["workers"],
)
async def test_no_tool_reads_a_workspaces_notes(bubblewrap, notes, session, tmp_path, workers, in_cwd):
    workdir = session(cwd=tmp_path / "workspace" if in_cwd else None)
    for path in ("MEMORY.md", "workspace/MEMORY.md", "workspace/memory/day.md", "workspace/memory/../MEMORY.md"):
        with pytest.raises(Refusal):
            await workdir.read(path)
    found = await workdir.search(FileQuery(".", "", "P", False, 1, 50, 5000))
    printed = (await workdir.execute("cat MEMORY.md memory/* workspace/*.md workspace/memory/*", 60)).output
    assert all("PUBLIC" in each and "PRIVATE" not in each for each in (found, printed))


@pytest.mark.parametrize("path", ["workspace/MEMORY.md", "workspace/memory/new.md", "MEMORY.md", "memory/new.md"])
async def test_a_write_to_the_notes_names_memory_save(workdir, path):
    with pytest.raises(Refusal, match="memory_save"):
        await workdir.write(path, b"a fact")


async def test_attachments_stay_with_their_session_where_the_cwd_is_shared(bubblewrap, workdirs, session, tmp_path):
    (cwd := tmp_path / "shared").mkdir()
    own, other = session("own", memo := FakeMemo(), cwd=cwd), session(cwd=cwd)
    await own.write(path := f"{own.get_attachments_folder()}/pay.txt", b"SALARY", replace=False)
    grep = FileQuery(".", "", "SAL", False, 1, 50, 5000)
    assert await own.read(path) == b"SALARY" and await run_ok(own, f"cat {path}") == "SALARY"
    assert f"{path}:1:SALARY" in await own.search(grep)
    assert "SALARY" not in await other.search(grep) + (await other.execute(f"cat {path} *.txt", 60)).output
    await workdirs.remove_file("own", memo, path)
    with pytest.raises(Refusal, match="does not exist"):
        await own.read(path)


async def test_a_files_version_changes_when_it_is_written_and_not_when_it_is_moved(workdir):
    await workdir.execute("mkdir d .git; touch -d yesterday moved written .git/index; ln -s /etc link", 10)
    before = await workdir.list_versions()
    await workdir.execute("mv moved d/; echo more >> written", 10)
    after = await workdir.list_versions()
    assert after.keys() == {"d/moved", "written"}
    assert after["d/moved"] == before["moved"] and after["written"] != before["written"]


async def test_a_new_folder_with_its_own_git_is_in_the_patch(bubblewrap, workdirs, workdir, origin):
    commit = "git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    setup = f"git init -q bare && touch bare/a && git init -q dep && cd dep && touch a && {commit}"
    workdirs.repos["app"] = Repo(url=origin.url(), setup=setup)
    assert "succeeded" in await workdir.checkout("app", None)
    await run_ok(workdir, f"cd app; git init -q '新 1'; cd '新 1'; echo a > a; {commit}; git init -q in; echo b > in/b")
    await run_ok(workdir, "cd app; git init -q crate; cd crate; echo out > .gitignore; touch out")
    folder = origin.applied((await workdir.patches())["app.patch"].data)
    names = git(folder, "-c", "core.quotePath=false", "diff", "--cached", "--name-only").splitlines()
    assert names == ["crate/.gitignore", "新 1/a", "新 1/in/b"]


async def test_a_file_over_the_limit_is_told_from_one_that_is_gone(bubblewrap, workdir):
    await run_ok(workdir, f"truncate -s {MAX_FILE_BYTES + 1} big")
    with pytest.raises(FileTooLarge):
        await workdir.read("big")
