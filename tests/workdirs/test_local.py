"""What only a directory on the bot's own machine has to get right."""

import asyncio
import contextlib
import ipaddress
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.runtimes.git_server import TOKEN, GitServer, git
from tests.workdirs.support import FakeMemo, UniqueSleep, eventually, make_agent, make_certificate
from threadcrew.config.sections.tools import Repo
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import Diff
from threadcrew.workdirs import process, sandbox
from threadcrew.workdirs.git_remote import is_public_address
from threadcrew.workdirs.local import LocalWorkdirs
from threadcrew.workdirs.shell import Shell

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the reaper")


@pytest.fixture
def workdirs(tmp_path):
    return LocalWorkdirs(tmp_path / "home/work", {})


@pytest.fixture
def unsandboxed(workdirs, tmp_path):
    """A directory on a machine that has no sandbox."""
    workdirs.sandbox_problem = "bubblewrap is not installed."
    return workdirs.open("s", make_agent(tmp_path), FakeMemo(), sandboxed=False)


@pytest.fixture
def files(workdirs):
    return workdirs.root / "s/files"


async def test_nothing_is_created_until_it_is_used(workdirs, unsandboxed):
    assert await unsandboxed.patches() == {} and not workdirs.root.exists()


async def test_an_unsandboxed_command_gets_the_workspace_and_no_secrets(unsandboxed, tmp_path, monkeypatch):
    monkeypatch.setenv("ANY_NAME", "sk-secret")
    (tmp_path / "workspace/guide").write_text("GUIDE")
    result = await unsandboxed.execute("env; cat workspace/guide", 60)
    assert "GUIDE" in result.output and "sk-secret" not in result.output
    with pytest.raises(Refusal, match="read-only"):
        await unsandboxed.write("workspace/guide", b"x")


@pytest.mark.parametrize("sandboxed", [True, False])
async def test_python_runs_an_edit_that_keeps_a_files_size_and_time(bubblewrap, workdirs, origin, tmp_path, sandboxed):
    if not Path("/usr/bin/python3").exists():
        pytest.skip("the sandbox has no python3")
    run = "touch -d @0 calc.py; /usr/bin/python3 -c 'import calc; print(calc.add(2, 3))'"
    workdirs.repos["app"] = Repo(url=origin.url(), setup=run)
    workdir = workdirs.open("s", make_agent(tmp_path), FakeMemo(), sandboxed=sandboxed)
    assert "succeeded" in await workdir.checkout("app", None)
    result = await workdir.execute(
        f"cd app; for sign in + '*'; do sed -i \"s/a . b/a $sign b/\" calc.py; {run}; done", 60
    )
    assert result.output.split() == ["5", "6"]


async def test_a_sandboxed_session_never_falls_back_to_the_host(workdirs, unsandboxed, tmp_path, files):
    with pytest.raises(Refusal, match="not installed"):
        await workdirs.open("s", make_agent(tmp_path), FakeMemo(), sandboxed=True).execute("touch ran", 60)
    assert not (files / "ran").exists()


@on_linux
async def test_cancelling_an_unsandboxed_command_ends_even_its_daemons(unsandboxed):
    sleep = UniqueSleep()
    call = asyncio.create_task(unsandboxed.execute(f"(setsid {sleep} &); {sleep}", 600))
    await eventually(lambda: len(sleep.running()) == 2)
    call.cancel()
    await eventually(lambda: call.done() and not sleep.running())


