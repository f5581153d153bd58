"""Slots, deep trees and control groups. The quotas themselves are part of the contract."""

import asyncio
import contextlib
import errno
import itertools
import os
import subprocess

import pytest

from tests.workdirs.support import FakeMemo, make_agent
from threadcrew.config.sections.agents import Sandbox
from threadcrew.core.errors import Refusal
from threadcrew.core.files.slots import Slots
from threadcrew.core.files.workdir import SlotUser
from threadcrew.workdirs import file_tree, process
from threadcrew.workdirs.local import LocalWorkdirs


class Queue:
    """Commands named like `a1`, whose letter is the member."""

    def __init__(self, capacity):
        self.slots, self.tasks, self.running, self.waiting = Slots(capacity), {}, [], {}

    async def _command(self, name):
        async with self.slots.acquire(SlotUser(name[0], lambda waiting: self.waiting.update({name: waiting}))):
            self.running.append(name)
            try:
                await asyncio.Event().wait()
            finally:
                self.running.remove(name)

    async def start(self, names):
        self.tasks |= {name: asyncio.create_task(self._command(name)) for name in names.split()}
        await asyncio.sleep(0)

    async def end(self, names):
        for name in names.split():
            self.tasks[name].cancel()
        await asyncio.wait([self.tasks.pop(name) for name in names.split()])
        await asyncio.sleep(0)


async def test_the_last_slot_is_kept_for_a_member_who_has_none():
    queue = Queue(4)
    await queue.start("a1 a2 a3 a4 b1 b2 c1")
    assert queue.running == ["a1", "a2", "a3", "b1"] and queue.waiting == {"a4": True, "b2": True, "c1": True}
    await queue.end("a1")
    assert queue.running[-1] == "c1" and queue.waiting["c1"] is False
    await queue.end("a2 c1")
    assert queue.running == ["a3", "b1", "a4"]
    await queue.end("a3 a4 b1 b2")
    assert queue.slots.free == 4


async def test_members_take_turns_and_a_cancelled_wait_keeps_no_slot():
    queue, order = Queue(1), []
    await queue.start("x1 a1 a2 a3 b1 b2 c1")
    await queue.end("x1 a1")  # cancelled in the moment that its turn comes
    while queue.running:
        order += queue.running
        await queue.end(order[-1])
    assert order == ["b1", "c1", "a2", "b2", "a3"] and queue.slots.free == 1


