"""Runs an external agent's runs, and owns their processes: one for each run, and never more than the cap."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from threadcrew.config.errors import ConfigError
from threadcrew.config.settings import Settings
from threadcrew.core.agent.interfaces import ExternalHost
from threadcrew.core.agent.loop import UNKNOWN_OUTCOME
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.i18n import _
from threadcrew.core.records import Run, Step
from threadcrew.core.status import Status
from threadcrew.workdirs.local import LocalWorkdir

from .acp_client import AcpClient  # first, since it says so when the extra is missing

# isort: split
from threadcrew.core.i18n import join, localize

from . import prompt_exchange
from .acp_process import AcpFailed, launch_command
from .prompt_exchange import PromptContent, PromptExchange

_RESTART_NOTE = (
    "Your process was restarted during this tool call: {name} {arguments}\nIf it was waiting for permission, it has "
    "not run, and you can make exactly the same call again. Otherwise check its effects before you repeat it."
)
_CHECKOUT_KEY = "acp:checkout"  # in a session's memo
_OWNS_FOLDER_KEY = "acp:folder"  # in a session's memo
_SHARED_FOLDER_NOTE = (
    "You share the folder {folder} with other agents. The files to work on are there, not where you started."
)
_OLD_FILES_NOTE = "The files from earlier in this conversation are in {folder}."
_REMOTE_FILES_NOTE = "Attached files are kept on another machine: you have only what is quoted of them here."

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _RunningAgent:
    client: AcpClient
    exchange: PromptExchange | None = None


class AcpRuntime:
    """The runtime of external agents: it answers a run by prompting that run's process."""

    def __init__(self, settings: Settings) -> None:
        self._remote = bool(settings.workers.temporal)
        self._running: dict[str, _RunningAgent] = {}  # by run, the one that worked last at the end
        self._closing: dict[asyncio.Task[None], AcpClient] = {}
        self.apply_settings(settings)

    def apply_settings(self, settings: Settings) -> None:
        """Check the external agents' settings, and take the new cap on processes.

        A process that is running keeps the command that it was started with.
        """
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

    async def answer(self, host: ExternalHost) -> Step:
        if (step := host.unfinished_step()) and not step.reply.calls:
            return step
        run = host.ctx.run.id
        try:
            async with _stop_at_disk_floor(host):
                return await self._prompt_until_answered(host)
        except AcpFailed as failure:
            log.warning("run %s: %s %s", run, failure, failure.detail)
            self._close_agent(run)
            hint = _("The bot's log has the details.") if failure.detail else ""
            raise RunFailed(join(" ", [localize(failure), hint])) from None
        except BaseException:
            if (running := self._running.get(run)) and running.exchange and running.exchange.awaits_approval:
                self._running[run] = self._running.pop(run)
            else:
                self._close_agent(run)
            raise

    def has_process(self, run: Run) -> bool:
        return run.id in self._running

    def release(self, run: Run) -> None:
        self._close_agent(run.id, gently=run.status is Status.DONE)

    async def close(self) -> None:
        for run in list(self._running):
            self._close_agent(run)
        for client in self._closing.values():
            client.process.kill()
        await asyncio.gather(*self._closing)

    async def _prompt_until_answered(self, host: ExternalHost) -> Step:
        while True:
            running = self._running.get(host.ctx.run.id)
            if running is None or running.exchange is None:
                notes = [*_close_open_step(host), *([_REMOTE_FILES_NOTE] if self._remote else [])]
                folders = _prepare_folder(host)
                await host.read_inbox()
                if prompt_exchange.abandon_outdated_session(host):
                    self._close_agent(host.ctx.run.id)
                    running = None
                folders += await _check_out_repo(host)
                running = running or await self._launch_agent(host)
                notes += [] if host.memo.get(prompt_exchange.SENT_COUNT_KEY) else folders
                await host.read_inbox()  # a start takes seconds, in which a steer goes unnoticed
                content = PromptContent(host, notes)
                if running.client.takes_images:
                    await content.add_images(host)
                running.exchange = PromptExchange(host, running.client, content)
            async with host.track_writes():
                reply = await running.exchange.wait_for_answer(host)
                if reply is None and not await running.exchange.cancel(host):
                    self._close_agent(host.ctx.run.id)
            running.exchange = None
            if reply:
                return await host.retry_until_stored(partial(host.begin_step, reply))

    async def _launch_agent(self, host: ExternalHost) -> _RunningAgent:
        assert host.ctx.agent.acp
        cwd = _working_directory(host)
        # A run that waits holds no slot, so its process may have to make way. It reloads when it is woken.
        waiting = [
            run for run, running in self._running.items() if running.exchange and running.exchange.awaits_approval
        ]
        for run in waiting[: max(0, len(self._running) + 1 - self._cap)]:
            self._close_agent(run)
        running = self._running[host.ctx.run.id] = _RunningAgent(AcpClient(host.ctx.agent.acp))
        previous_session = host.memo.get(prompt_exchange.SESSION_KEY)
        still_saving = any(client.session == previous_session for client in self._closing.values())
        if self._closing and (still_saving or len(self._running) + len(self._closing) > self._cap):
            await asyncio.wait(self._closing)
        if not await running.client.start(cwd, previous_session, prompt_exchange.last_assistant_text(host)):
            prompt_exchange.reset_session(host, running.client.session)
        return running

    def _close_agent(self, run: str, *, gently: bool = False) -> None:
        if running := self._running.pop(run, None):
            if not gently:
                running.client.process.kill()
            task = asyncio.create_task(running.client.close(), name=f"closing the external agent of {run}")
            self._closing[task] = running.client
            task.add_done_callback(self._closing.pop)