@on_linux
@pytest.mark.parametrize("sandboxed", [True, False])
async def test_commands_die_with_a_bot_that_is_killed(request, tmp_path, sandboxed):
    if sandboxed:
        request.getfixturevalue("bubblewrap")
    sleep = UniqueSleep()
    script = f"""
import asyncio, pathlib
from threadcrew.workdirs.local import LocalWorkdir, LocalWorkdirs, Sandbox, SlotUser
here = pathlib.Path.cwd()
host = LocalWorkdirs(here / "home/work", {{}})
work = LocalWorkdir(host, "s", here / "none", None, Sandbox(), SlotUser(""), {sandboxed=}, with_notes=False)
asyncio.run(work.execute("(setsid {sleep} &); {sleep}", 600))
"""
    bot = await asyncio.create_subprocess_exec(sys.executable, "-c", script, cwd=tmp_path)
    await eventually(lambda: len(sleep.running()) == 2)
    bot.kill()
    await bot.wait()
    await eventually(lambda: not sleep.running())


@on_linux
@pytest.mark.parametrize("sandboxed", [True, False])
async def test_a_command_cannot_keep_more_than_256_processes_even_as_root(request, workdirs, tmp_path, sandboxed):
    if sandboxed:
        request.getfixturevalue("bubblewrap")
    sleep, workdir = UniqueSleep(), workdirs.open("s", make_agent(tmp_path), FakeMemo(), sandboxed=sandboxed)
    result = await workdir.execute(f"sh -c 'for i in $(seq 300); do {sleep} & done; wait'", 60)
    assert result.exit_code and ("256 processes" in result.output or "fork" in result.output)
    await eventually(lambda: not sleep.running())


async def test_a_link_swapped_in_by_a_running_command_leads_nowhere(bubblewrap, workdirs, tmp_path, files):
    (outside := tmp_path / "outside").mkdir()
    (outside / "note").write_text("secret")
    workdir = workdirs.open("s", make_agent(tmp_path), FakeMemo(), sandboxed=True)
    swaps = f"mkdir a; echo -n mine > a/note; ln -s {outside} b; for i in $(seq 40); do for x in a b; do "
    swapping = asyncio.create_task(workdir.execute(swaps + "mv -T $x d; mv -T d $x || rm -r d; done; done", 60))
    while not swapping.done():
        with contextlib.suppress(Refusal):
            assert await workdir.read("d/note") == b"mine"
            await workdir.write("d/note", b"mine")
        await asyncio.sleep(0)
    assert [path.read_text() for path in outside.iterdir()] == ["secret"]


