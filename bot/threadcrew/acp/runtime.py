"""Runs an external agent's runs, and owns their processes: one for each run, and never more than the cap."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from threadcrew.config.errors import ConfigError
from threadcrew.config.settings import Settings
from threadcrew.core.agent.interfaces import Host
from threadcrew.core.agent.loop import UNKNOWN_OUTCOME
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.records import Run, Step
from threadcrew.core.status import Status
from threadcrew.workdirs.local import LocalWorkdir

from .client import Harness  # first, since it says so when the extra is missing

# isort: split
from . import briefing
from .briefing import Briefing
from .harnesses import launch_command
from .pipe import HarnessFailed
from .turn import Turn

_CUT_OFF = (
    "Your process was restarted during this tool call: {name} {arguments}\nIf it was waiting for permission, it has "
    "not run, and you can make exactly the same call again. Otherwise check its effects before you repeat it."
)
_CHECKED_OUT = "acp:checkout"  # in a session's memo
_OWNS_FOLDER = "acp:folder"  # in a session's memo
_SHARED = "You share the folder {folder} with other agents. The files to work on are there, not where you started."
_SET_ASIDE = "The files from earlier in this conversation are in {folder}."
_FILES_ELSEWHERE = "Attached files are kept on another machine: you have only what is quoted of them here."

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Live:
    harness: Harness
    turn: Turn | None = None


class AcpRuntime:
    def __init__(self, settings: Settings) -> None:
        self._remote = bool(settings.workers.temporal)
        self._live: dict[str, _Live] = {}  # by run, the one that worked last at the end
        self._leaving: dict[asyncio.Task[None], Harness] = {}
        self.follow(settings)

    def follow(self, settings: Settings) -> None:
        """A process that is running keeps the command that it was started with."""
        for agent in settings.agents.values():
            if agent.acp:
                launch_command(agent.acp)
            if agent.acp and self._remote and not agent.acp.cwd:
                raise ConfigError(
                    f"The external agent {agent.id} runs on this machine, but workers.temporal keeps working "
                    "directories on others. Give it a folder here, as runtime.acp.cwd."
                )
            if agent.acp and agent.acp.repo and (self._remote or agent.acp.repo not in settings.repos):
                why = "workers.temporal keeps checkouts on other machines" if self._remote else "repos has no such name"
                raise ConfigError(f"The external agent {agent.id} cannot have runtime.acp.repo: {why}.")
        self._cap = settings.acp.max_concurrent_sessions

    async def answer(self, host: Host) -> Step:
        if (step := host.unfinished_step()) and not step.reply.calls:
            return step
        run = host.run.id
        try:
            return await self._work(host)
        except HarnessFailed as failure:
            log.warning("run %s: %s %s", run, failure, failure.detail)
            self._dismiss(run)
            raise RunFailed(f"{failure} The bot's log has the details." if failure.detail else str(failure)) from None
        except BaseException:
            if (live := self._live.get(run)) and live.turn and live.turn.waiting:
                self._live[run] = self._live.pop(run)
            else:
                self._dismiss(run)
            raise

    def release(self, run: Run) -> None:
        self._dismiss(run.id, gently=run.status is Status.DONE)

    async def close(self) -> None:
        for run in list(self._live):
            self._dismiss(run)
        for harness in self._leaving.values():
            harness.pipe.kill()
        await asyncio.gather(*self._leaving)

    async def _work(self, host: Host) -> Step:
        while True:
            live = self._live.get(host.run.id)
            if live is None or live.turn is None:
                notes = [*_close_open_step(host), *([_FILES_ELSEWHERE] if self._remote else [])]
                folders = _prepare_folder(host)
                await host.read_inbox()
                folders += await _check_out(host)
                live = live or await self._launch(host)
                notes += [] if host.memo.get(briefing.TOLD) else folders
                await host.read_inbox()  # a start takes seconds, in which nothing hears a steer
                told = Briefing(host, notes)
                if live.harness.takes_images:
                    await told.add_images(host)
                live.turn = Turn(host, live.harness, told)
            reply = await live.turn.follow(host)
            if reply is None and not await live.turn.stop(host):
                self._dismiss(host.run.id)
            live.turn = None
            if reply:
                return await host.retry_until_stored(partial(host.begin_step, reply))

    async def _launch(self, host: Host) -> _Live:
        assert host.agent.acp
        cwd = _directory(host)
        # A run that waits holds no slot, so its process may have to make way. It reloads when it is woken.
        waiting = [run for run, live in self._live.items() if live.turn and live.turn.waiting]
        for run in waiting[: max(0, len(self._live) + 1 - self._cap)]:
            self._dismiss(run)
        live = self._live[host.run.id] = _Live(Harness(host.agent.acp))
        earlier = host.memo.get(briefing.SESSION)
        still_saving = any(harness.session == earlier for harness in self._leaving.values())
        if self._leaving and (still_saving or len(self._live) + len(self._leaving) > self._cap):
            await asyncio.wait(self._leaving)
        if not await live.harness.start(cwd, earlier, briefing.last_said(host)):
            briefing.start_over(host, live.harness.session)
        return live

    def _dismiss(self, run: str, *, gently: bool = False) -> None:
        if live := self._live.pop(run, None):
            if not gently:
                live.harness.pipe.kill()
            task = asyncio.create_task(live.harness.close(), name=f"closing the harness of {run}")
            self._leaving[task] = live.harness
            task.add_done_callback(self._leaving.pop)


def _prepare_folder(host: Host) -> list[str]:
    """Move aside what a session saved before its agent became external. Returns what to tell of other folders."""
    agent = host.agent
    notes = [_SHARED.format(folder=agent.shared_folder)] if agent.shared_folder else []
    if agent.cwd or (agent.acp and agent.acp.cwd):
        return notes
    folder = _directory(host)
    earlier = folder.with_name("earlier-files")
    if not (host.memo.get(_OWNS_FOLDER) or host.memo.get(briefing.SESSION)):
        if any(folder.iterdir()):
            folder.rename(earlier)
        with host.transaction_if_running():
            host.memo.set(_OWNS_FOLDER, "yes")
    return [*notes, _SET_ASIDE.format(folder=earlier)] if earlier.exists() else notes


async def _check_out(host: Host) -> list[str]:
    """Once for each session, as a harness has no `checkout` tool. Returns what it should know of that."""
    if not (host.agent.acp and host.agent.acp.repo):
        return []
    if not (report := host.memo.get(_CHECKED_OUT)):
        try:
            report = await host.checkout(host.agent.acp.repo, None)
        except Refusal as why:
            raise RunFailed(str(why)) from None
        with host.transaction_if_running():
            host.memo.set(_CHECKED_OUT, report)
    return [f"{report}\nYour changes in that folder are sent as a patch with your reply. git push does not work."]


def _directory(host: Host) -> Path:
    if not isinstance(host.workdir, LocalWorkdir):
        assert host.agent.acp and host.agent.acp.cwd
        return host.agent.acp.cwd
    try:
        return host.workdir.root()
    except Refusal as why:
        raise RunFailed(str(why)) from None


def _close_open_step(host: Host) -> list[str]:
    """End the step that an earlier process left, and say what the harness should know of it."""
    if (step := host.unfinished_step()) is None:
        return []
    host.end_step(step, UNKNOWN_OUTCOME)
    return [_CUT_OFF.format(name=call.name, arguments=call.arguments) for call in step.reply.calls]
