"""Defines `Feature`, through which a folder of `threadcrew.features` plugs into the engine."""

import logging
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from types import ModuleType
from typing import TypeVar, TypeVarTuple

from threadcrew.core.agent.tools import RunContext, Tool
from threadcrew.core.chat.incoming import IncomingMessage, Reaction
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.chat.posts import Envelope, Post
from threadcrew.core.llm.parts import Part
from threadcrew.core.records import Run
from threadcrew.search.retrieval import Hit
from threadcrew.store.database import Database, is_write_failure
from threadcrew.store.table_rules import TableRule

from .crew import Crew

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Feature:
    """What a feature adds to the bot, and the hooks through which the engine calls it.

    A hook that is not `async` runs inside its caller's transaction, if there is one, and so must be quick. An error
    in `decorate`, `watches`, `stop` or an `on_` hook is logged and passed over; one in a prompt's hooks fails the run.
    """

    name: str
    """Its folder's name."""

    tables: tuple[TableRule[Crew], ...] = ()
    """How each of its tables is erased and expired. A test fails for a table that is left out."""

    sourced_tables: tuple[Callable[[Database], object], ...] = ()
    """Its `SourcedTable` classes. They are opened with it, since an erasure may come before any other use."""

    commands: tuple[ModuleType, ...] = ()
    """The modules that hold its `@command`s and their `Group`s."""

    help: str | Callable[[Crew, Place, Member], str] = ""
    """Its section of `/help`, or a function that returns what this member can use of it here, which may be nothing."""

    tools: Callable[[Crew], Sequence[Tool]] | None = None
    """Build its tools. Only their calls may use the crew."""

    instructions: Callable[[Crew, RunContext, Collection[str]], str] | None = None
    """Return a paragraph for the system prompt, given the names of the run's tools. It must not vary by turn."""

    context: Callable[[Crew, RunContext], Awaitable[str | Sequence[Part]]] | None = None
    """Return text that the model reads beside the request, and that only logs show again.

    It calls `ctx.cite` with the sources of any member's words in it, or returns parts that each have their own.
    """

    search: Callable[[Crew, RunContext, str, int], Awaitable[Sequence[Hit]]] | None = None
    """Return passages of its own for a search of the documents, within so many bytes. It cites their sources."""

    decorate: Callable[[Crew, Post, Run], Post] | None = None
    """Return a turn's reply or a child's result with the feature's buttons or lines added."""

    watches: Callable[[Crew, Place], bool] | None = None
    """Whether `on_message`, and not `requireMention`, decides what is answered in this place."""

    on_message: Callable[[Crew, IncomingMessage], bool] | None = None
    """See a new message in a place that it `watches`, whoever wrote it. Return whether to answer without a mention."""

    on_reaction: Callable[[Crew, Reaction, Envelope], None] | None = None
    """See a person's reaction to one of the bot's posts, or its removal. Several accounts may each report it."""

    on_deleted: Callable[[Crew, str], None] | None = None
    """See the id of any deleted message, thread or channel. It is in no transaction, and should seldom write."""

    on_gap: Callable[[Crew], None] | None = None
    """Learn that the surface has connected anew, and may have missed events."""

    on_unanswered: Callable[[Crew, IncomingMessage], None] | None = None
    """See a message in a place that it `watches` that was refused or passed over."""

    on_run_end: Callable[[Crew, Run], None] | None = None
    """See each run or turn that ends, with its final status."""

    on_stop_command: Callable[[Crew, Place, Member], str] | None = None
    """Act on a member's `/stop`. Return the reply to give if they had no run to stop, or ""."""

    stop: Callable[[Crew, Callable[[Run], bool], str], str] | None = None
    """Stop its own work for the runs, live or ended, that the test accepts. Return a sentence for the reply, or ""."""

    hook_names: Callable[[Crew], Collection[str]] | None = None
    """List the names that `/crew pause` takes as its `hook`. Their requests come from the party `hook:NAME`."""

    on_policy: Callable[[Crew, str | None], None] | None = None
    """Follow a change of policy: a pause, a block or a limit in this server, or with None a reload."""

    task: Callable[[Crew], Coroutine[None, None, None]] | None = None
    """Work in the background from when it is loaded until the bot exits, which cancels it."""

    listen: Callable[[Crew], AbstractAsyncContextManager[None]] | None = None
    """Hold a port open while `threadcrew run` serves, from its start. Raise `Unavailable` to fail that start."""


def call_hook(hook: Callable[[*Ts], T], *arguments: *Ts) -> T | None:
    """Call a hook, and return None if it breaks, so that it cannot undo its caller's work."""
    try:
        return hook(*arguments)
    except Exception as error:
        if is_write_failure(error):
            raise
        log.exception("a feature's hook broke")
        return None