@asynccontextmanager
async def _stop_at_disk_floor(host: ExternalHost) -> AsyncIterator[None]:
    """Cancel the block and raise `RunFailed` once the disk has no room for the run's member.

    An agent can write anywhere, so this watches the disk and not its folder.
    """
    if not isinstance(workdir := host.ctx.workdir, LocalWorkdir):
        yield
        return

    async def watch() -> None:
        await workdir.wait_for_floor()
        deadline.reschedule(0)

    watcher = asyncio.create_task(watch(), name="disk floor")
    try:
        async with asyncio.timeout(None) as deadline:
            yield
    except TimeoutError:
        if not deadline.expired():
            raise
        raise RunFailed(_("There is no room: the bot's disk is nearly full.")) from None
    finally:
        watcher.cancel()


def _prepare_folder(host: ExternalHost) -> list[str]:
    """Move aside what a session saved before its agent became external, and return notes on its other folders."""
    agent = host.ctx.agent
    notes = [_SHARED_FOLDER_NOTE.format(folder=agent.shared_folder)] if agent.shared_folder else []
    if agent.cwd or (agent.acp and agent.acp.cwd):
        return notes
    folder = _working_directory(host)
    old_files = folder.with_name("earlier-files")
    if not host.memo.get(_OWNS_FOLDER_KEY):
        if not host.memo.get(prompt_exchange.SESSION_KEY) and any(folder.iterdir()):
            folder.rename(old_files)
        with host.ctx.transaction_if_running():
            host.memo.set(_OWNS_FOLDER_KEY, "yes")
    return [*notes, _OLD_FILES_NOTE.format(folder=old_files)] if old_files.exists() else notes


async def _check_out_repo(host: ExternalHost) -> list[str]:
    """Check out the agent's repository, and return the notes that tell the agent of it.

    This happens once for each session, as an agent has no `checkout` tool.
    """
    if not (host.ctx.agent.acp and host.ctx.agent.acp.repo):
        return []
    if not (report := host.memo.get(_CHECKOUT_KEY)):
        try:
            report = await host.ctx.checkout(host.ctx.agent.acp.repo, None)
        except Refusal as why:
            raise RunFailed(localize(why)) from None
        with host.ctx.transaction_if_running():
            host.memo.set(_CHECKOUT_KEY, report)
    return [f"{report}\nYour changes in that folder are sent as a patch with your reply. git push does not work."]


def _working_directory(host: ExternalHost) -> Path:
    if not isinstance(host.ctx.workdir, LocalWorkdir):
        if not (host.ctx.agent.acp and host.ctx.agent.acp.cwd):
            raise RunFailed(_("This conversation holds files that may not be shown here. Start a new run instead."))
        return host.ctx.agent.acp.cwd
    try:
        return host.ctx.workdir.root()
    except Refusal as why:
        raise RunFailed(localize(why)) from None


def _close_open_step(host: ExternalHost) -> list[str]:
    """End the step that an earlier process left open, and return the notes that tell the agent of it."""
    if (step := host.unfinished_step()) is None:
        return []
    host.end_step(step, UNKNOWN_OUTCOME)
    return [_RESTART_NOTE.format(name=call.name, arguments=call.arguments) for call in step.reply.calls]
