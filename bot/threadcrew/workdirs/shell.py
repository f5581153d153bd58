"""Runs a session's programs, in the sandbox or outside it."""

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

from .file_access import SANDBOX_ATTACHMENTS, SANDBOX_OUTPUTS, SANDBOX_ROOT, WORKSPACE, FileAccess
from .packages import SandboxAdditions
from .process import OutputSpool, ResourceLimits, minimal_environment, run_program
from .sandbox import SANDBOX_PATH, Mount, sandbox_command, with_data_limit, workspace_mounts, wrap_in_proxy_network

SCRIPT_SECONDS = 120
_SETUP_OUTPUT_BYTES = 2000
_PUBLIC_HOSTS = ("*",)  # the proxy refuses a private address that is not listed literally
_HOME = Path("/home/agent")
# Python trusts its cache of a file whose size and second are unchanged, and agents edit faster than that.
_NO_BYTECODE_CACHE = {"PYTHONDONTWRITEBYTECODE": "1"}
_CREDENTIAL = re.compile(r"(?<=//)[^/\s]+(?=@)|((?:token|secret|password|key|auth)\w*[= ]|bearer )[^\s;&|]+", re.I)

RunProgram = Callable[..., Awaitable[ExecResult]]  # `process.run`, with its limits filled in


@dataclass(frozen=True, slots=True)
class Shell:
    """Runs one session's commands, set-ups and git scripts."""

    folder: Path
    files: FileAccess
    limits: ResourceLimits
    allowed_hosts: Sequence[str]
    sandboxed: bool  # of the session. Set-ups and our own scripts are confined wherever they can be
    can_sandbox: bool
    packages: Callable[[], SandboxAdditions]

    async def run_command(
        self, command: str, timeout: float, keep: int, stop: asyncio.Event, *, network: bool
    ) -> ExecResult:
        """Run a model's command, in the sandbox if the session has one."""
        argv = with_data_limit([_find_bash(), "-c", command], self.limits.memory)
        run = partial(run_program, timeout=timeout, keep=keep, spool=self.new_spool(), limits=self.limits, stop=stop)
        if self.sandboxed:
            return await self._run_sandboxed(run, argv, self.allowed_hosts, network=network)
        link = self.files.root / WORKSPACE
        if not os.path.lexists(link):
            link.symlink_to(self.files.workspace)
        env = minimal_environment("PATH", "HOME", "USER", "TMPDIR", "TZ") | _NO_BYTECODE_CACHE
        if self.files.attachments:
            env["ATTACHMENTS"] = str(self.files.attachments)
        return await run(argv, env=env, cwd=link.parent)

    async def run_script(self, script: str, folder: str, git_dir: Path) -> ExecResult:
        """Run one of our git scripts.

        It is sandboxed where it can be, so that a link swapped in while git reads leads nowhere.
        """
        run, argv = (
            partial(run_program, timeout=SCRIPT_SECONDS, limits=self.limits),
            ["sh", "-c", script, "sh", folder],
        )
        if not self.can_sandbox:
            return await run([*argv, str(git_dir)], env=minimal_environment("PATH"), cwd=self.files.root)
        ours = Mount(git_dir, Path("/git"), writable=True)
        return await run(self._sandbox_command([*argv, "/git"], ours, network=False), env=_sandbox_environment())

    async def run_setup(self, command: str, folder: str) -> str:
        """Run a repository's set-up command in the sandbox, and return a report for the model."""
        shown = _CREDENTIAL.sub(r"\1***", command)
        if not self.can_sandbox:
            # It would run the repository's own code, which nobody has approved.
            return f"Its set-up did not run, as there is no sandbox here. To run it, exec in {folder}/: {shown}"
        argv = [_find_bash(), "-c", f"cd {shlex.quote(folder)} || exit\n{command}"]
        run = partial(
            run_program,
            timeout=MAX_EXEC_SECONDS,
            keep=_SETUP_OUTPUT_BYTES,
            spool=self.new_spool(),
            limits=self.limits,
        )
        hosts = self.allowed_hosts or _PUBLIC_HOSTS  # the code may be a stranger's pull request
        result = await self._run_sandboxed(run, with_data_limit(argv, self.limits.memory), hosts, network=True)
        if result.exit_code == 0:
            return f"Its set-up `{truncate(shown, 500)}` succeeded (exit code 0)."
        ending = "ran out of time" if result.exit_code is None else f"failed with exit code {result.exit_code}"
        return f"Its set-up `{truncate(shown, 500)}` {ending}:\n{result.output.rstrip()}"

    def new_spool(self) -> OutputSpool:
        outputs = self.folder / "outputs"
        return OutputSpool(
            outputs, SANDBOX_OUTPUTS if self.sandboxed else outputs, self.limits.disk * 2**20 / 4 or math.inf
        )

    async def _run_sandboxed(
        self, run: RunProgram, argv: Sequence[str], hosts: Sequence[str], *, network: bool
    ) -> ExecResult:
        """Run `argv` in the sandbox, behind the proxy if hosts are listed.

        A list of hosts narrows an open network too.
        """
        packages = self.packages()
        env = _sandbox_environment() | dict(packages.environment)
        if not hosts:
            return await run(self._sandbox_command(argv, *packages.mounts, network=network), env=env)
        from .proxy import SandboxProxy

        proxy = SandboxProxy(hosts)
        async with proxy.serve() as bridge_fd:
            argv = wrap_in_proxy_network(self._sandbox_command(argv, *packages.mounts, network=True), bridge_fd)
            result = await run(argv, env=env, pass_fds=[bridge_fd])
        return replace(result, output=result.output + proxy.report)

    def _sandbox_command(self, argv: Sequence[str], *extra: Mount, network: bool) -> list[str]:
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
            mounts += workspace_mounts(shown, self.files.linked(), self.files.private, frame, inside / WORKSPACE)
            mounts.append(Mount(outputs, SANDBOX_OUTPUTS))
            if self.files.attachments and self.files.attachments.exists():
                mounts.append(Mount(self.files.attachments, SANDBOX_ATTACHMENTS, True))
        return sandbox_command(argv, mounts, self.files.private, cwd=inside, network=network)


def _sandbox_environment() -> dict[str, str]:
    """Return a sandboxed command's environment.

    Debian's pip refuses to install outside a venv, to protect a system that is read-only here anyway.
    """
    own = {"HOME": str(_HOME), "PATH": f"{SANDBOX_PATH}:{_HOME}/.local/bin", "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    return minimal_environment() | _NO_BYTECODE_CACHE | own


def _find_bash() -> str:
    """Return the path of bash, which models write, or else of sh."""
    return shutil.which("bash", path=SANDBOX_PATH) or "/bin/sh"