def nest(top, depth):
    top.mkdir(parents=True)
    here = os.open(top, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("folder", dir_fd=here)
        here, outer = os.open("folder", os.O_RDONLY, dir_fd=here), here
        os.close(outer)
    os.close(here)


async def test_a_tree_of_any_depth_is_measured_and_deleted(tmp_path):
    workdirs = LocalWorkdirs(tmp_path / "work", {})
    nest(tmp_path / "work/s/files", 1100)
    try:
        assert file_tree.measure_tree(tmp_path / "work/s/files") >= 1100 * file_tree.ENTRY_BYTES
        await workdirs.remove("s", FakeMemo())
        assert not list(workdirs.root.iterdir())
    finally:
        subprocess.run(["rm", "-rf", tmp_path / "work"], check=True)  # noqa: ASYNC221


async def test_what_cannot_be_deleted_is_refused_after_all_else_has_gone(tmp_path, monkeypatch):
    def unlink(name, *, dir_fd=None, real=os.unlink):
        if name == "stuck":
            raise OSError(errno.EBUSY, "Device or resource busy")
        real(name, dir_fd=dir_fd)

    workdirs = LocalWorkdirs(tmp_path / "work", {})
    workdir = workdirs.open("s", make_agent(tmp_path), FakeMemo(), sandboxed=False)
    for name in ("a/one", "m/stuck", "z/two"):
        await workdir.write(name, b"")
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", unlink)
        with pytest.raises(Refusal, match="could not be deleted: Device or resource busy"):
            await workdirs.remove("s", FakeMemo())
    assert [path.name for path in (tmp_path / "work/s").rglob("*")] == ["files", "m", "stuck"]


def test_a_file_counts_by_its_space_and_once_however_many_names_it_has(tmp_path):
    (tmp_path / "real").write_bytes(os.urandom(2**20))
    (tmp_path / "twin").hardlink_to(tmp_path / "real")
    (tmp_path / "link").symlink_to("/usr")
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(2**30)
    assert 2**20 <= file_tree.measure_tree(tmp_path) < 2**20 + 100_000


async def test_a_directory_over_a_lowered_limit_loses_nothing_and_can_be_tidied(tmp_path):
    def session(megabytes):
        agent = make_agent(tmp_path, sandbox=Sandbox(disk_mb=megabytes))
        return LocalWorkdirs(tmp_path / "work", {}).open("s", agent, FakeMemo(), sandboxed=False)

    await session(0).write("old", os.urandom(3 * 2**20))
    workdir = session(1)
    assert "diskMb" in (await workdir.execute("head -c 1M /dev/urandom > new", 60)).output
    assert (await workdir.execute("sleep 0.6; ls -I workspace; rm old", 60)).output == "old\n"
    await workdir.write("new", b"fits")


async def test_folders_past_the_limit_are_deleted_like_files(tmp_path):
    agent = make_agent(tmp_path, sandbox=Sandbox(disk_mb=1))
    workdir = LocalWorkdirs(tmp_path / "work", {}).open("s", agent, FakeMemo(), sandboxed=False)
    assert "diskMb" in (await workdir.execute("mkdir -p many/{1..500}/inner", 60)).output
    assert file_tree.measure_tree(tmp_path / "work/s") <= 2**20


async def test_a_command_that_fills_an_agents_cwd_is_stopped_and_nothing_there_is_deleted(tmp_path):
    (cwd := tmp_path / "shared").mkdir()
    (cwd / "old").write_bytes(os.urandom(2 * 2**20))
    agent = make_agent(tmp_path, cwd=cwd, sandbox=Sandbox(disk_mb=1))
    workdir = LocalWorkdirs(tmp_path / "work", {}).open("s", agent, FakeMemo(), sandboxed=False)
    assert (await workdir.execute("touch old; sleep 0.6", 60)).exit_code == 0
    result = await workdir.execute("while sleep 0.05; do head -c 300K /dev/urandom >> new; done", 20)
    assert "diskMb" in result.output and (cwd / "old").exists() and (cwd / "new").exists()


async def test_saved_outputs_make_room_for_newer_ones(tmp_path):
    agent = make_agent(tmp_path, sandbox=Sandbox(disk_mb=1))
    workdir = LocalWorkdirs(tmp_path / "work", {}).open("s", agent, FakeMemo(), sandboxed=False)
    paths = [await workdir.keep(bytes([number]) * 200_000) for number in range(8)]
    assert [str(path) for path in (tmp_path / "work/s/outputs").iterdir()] == paths[-1:]


def test_only_a_group_that_was_handed_to_this_process_alone_is_touched(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpu memory pids\n")
    (tmp_path / "cgroup.procs").write_text(f"{os.getpid()}\n")
    assert process.prepare_cgroup(tmp_path) is None
    with contextlib.suppress(OSError, AttributeError):
        os.setxattr(tmp_path, "user.delegate", b"1")
    if not process._is_delegated(tmp_path):
        pytest.skip("this file system has no extended attributes")
    (tmp_path / "cgroup.procs").write_text(f"1\n{os.getpid()}\n")
    assert process.prepare_cgroup(tmp_path) is None and not (tmp_path / "bot").exists()
    (tmp_path / "cgroup.procs").write_text(f"{os.getpid()}\n")
    assert process.prepare_cgroup(tmp_path) == tmp_path
    assert (tmp_path / "cgroup.subtree_control").read_text() == "+memory"


def delete_overtaken(top, position):
    """Delete a tree, with a second deletion run whole after the system call at `position`. Return whether it ran."""
    calls = itertools.count()

    def wrap(real):
        def call(*args, **options):
            result = real(*args, **options)
            if next(calls) == position:
                file_tree.delete_trees(top)
            return result

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("stat", "lstat", "listdir", "unlink", "rmdir"):
            patch.setattr(os, name, wrap(getattr(os, name)))
        file_tree.delete_trees(top)
    return next(calls) > position


def test_a_deletion_succeeds_wherever_another_overtakes_it(tmp_path):
    top = tmp_path / "top"
    for position in itertools.count():
        (top / "folder").mkdir(parents=True)
        (top / "folder/file").touch()
        was_overtaken = delete_overtaken(top, position)
        assert not top.exists()
        if not was_overtaken:
            break
    assert position > 0
