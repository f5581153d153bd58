"""Implements `RunContext`: the one object through which a run's runtime, tools and features know the run."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from threadcrew.core.agent.tools import CurrentCall
from threadcrew.core.errors import Forbidden, PromptOutdated, Refusal, RunFailed, Suspended
from threadcrew.core.files.workdir import SlotUser, Workdir
from threadcrew.core.i18n import _
from threadcrew.core.llm.models import ModelTraits
from threadcrew.core.policy import access
from threadcrew.core.policy.permit import Permit
from threadcrew.core.policy.views import Viewer
from threadcrew.core.records import AskerDirectory, Run, Session
from threadcrew.core.sources import Source, Sources, format_source_id
from threadcrew.core.status import Status
from threadcrew.core.waits import report_wait
from threadcrew.engine.crew import Crew
from threadcrew.engine.patches.checkout import ClosedWorkdir, checkout
from threadcrew.engine.policy import disk_space, permissions
from threadcrew.engine.policy.viewers import RunAudience
from threadcrew.engine.runs import spawn
from threadcrew.engine.scheduler import ActiveRun
from threadcrew.store.store import Store

from .meter import BudgetMeter

# Calls that overlap run in tasks of their own, so each tool finds its own call here.
current_call: ContextVar[CurrentCall] = ContextVar("current_call")
# The sources of the tool result, or of the features' context, that this task is putting together.
cited_sources: ContextVar[list[Source]] = ContextVar("cited_sources")

_MIN_TEXT_BYTES = 3000


class DirectoryMemo:
    """Implements `Memo` on the row that names a working directory."""

    def __init__(self, store: Store, row: AskerDirectory | Session) -> None:
        self._store, self._row = store, row

    def get(self, name: str) -> str | None:
        return self._row.memo.get(name)

    def set(self, name: str, value: str | None) -> None:
        memo = {key: kept for key, kept in {**self._row.memo, name: value}.items() if kept is not None}
        with self._store.transaction():
            if isinstance(self._row, Session):
                self._store.sessions.update(self._row, memo=memo)
            else:
                self._store.directories.update(self._row, memo=memo)


class ActiveContext:
    """The context of one generation of a run. Each wake or restart gets a new one."""

    def __init__(self, crew: Crew, run: Run, active: ActiveRun) -> None:
        """Raises `RunFailed` if the config no longer allows the run."""
        self._crew, self._store, self._active = crew, crew.store, active
        self.run = run
        self.request, self.session = self._store.requests[run.request], self._store.sessions[run.session]
        self._directory = self._store.directories.find(self.session, run.member)
        self.directory, self.memo = self._directory.directory, DirectoryMemo(self._store, self._directory)
        self.reads: Sources = ()
        self.holds_hidden_files = False  # which closes the working directory
        self._audience = RunAudience(crew, self.request, self.session)
        self.renew_permit()

    def renew_permit(self) -> None:
        """Work out the permit, agent, model and sandbox from today's settings, or raise `RunFailed`."""
        permit = _require_current_permit(self._crew, self.run)
        session = self.session
        self.permit, self.agent = permit, permit.settings.agents[self.run.agent]
        self.model = permit.choose_model(self.agent, session)
        # A child that began in the sandbox stays in it, whatever the config says by now.
        was_sandboxed = session.sandboxed and session.depth > 0
        session.sandboxed = was_sandboxed or spawn.is_sandboxed(self._crew, self.agent, session.depth)
        vars(self).pop("_open_workdir", None)  # the sandbox may be another

    @property
    def call(self) -> CurrentCall:
        return current_call.get()

    @property
    def meter(self) -> BudgetMeter:
        return BudgetMeter(self._crew, self.run, self.transaction_if_running, self.require_current_settings)

    def transaction_if_running(self) -> AbstractContextManager[Run]:
        """Open a transaction, or raise `Suspended` if this generation no longer runs.

        This settles a kill against a finish.
        """
        return _RunTransaction(self, self._store)

    def require_current_settings(self) -> None:
        """Raise `PromptOutdated` after a reload.

        A retry or a fallback must not go to a model, or with a key, that the config no longer has.
        """
        if self._active.model_call and not self.agent.acp and self.permit.settings is not self._crew.settings:
            raise PromptOutdated

    def cite(self, *sources: Source) -> None:
        cited_sources.get().extend(sources)

    async def fetch_viewer(self, sources: Iterable[Source]) -> Viewer:
        return await self._audience.fetch_viewer(self.run, sources)

    def trace_checkouts(self) -> Sources:
        """Return the sources of the configured repositories in the working directory, while it is open."""
        names = () if self._find_workdir_refusal() else access.list_checkouts(self._directory.memo)
        return tuple(Source("repo", format_source_id("repo", name)) for name in names)

    @property
    def workdir(self) -> Workdir:
        why = self._find_workdir_refusal()
        return ClosedWorkdir(self._open_workdir.describe(), str(why)) if why else self._open_workdir

    def _find_workdir_refusal(self) -> Forbidden | None:
        if self.holds_hidden_files:
            return Forbidden(_("This conversation holds files that may not be shown here. Start a new run instead."))
        request = self.request
        return access.find_checkout_refusal(
            self._crew.settings.repos, self._directory.memo, request.place, request.member
        )

    @cached_property
    def _open_workdir(self) -> Workdir:
        agent = self.agent
        if agent.acp:  # attachments must land where it works
            agent = replace(agent, cwd=self._crew.settings.get_cwd(agent))
        member = self.request.member.id
        asker = SlotUser(member, partial(_show_slot_wait, []), partial(disk_space.make_room, self._crew, member))
        in_owners_dm = self.request.member.owner and not (self.request.place.guild or self.session.place.guild)
        return self._crew.workdirs.open(
            self.directory, agent, self.memo, sandboxed=self.session.sandboxed, asker=asker, with_notes=in_owners_dm
        )

    async def checkout(self, repo: str, ref: str | None) -> str:
        return await checkout(self._crew, self, repo, ref)

    @property
    def traits(self) -> ModelTraits:
        return self._crew.models.traits(self.agent, self.model.primary)

    @property
    def is_lean(self) -> bool:
        return not self.agent.acp and self.traits.lean

    @property
    def takes_images(self) -> bool:
        return bool(self.agent.acp) or self.traits.takes_images

    @property
    def max_text_bytes(self) -> int:
        """The most that one output or file may take.

        A byte for each token of the window fills about a quarter of it.
        """
        return sys.maxsize if self.agent.acp else max(self.traits.context_window, _MIN_TEXT_BYTES)


class _RunTransaction:
    """The context of `transaction_if_running`, which a run enters ten times for one answer."""

    def __init__(self, ctx: ActiveContext, store: Store) -> None:
        self._ctx, self._runs, self._transaction = ctx, store.runs, store.transaction()

    def __enter__(self) -> Run:
        self._transaction.__enter__()
        try:
            run, generation = self._runs.get(self._ctx.run.id), self._ctx.run.progress.generation
            if run is None or run.status is not Status.RUNNING or run.progress.generation != generation:
                raise Suspended
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        self._ctx.run = run
        return run

    def __exit__(self, *error: Any) -> None:
        self._transaction.__exit__(*error)


def _require_current_permit(crew: Crew, run: Run) -> Permit:
    try:
        return permissions.require_run_permit(crew, run)
    except Refusal as why:
        raise RunFailed(permissions.format_withdrawn(why)) from None


def _show_slot_wait(waits: list[ExitStack], waiting: bool) -> None:
    if waiting:
        waits.append(wait := ExitStack())
        wait.enter_context(report_wait(_("waits for a free command slot")))
    else:
        waits.pop(0).close()
