"""Implements `RunContext`: the one object through which a run's runtime, tools and features know the run."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial

from threadcrew.core.agent.tools import CurrentCall
from threadcrew.core.errors import Refusal, RunFailed, SettingsChanged, Suspended
from threadcrew.core.files.workdir import SlotUser, Workdir
from threadcrew.core.llm.models import ModelTraits
from threadcrew.core.policy import access
from threadcrew.core.policy.permit import Permit
from threadcrew.core.records import Run, Session
from threadcrew.core.status import Status
from threadcrew.core.waits import report_wait
from threadcrew.engine.crew import Crew
from threadcrew.engine.patches.checkout import ClosedWorkdir, checkout
from threadcrew.engine.policy import permissions
from threadcrew.engine.runs import spawn
from threadcrew.engine.scheduler import ActiveRun
from threadcrew.store.store import Store

from .meter import BudgetMeter

# Calls that overlap run in tasks of their own, so each tool finds its own call here.
current_call: ContextVar[CurrentCall] = ContextVar("current_call")

_MIN_TEXT_BYTES = 3000


class SessionMemo:
    """Implements `Memo` on a session's row."""

    def __init__(self, store: Store, session: Session) -> None:
        self._store, self._session = store, session

    def get(self, name: str) -> str | None:
        return self._session.memo.get(name)

    def set(self, name: str, value: str | None) -> None:
        memo = {key: kept for key, kept in {**self._session.memo, name: value}.items() if kept is not None}
        with self._store.transaction():
            self._store.sessions.update(self._session, memo=memo)


class ActiveContext:
    """The context of one generation of a run. Each wake or restart gets a new one."""

    def __init__(self, crew: Crew, run: Run, active: ActiveRun) -> None:
        """Raises `RunFailed` if the config no longer allows the run."""
        self._crew, self._store, self._active = crew, crew.store, active
        self.run = run
        self.request, self.session = self._store.requests[run.request], self._store.sessions[run.session]
        self.memo = SessionMemo(self._store, self.session)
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
        vars(self).pop("workdir", None)  # the sandbox may be another

    @property
    def call(self) -> CurrentCall:
        return current_call.get()

    @property
    def meter(self) -> BudgetMeter:
        return BudgetMeter(self._crew, self.run, self.transaction_if_running, self.require_current_settings)

    @contextmanager
    def transaction_if_running(self) -> Iterator[Run]:
        """Open a transaction, or raise `Suspended` if this generation no longer runs.

        This settles a kill against a finish.
        """
        with self._store.transaction():
            run, generation = self._store.runs.get(self.run.id), self.run.progress.generation
            if run is None or run.status is not Status.RUNNING or run.progress.generation != generation:
                raise Suspended
            self.run = run
            yield run

    def require_current_settings(self) -> None:
        """Raise `SettingsChanged` after a reload.

        A retry or a fallback must not go to a model, or with a key, that the config no longer has.
        """
        if self._active.model_call and not self.agent.acp and self.permit.settings is not self._crew.settings:
            raise SettingsChanged

    @cached_property
    def workdir(self) -> Workdir:
        agent = self.agent
        if agent.acp and agent.acp.cwd and not self._crew.settings.workers.temporal:
            agent = replace(agent, cwd=agent.acp.cwd)  # so that attachments land where the harness works
        session, asker = self.session, SlotUser(self.request.member.id, partial(_show_slot_wait, []))
        workdir = self._crew.workdirs.open(
            session.directory, agent, self.memo, sandboxed=session.sandboxed, asker=asker
        )
        why = access.find_checkout_refusal(self._crew.settings.repos, session, self.request.place, self.request.member)
        return ClosedWorkdir(workdir.describe(), str(why)) if why else workdir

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


def _require_current_permit(crew: Crew, run: Run) -> Permit:
    try:
        return permissions.require_run_permit(crew, run)
    except Refusal as why:
        raise RunFailed(permissions.format_withdrawn(why)) from None


def _show_slot_wait(waits: list[ExitStack], waiting: bool) -> None:
    if waiting:
        waits.append(wait := ExitStack())
        wait.enter_context(report_wait("a free command slot"))
    else:
        waits.pop(0).close()