async def test_the_home_and_env_file_stay_hidden_inside_an_agents_cwd(bubblewrap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for name in (".env", "data/threadcrew.db", "README"):
        Path(name).write_text(f"in {name};")
    workspace = tmp_path / "data/workspace"
    workspace.mkdir()
    (workspace / "guide").write_text("in guide;")
    agent = make_agent(tmp_path, cwd=tmp_path, workspace=workspace)
    workdir = LocalWorkdirs(tmp_path / "data/work", {}).open("s", agent, FakeMemo(), sandboxed=True)
    result = await workdir.execute("cat .env data/* README workspace/guide 2>/dev/null", 60)
    assert result.output == "in README;in guide;"
    for path in (".env", "data/threadcrew.db"):
        with pytest.raises(Refusal, match="outside"):
            await workdir.read(path)
        with pytest.raises(Refusal, match="outside"):
            await workdir.write(path, b"")


async def test_a_workspace_inside_cwd_cannot_be_swapped_for_a_link(bubblewrap, workdirs, tmp_path):
    (tmp_path / "project/notes").mkdir(parents=True)
    (tmp_path / "secret").write_text("SECRET")
    agent = make_agent(tmp_path, cwd=tmp_path / "project", workspace=tmp_path / "project/notes")
    workdir = workdirs.open("s", agent, FakeMemo(), sandboxed=True)
    assert (await workdir.execute(f"mv notes old && ln -s {tmp_path} notes", 60)).exit_code == 0
    assert "SECRET" not in (await workdir.execute("cat workspace/secret", 60)).output
    with pytest.raises(Refusal, match="does not exist"):
        await workdir.read("workspace/secret")


async def test_a_home_under_a_system_folder_is_hidden(bubblewrap):
    async def listing(*private):
        argv = sandbox.sandbox_command(["ls", "/usr/share"], private=private, cwd=Path("/"), network=False)
        return (await process.run_program(argv, env={"PATH": sandbox.SANDBOX_PATH}, timeout=60)).output

    assert await listing() and not await listing(Path("/usr/share"), Path("/usr/share/doc"))


@on_linux
def test_a_missing_or_blocked_bubblewrap_comes_with_its_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install bubblewrap" in sandbox.find_sandbox_problem()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'uid map: Permission denied' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    problem = sandbox.find_sandbox_problem()
    assert "Permission denied" in problem and ("unconfined" in problem or "sysctl" in problem)


async def test_removal_takes_read_only_folders_and_follows_no_link(workdirs, unsandboxed, tmp_path):
    (kept := tmp_path / "kept").mkdir()
    (kept / "file").touch()
    await unsandboxed.execute(f"mkdir -p a/b; touch a/b/c; ln -s {kept} a/link; chmod 0 a/b; chmod 500 a", 60)
    await workdirs.remove("s", FakeMemo())
    assert not list(workdirs.root.iterdir()) and (kept / "file").exists()


async def test_tags_commits_and_plain_file_servers_can_be_checked_out(workdirs, unsandboxed, origin, tmp_path):
    git(origin.folder, "update-server-info")
    workdirs.repos |= {"app": Repo(url=origin.url()), "plain": Repo(url=origin.url("plain"))}
    for number, (repo, ref) in enumerate(
        [("app", "v1"), ("app", origin.first), ("app", origin.first[:8]), ("plain", "v1")]
    ):
        workdir = workdirs.open(f"s{number}", make_agent(tmp_path), FakeMemo(), sandboxed=False)
        assert origin.first[:7] in await workdir.checkout(repo, ref)
        assert await workdir.read(f"{repo}/README") == b"first\n"


async def test_a_public_url_is_fetched_over_https_and_follows_no_redirect(unsandboxed, tmp_path, monkeypatch):
    cert, _, tls = make_certificate(tmp_path)
    monkeypatch.setenv("GIT_SSL_CAINFO", str(cert))
    monkeypatch.setattr("threadcrew.workdirs.git_remote.is_public_address", lambda address: address.is_loopback)
    async with GitServer(tmp_path / "served").serving(tls) as server:
        with pytest.raises(Refusal, match="Redirects are not followed"):
            await unsandboxed.checkout(f"https://localhost:{server.port}/moved/app.git", None)
        assert server.requests == ["moved"]
        assert "in app/" in await unsandboxed.checkout(f"https://localhost:{server.port}/open/app.git", "PR 42")
    assert b"SELECT" in await unsandboxed.read("app/users.sh")


async def test_the_token_opens_the_repository_and_is_stored_nowhere(workdirs, unsandboxed, origin):
    workdirs.repos["app"] = Repo(url=origin.url("private"), token=TOKEN)
    await unsandboxed.checkout("app", None)
    stored = b"".join(path.read_bytes() for path in workdirs.root.rglob("*") if path.is_file())
    assert b"def add" in stored and TOKEN.encode() not in stored and b"Authorization" not in stored


async def test_a_token_follows_no_redirect_and_shows_in_no_error(workdirs, unsandboxed, origin):
    workdirs.repos["app"] = Repo(url=origin.url("moved").replace("//", "//me:hunter2@"), token=TOKEN)
    with pytest.raises(Refusal, match="Redirects are not followed") as refusal:
        await unsandboxed.checkout("app", None)
    assert set(origin.requests) == {"moved"} and "hunter2" not in str(refusal.value)


async def test_without_a_sandbox_a_set_up_is_left_to_an_approved_command(workdirs, unsandboxed, origin, files):
    workdirs.repos["app"] = Repo(url=origin.url(), setup="touch ran")
    assert "exec in app/: touch ran" in await unsandboxed.checkout("app", None)
    assert not (files / "app/ran").exists()


async def test_making_a_patch_runs_nothing_that_the_agent_configured(workdirs, unsandboxed, origin, files, tmp_path):
    workdirs.repos["app"] = Repo(url=origin.url())
    await unsandboxed.checkout("app", None)
    touch = f"touch {tmp_path}/ran"
    (nested := files / "app/nested").mkdir()
    (nested / "file").write_text("a")
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "nested"]):
        git(nested, *step)
    for folder in ("app", "app/nested"):
        for key in ("core.fsmonitor", "filter.x.clean", "diff.external"):
            git(files / folder, "config", key, touch)
        await unsandboxed.write(f"{folder}/.gitattributes", b"* filter=x\n")
    for text in (b"b", b"c"):  # git looks inside a nested repository only once it knows of it
        await unsandboxed.write("app/nested/file", text)
        assert b".gitattributes" in (await unsandboxed.patches())["app.patch"].data
    assert not (tmp_path / "ran").exists()
    subprocess.run(["git", "status"], cwd=nested, capture_output=True)  # noqa: ASYNC221
    assert (tmp_path / "ran").exists(), "the trap was never armed"


