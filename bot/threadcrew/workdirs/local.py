"""Working directories on this machine.

Under the root, each session has `files/`, which is all that its tools see of the host; `home/` and `tmp/` for its
sandbox; `outputs/`, which tools can only read; and `git/`, which is ours.
"""

import asyncio
import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from threadcrew.config.sections.agents import Sandbox
from threadcrew.config.sections.repos import Repo
from threadcrew.config.settings import Agent
from threadcrew.config.skills import find_skills
from threadcrew.core.errors import Refusal
from threadcrew.core.files.slots import Slots
from threadcrew.core.files.workdir import KEPT_BYTES, MAX_EXEC_SECONDS, Diff, ExecResult, FileQuery, Memo, SlotUser

from . import cgroups, equipment, origin, process, sandbox, searching, tree
from .checkouts import Checkouts
from .files import Files, require_small
from .quota import Quota
from .reaper import KILLED
from .shell import Shell

COMMANDS_AT_ONCE = 4
SEARCHES_AT_ONCE = 4


class LocalWorkdirs:
    def __init__(
        self,
        root: Path,
        repos: Mapping[str, Repo],
        *,
        private: Iterable[Path] | None = None,
        capacity: int = COMMANDS_AT_ONCE,
    ) -> None:
        """No tool sees `private` paths, wherever they lie. By default those are the root's parent and `.env`."""
        self.root = root.resolve()
        self.follow(repos, [self.root.parent] if private is None else private)
        self.slots = Slots(capacity)
        self.searches = Slots(SEARCHES_AT_ONCE)  # their own, so that none waits behind a long command
        self.sizes: dict[Path, int] = {}
        self.cgroup = cgroups.delegated()

    def follow(self, repos: Mapping[str, Repo], private: Iterable[Path]) -> None:
        self.repos = repos
        self.private = [path.resolve() for path in (*private, self.root, Path(".env"))]

    @cached_property
    def sandbox_problem(self) -> str | None:
        return sandbox.find_problem()

    @property
    def can_sandbox(self) -> bool:
        return self.sandbox_problem is None

    @cached_property
    def sandbox_programs(self) -> str:
        return equipment.programs(sandbox.PATH, lambda path: sandbox.shows(path, self.private))

    @cached_property
    def host_programs(self) -> str:
        return equipment.programs(os.environ.get("PATH", os.defpath))

    def open(
        self, name: str, agent: Agent, memo: Memo, *, sandboxed: bool, asker: SlotUser | None = None
    ) -> "LocalWorkdir":
        asker = asker or SlotUser(name)
        return LocalWorkdir(self, name, agent.workspace, agent.cwd, agent.sandbox, asker, sandboxed=sandboxed)

    async def remove(self, name: str, memo: Memo | None = None) -> None:
        self.sizes.pop(folder := self.folder(name), None)
        if os.path.lexists(folder):
            await asyncio.to_thread(tree.delete, folder)

    async def close(self) -> None:
        """Nothing stays open: each command belongs to the call that started it."""

    def folder(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"{name!r} cannot name a working directory")
        return self.root / name


class LocalWorkdir:
    def __init__(
        self,
        host: LocalWorkdirs,
        name: str,
        workspace: Path,
        cwd: Path | None,
        rules: Sandbox,
        asker: SlotUser,
        *,
        sandboxed: bool,
    ) -> None:
        self._host, self._workspace, self._cwd = host, workspace, cwd
        self._rules, self._asker, self._sandboxed = rules, asker, sandboxed
        self._folder = host.folder(name)
        self._quota = Quota(self._folder, cwd, rules.disk_mb, host.sizes)

    def describe(self) -> str:
        if not self._sandboxed:
            return f"{equipment.network((), open_=True)} {self._host.host_programs}"
        return f"{equipment.network(self._rules.allow_hosts, open_=self._rules.network)} {self._host.sandbox_programs}"

    async def read(self, path: str) -> bytes:
        return self._files().read(path)

    async def look(self, path: str) -> bytes | list[str]:
        return await asyncio.to_thread(self._files().look, path)

    async def search(self, search: FileQuery) -> str:
        async with self._host.searches.acquire(self._asker):
            return await searching.search(self._files(), search)

    async def keep(self, output: bytes) -> str:
        await self._quota.admit(len(output))
        spool = self._shell().spool()
        await asyncio.to_thread(spool.add, output)
        return spool.finish()

    async def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        require_small(path, len(data))
        await self._quota.admit(len(data))
        self._files().write(path, data, replace=replace)

    async def execute(self, command: str, timeout: float, keep: int = KEPT_BYTES) -> ExecResult:
        if self._sandboxed and (problem := self._host.sandbox_problem):
            raise Refusal(f"Commands must run in a sandbox here, but {problem}")
        timeout, stop = min(timeout, MAX_EXEC_SECONDS), asyncio.Event()
        async with self._host.slots.acquire(self._asker), self._quota.watching(stop.set) as watch:
            result = await self._shell().command(command, timeout, keep, stop, network=self._rules.network)
        return ExecResult(KILLED, f"{result.output}\n[{watch.report}]") if watch.report else result

    async def checkout(
        self, repo: str, ref: str | None, start: Diff | None = None, repos: Mapping[str, Repo] | None = None
    ) -> str:
        source = await origin.locate(repo, self._host.repos if repos is None else repos)
        async with self._host.slots.acquire(self._asker):
            return await self._checkouts().add(source, ref, start)

    async def patches(self) -> dict[str, Diff]:
        if not (self._folder / "git").exists():
            return {}
        try:
            return await self._checkouts().patches()
        finally:
            self._quota.forget()

    def root(self) -> Path:
        root = self._cwd or self._folder / "files"
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Refusal(f"The working directory cannot be created: {error.strerror}.") from None
        return root.resolve()

    def _files(self) -> Files:
        return Files(
            self.root(), self._shown_workspace(), self._host.private, self._linked_skills, self._folder / "outputs"
        )

    def _linked_skills(self) -> Mapping[Path, Path]:
        return find_skills(self._shown_workspace(), self._cwd).linked

    def _shown_workspace(self) -> Path:
        """One that lies inside the agent's `cwd` may have been replaced there by a link to anywhere."""
        real = self._workspace.resolve()
        if self._cwd and self._workspace.is_relative_to(self._cwd) and not real.is_relative_to(self._cwd.resolve()):
            return self._folder / "empty"
        return real

    def _shell(self) -> Shell:
        limits = process.Limits(self._rules.memory_mb, self._rules.disk_mb, self._host.cgroup)
        hosts = self._rules.allow_hosts
        return Shell(self._folder, self._files(), limits, hosts, self._sandboxed, self._host.can_sandbox)

    def _checkouts(self) -> Checkouts:
        shell = self._shell()
        return Checkouts(shell.files, self._folder / "git", self._quota, shell.script, shell.set_up)
