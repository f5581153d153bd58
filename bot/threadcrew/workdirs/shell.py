"""Running a session's programs, in the sandbox or outside it."""

import asyncio
import math
import os
import re
import shlex
import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import MAX_EXEC_SECONDS, ExecResult
from threadcrew.core.formatting import truncate

from . import linked, process, sandbox
from .files import SANDBOX_OUTPUTS, SANDBOX_ROOT, WORKSPACE, Files
from .outputs import Spool
from .proxy import Proxy
from .sandbox import Mount

SCRIPT_SECONDS = 120
_SET_UP_BYTES = 2000
_HOME = Path("/home/agent")
# Python trusts its cache of a file whose size and second are unchanged, and agents edit faster than that.
_NO_STALE_CODE = {"PYTHONDONTWRITEBYTECODE": "1"}
_LOGIN = re.compile(r"(?<=//)[^/\s]+(?=@)|((?:token|secret|password|key|auth)\w*[= ]|bearer )[^\s;&|]+", re.I)

Run = Callable[..., Awaitable[ExecResult]]  # `process.run`, with its limits filled in


@dataclass(frozen=True, slots=True)
class Shell:
    folder: Path
    files: Files
    limits: process.Limits
    allowed_hosts: Sequence[str]
    sandboxed: bool  # of the session. Set-ups and our own scripts are confined wherever they can be
    can_sandbox: bool

    async def command(
        self, command: str, timeout: float, keep: int, stop: asyncio.Event, *, network: bool
    ) -> ExecResult:
        argv = sandbox.with_data_limit([_bash(), "-c", command], self.limits.memory)
        run = partial(process.run, timeout=timeout, keep=keep, spool=self.spool(), limits=self.limits, stop=stop)
        if self.sandboxed:
            return await self._connected(run, argv, network=network)
        link = self.files.root / WORKSPACE
        if not os.path.lexists(link):
            link.symlink_to(self.files.workspace)
        env = process.environment("PATH", "HOME", "USER", "TMPDIR", "TZ") | _NO_STALE_CODE
        return await run(argv, env=env, cwd=link.parent)

    async def script(self, script: str, folder: str, git_dir: Path) -> ExecResult:
        """Confined where it can be, so that a link swapped in while git reads leads nowhere."""
        run, argv = partial(process.run, timeout=SCRIPT_SECONDS, limits=self.limits), ["sh", "-c", script, "sh", folder]
        if not self.can_sandbox:
            return await run([*argv, str(git_dir)], env=process.environment("PATH"), cwd=self.files.root)
        ours = Mount(git_dir, Path("/git"), writable=True)
        return await run(self._confined([*argv, "/git"], ours, network=False), env=_environment())

    async def set_up(self, command: str, folder: str) -> str:
        shown = _LOGIN.sub(r"\1***", command)
        if not self.can_sandbox:
            # It would run the repository's own code, which nobody has approved.
            return f"Its set-up did not run, as there is no sandbox here. To run it, exec in {folder}/: {shown}"
        argv = [_bash(), "-c", f"cd {shlex.quote(folder)} || exit\n{command}"]
        run = partial(process.run, timeout=MAX_EXEC_SECONDS, keep=_SET_UP_BYTES, spool=self.spool(), limits=self.limits)
        result = await self._connected(run, sandbox.with_data_limit(argv, self.limits.memory), network=True)
        if result.exit_code == 0:
            return f"Its set-up `{truncate(shown, 500)}` succeeded (exit code 0)."
        ending = "ran out of time" if result.exit_code is None else f"failed with exit code {result.exit_code}"
        return f"Its set-up `{truncate(shown, 500)}` {ending}:\n{result.output.rstrip()}"

    def spool(self) -> Spool:
        outputs = self.folder / "outputs"
        return Spool(outputs, SANDBOX_OUTPUTS if self.sandboxed else outputs, self.limits.disk * 2**20 / 4 or math.inf)

    async def _connected(self, run: Run, argv: Sequence[str], *, network: bool) -> ExecResult:
        """A list of hosts narrows an open network too."""
        if not self.allowed_hosts:
            return await run(self._confined(argv, network=network), env=_environment())
        proxy = Proxy(self.allowed_hosts)
        async with proxy.serving() as doorway:
            argv = sandbox.behind_proxy(self._confined(argv, network=True), doorway)
            result = await run(argv, env=_environment(), lend=[doorway])
        return replace(result, output=result.output + proxy.report)

    def _confined(self, argv: Sequence[str], *extra: Mount, network: bool) -> list[str]:
        root, workspace = self.files.root, self.files.workspace
        home, tmp, outputs, empty = folders = [self.folder / name for name in ("home", "tmp", "outputs", "empty")]
        try:
            for folder in folders:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Refusal(f"The sandbox cannot be made: {error.strerror}.") from None
        # A set-up records absolute paths, which must hold for the session's later commands.
        inside = SANDBOX_ROOT if self.sandboxed else root
        mounts = [Mount(tmp, Path("/tmp"), True), Mount(tmp, Path("/dev/shm"), True), Mount(home, _HOME, True)]
        mounts += [Mount(root, inside, True), *extra]
        if self.sandboxed:
            if (root / WORKSPACE).is_symlink():
                (root / WORKSPACE).unlink()  # bubblewrap would follow it
            # Mounted even when there is none, or a command could take the name.
            shown, frame = workspace if workspace.is_dir() else empty, self.folder / "frame"
            mounts += linked.mounts(shown, self.files.linked(), self.files.private, frame, inside / WORKSPACE)
            mounts.append(Mount(outputs, SANDBOX_OUTPUTS))
        return sandbox.confine(argv, mounts, self.files.private, cwd=inside, network=network)


def _environment() -> dict[str, str]:
    """Debian's pip refuses to install outside a venv, to protect a system that is read-only here anyway."""
    own = {"HOME": str(_HOME), "PATH": f"{sandbox.PATH}:{_HOME}/.local/bin", "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    return process.environment() | _NO_STALE_CODE | own


def _bash() -> str:
    """Models write bash."""
    return shutil.which("bash", path=sandbox.PATH) or "/bin/sh"