async def test_a_patch_that_cannot_be_made_is_replaced_by_the_reason(workdirs, unsandboxed, origin, files):
    workdirs.repos["app"] = Repo(url=origin.url())
    await unsandboxed.checkout("app", None)
    (files / "app/big").write_bytes((b"x" * 1023 + b"\n") * 11_000)
    assert b"10 MiB" in (await unsandboxed.patches())["app.no-patch.txt"].data
    (files / "app").rename(files / "moved")
    os.symlink(origin.folder.parent, files / "app")  # noqa: PTH211
    assert b"no longer a directory" in (await unsandboxed.patches())["app.no-patch.txt"].data


def test_only_global_addresses_are_public_however_they_are_written():
    private = "127.0.0.1 10.0.0.1 100.64.0.1 224.0.0.1 ::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::a00:1"
    assert not [address for address in private.split() if is_public_address(ipaddress.ip_address(address))]
    assert all(
        is_public_address(ipaddress.ip_address(address)) for address in ("8.8.8.8", "2606:4700::1", "64:ff9b::808:808")
    )


async def test_a_submodule_that_the_agent_fetches_stays_out_of_the_patch(workdirs, unsandboxed, origin, files):
    workdirs.repos["app"] = Repo(url=origin.url())
    await unsandboxed.checkout("app", None)
    ours = files.parent / "git/app"
    git(files / "app", "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    git(files / "app", "commit", "-qm", "lib")
    git(ours, "fetch", "-q", str(files / "app"), "HEAD")
    git(ours, "update-ref", "HEAD", "FETCH_HEAD")
    await unsandboxed.write("app/lib/file", b"a")
    git(files / "app/lib", "init", "-q")
    assert await unsandboxed.patches() == {"app.patch": Diff(b"")}


@pytest.mark.parametrize("run_has_ended", [False, True])
async def test_a_checkout_that_a_crash_cut_short_is_made_afresh(workdirs, unsandboxed, origin, files, run_has_ended):

    async def copy_and_fail(*_):
        shutil.copytree(files.parent, crashed, symlinks=True)
        raise Refusal("cut")

    workdirs.repos["app"], crashed = Repo(url=origin.url(), setup="true"), files.parent.with_name("crashed")
    with patch.object(Shell, "run_setup", copy_and_fail), pytest.raises(Refusal):
        await unsandboxed.checkout("app", None)
    shutil.rmtree(files.parent)
    crashed.rename(files.parent)
    if run_has_ended:  # so its agent may have worked in the folder
        await unsandboxed.patches()
    await unsandboxed.checkout("app", None)
    assert sorted(path.name for path in files.iterdir()) == ["app", "app-2"][: 1 + run_has_ended]
