"""Working directories on this machine.

Under the root, each session has `files/`, which is all that its tools see of the host; `home/` and `tmp/` for its
sandbox; and `git/`, which is ours.
"""

import asyncio
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from threadcrew.config.sections import Repo, Sandbox
from threadcrew.config.settings import Agent
from threadcrew.config.skills import find_skills
from threadcrew.core.errors import Refusal
from threadcrew.core.workdir import MAX_EXEC_SECONDS, Asker, Executed, Memo

from . import cgroups, linked, origin, process, sandbox, tree
from .checkouts import Checkouts
from .files import SANDBOX_ROOT, WORKSPACE, Files, require_small
from .quota import Quota
from .reaper import KILLED
from .sandbox import Mount
from .slots import Slots

COMMANDS_AT_ONCE = 4
SCRIPT_SECONDS = 120
_SANDBOX_HOME = Path("/home/agent")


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
        self.repos = repos
        private = [self.root.parent] if private is None else private
        self.private = [path.resolve() for path in (*private, self.root, Path(".env"))]
        self.slots = Slots(capacity)
        self.sizes: dict[Path, int] = {}
        self.cgroup = cgroups.delegated()

    @cached_property
    def sandbox_problem(self) -> str | None:
        return sandbox.find_problem()

    @property
    def can_sandbox(self) -> bool:
        return self.sandbox_problem is None

    def open(
        self, name: str, agent: Agent, memo: Memo, *, sandboxed: bool, asker: Asker | None = None
    ) -> "LocalWorkdir":
        asker = asker or Asker(name)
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
        asker: Asker,
        *,
        sandboxed: bool,
    ) -> None:
        self._host, self._workspace, self._cwd = host, workspace, cwd
        self._rules, self._asker, self._sandboxed = rules, asker, sandboxed
        self._folder = host.folder(name)
        self._quota = Quota(self._folder, rules.disk_mb, host.sizes)
        self._limits = process.Limits(rules.memory_mb, rules.disk_mb, host.cgroup)

    async def read(self, path: str) -> bytes:
        return self._files().read(path)

    async def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        require_small(path, len(data))
        await self._quota.admit(len(data))
        self._files().write(path, data, replace=replace)

    async def execute(self, command: str, timeout: float) -> Executed:
        if self._sandboxed and (problem := self._host.sandbox_problem):
            raise Refusal(f"Commands must run in a sandbox here, but {problem}")
        argv, timeout = [_shell(), "-c", command], min(timeout, MAX_EXEC_SECONDS)
        stop = asyncio.Event()
        async with self._host.slots.taken(self._asker), self._quota.watching(stop.set) as watch:
            if self._sandboxed:
                result = await self._confined(argv, timeout, network=self._rules.network, stop=stop)
            else:
                result = await self._unconfined(argv, timeout, stop=stop)
        return Executed(KILLED, f"{result.output}\n[{watch.report}]") if watch.report else result

    async def checkout(self, repo: str, ref: str | None, repos: Mapping[str, Repo] | None = None) -> str:
        source = await origin.locate(repo, self._host.repos if repos is None else repos)
        async with self._host.slots.taken(self._asker):
            return await self._checkouts().add(source, ref)

    async def patches(self) -> dict[str, bytes]:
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
        return Files(self.root(), self._shown_workspace(), self._host.private, self._linked_skills)

    def _linked_skills(self) -> Mapping[Path, Path]:
        return find_skills(self._shown_workspace(), self._cwd).linked

    def _shown_workspace(self) -> Path:
        """One that lies inside the agent's `cwd` may have been replaced there by a link to anywhere."""
        real = self._workspace.resolve()
        if self._cwd and self._workspace.is_relative_to(self._cwd) and not real.is_relative_to(self._cwd.resolve()):
            return self._folder / "empty"
        return real

    def _checkouts(self) -> Checkouts:
        return Checkouts(self.root(), self._folder / "git", self._quota, self._script, self._set_up)

    async def _script(self, script: str, folder: str, git_dir: Path) -> Executed:
        """Confined where it can be, so that a link swapped in while git reads leads nowhere."""
        if not self._host.can_sandbox:
            argv = ["sh", "-c", script, "sh", folder, str(git_dir)]
            return await process.run(argv, env=process.environment("PATH"), cwd=self.root(), timeout=SCRIPT_SECONDS)
        ours = Mount(git_dir, Path("/git"), writable=True)
        return await self._confined(["sh", "-c", script, "sh", folder, "/git"], SCRIPT_SECONDS, ours, network=False)

    async def _set_up(self, command: str, folder: str) -> str:
        if not self._host.can_sandbox:
            # It would run the repository's own code, which nobody has approved.
            return f"Its set-up did not run, as there is no sandbox here. To run it, exec in {folder}/: {command}"
        argv = [_shell(), "-c", f"cd {shlex.quote(folder)} || exit\n{command}"]
        result = await self._confined(argv, MAX_EXEC_SECONDS, network=True)
        if result.exit_code == 0:
            return "Its set-up has run."
        ending = "ran out of time" if result.exit_code is None else f"failed with exit code {result.exit_code}"
        return f"Its set-up {ending}:\n{result.output[-2000:]}"

    async def _confined(
        self, argv: Sequence[str], timeout: float, *extra: Mount, network: bool, stop: asyncio.Event | None = None
    ) -> Executed:
        root, home, tmp = self.root(), self._folder / "home", self._folder / "tmp"
        for folder in (home, tmp):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A set-up records absolute paths, which must hold for the session's later commands.
        inside = SANDBOX_ROOT if self._sandboxed else root
        mounts = [Mount(tmp, Path("/tmp"), True), Mount(tmp, Path("/dev/shm"), True), Mount(home, _SANDBOX_HOME, True)]
        mounts += [Mount(root, inside, True), *extra]
        if self._sandboxed:
            if (root / WORKSPACE).is_symlink():
                (root / WORKSPACE).unlink()  # bubblewrap would follow it
            # Mounted even when there is none, or a command could take the name.
            workspace, empty = self._shown_workspace(), self._folder / "empty"
            empty.mkdir(exist_ok=True)
            shown, frame = workspace if workspace.is_dir() else empty, self._folder / "frame"
            mounts += linked.mounts(shown, self._linked_skills(), self._host.private, frame, inside / WORKSPACE)
        argv = sandbox.with_data_limit(argv, self._limits.memory)
        argv = sandbox.confine(argv, mounts, self._host.private, cwd=inside, network=network)
        env = process.environment() | {"HOME": str(_SANDBOX_HOME), "PATH": f"{sandbox.PATH}:{_SANDBOX_HOME}/.local/bin"}
        return await process.run(argv, env=env, timeout=timeout, limits=self._limits, stop=stop)

    async def _unconfined(self, argv: Sequence[str], timeout: float, *, stop: asyncio.Event) -> Executed:
        link = self.root() / WORKSPACE
        if not link.is_symlink() and not link.exists():
            link.symlink_to(self._workspace)
        argv = sandbox.with_data_limit(argv, self._limits.memory)
        env = process.environment("PATH", "HOME", "USER", "TMPDIR", "TZ")
        return await process.run(argv, env=env, cwd=link.parent, timeout=timeout, limits=self._limits, stop=stop)


def _shell() -> str:
    """Models write bash."""
    return shutil.which("bash", path=sandbox.PATH) or "/bin/sh"
