"""Declares commands with `@command`, and defines the `Invocation` that a handler is given.

One declaration gives a slash command, its typed form, its button or menu, and the terminal's help for it.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from threadcrew.core.chat.commands import Command, Form, Option, Signature
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.chat.posts import Post, Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.i18n import N_, _, join
from threadcrew.core.policy import access
from threadcrew.core.records import Run
from threadcrew.core.sources import Source, Sources
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import viewers
from threadcrew.engine.policy.permissions import may_control, require_control
from threadcrew.engine.provenance import trace_command
from threadcrew.engine.runs import targets, threads
from threadcrew.engine.runs.stop import Stop, Stopped
from threadcrew.store.runs import RunScope

# Which run is meant when none is named, outside a child's thread. "active" is the member's only active run.
DefaultTarget = Literal["none", "active", "last", "active or last"]
# What a member may still do when blocked or past the rate.
Exemption = Literal["read", "stop", "forget"]


@dataclass(frozen=True, slots=True)
class Invocation:
    """One use of a command: by whom, where, and which run it means."""

    crew: Crew
    place: Place
    member: Member
    command: Command
    event: str  # the id of the interaction or the message
    message: str | None = None  # set when it was typed
    stopped: Stopped = field(default_factory=Stopped)  # by what the command declares that it `stops`
    quoted: list[Source] = field(default_factory=list)  # the sources of the words that the reply repeats

    @property
    def is_server_wide(self) -> bool:
        return self.command.text("scope") == "server" and bool(self.place.guild)

    @property
    def scope(self) -> RunScope:
        """The runs that the command is about: this channel's, or the whole server's."""
        return RunScope(
            self.place.guild, None if self.is_server_wide else threads.get_home_channel(self.crew, self.place)
        )

    @property
    def sources(self) -> Sources:
        """The source of the words in the command."""
        return trace_command(self.place, self.member, self.message, self.event)

    def may_quote(self, run: Run) -> bool:
        """Whether a refusal or a suggestion may show the run's task to this member."""
        self.quoted.extend(run.sources)
        return viewers.may_quote_task(self.crew, self.member, self.place, run)

    def may_control(self, run: Run) -> bool:
        return may_control(self.member, self.place, run)

    def require_moderator(self, refusal: str) -> None:
        """Raise `Forbidden`, with this sentence and what makes a moderator, unless the member is one."""
        if not self.member.moderator:
            raise Forbidden(
                join(" ", [refusal, _("That takes Manage Messages, Moderate Members or a moderator role.")])
            )

    def find_controlled_run(self, default: DefaultTarget) -> Run:
        """Return the target run, or raise `Forbidden` if the member may not control it."""
        run = self.find_target_run(default)
        require_control(self.member, self.place, run)
        return run

    def find_target_run(self, default: DefaultTarget) -> Run:
        """Return the run that the command names, or else the one that `default` picks. Raises `Refusal`."""
        crew, scope = self.crew, self.scope
        target = self.command.target or self._default_target(default)
        if (run := crew.store.runs.get(target)) and run.number and run.member == self.member.id:
            return run  # a button on a result that had to go to the member's DM
        if (turn := targets.find_turn(crew, scope.guild, target.strip())) and (
            turn.channel == scope.channel or turn.member == self.member.id or (scope.guild and self.may_control(turn))
        ):
            return turn
        if self.is_server_wide and not self.member.moderator:
            return targets.find_run(crew, scope, target, self.may_control, may_quote=self.may_quote)
        try:
            return targets.find_run(crew, scope, target, may_quote=self.may_quote)
        except targets.NoSuchRun as not_here:
            if not self.member.moderator or self.is_server_wide or target.lstrip("#").isdigit():
                raise
            try:
                return targets.find_run(
                    crew, RunScope(scope.guild), target, lambda run: run.status.live, may_quote=self.may_quote
                )
            except targets.NoSuchRun:
                raise not_here from None

    def _default_target(self, default: DefaultTarget) -> str:
        if self.place.parent and (session := self.crew.store.sessions.find_by_thread(self.place.channel)):
            runs = self.crew.store.runs
            in_turn = (*runs.live_in_session(session.key), *reversed(runs.of_session(session.key)))
            return next((run.id for run in in_turn if self.may_control(run)), session.key)
        own = [run for run in self.crew.store.runs.live(self.scope) if run.number and not run.parent]
        own = [run for run in own if run.member == self.member.id]
        if len(own) == 1 and default in ("active", "active or last"):
            return own[0].id
        if default == "last" or (not own and default == "active or last"):
            return targets.find_run(self.crew, self.scope, "last", self.may_control, may_quote=self.may_quote).id
        raise Refusal(
            _(
                "Name a run as the target. {candidates}",
                candidates=targets.format_candidates(self.crew, self.scope, may_quote=self.may_quote),
            )
        )


def text_reply(text: str, *, private: bool = True, secret: bool = False, redundant: bool = False) -> Reply:
    """Build a reply that is only text."""
    return Reply(Post(text), private=private, secret=secret, redundant=redundant)


Handler = Callable[[Invocation], Reply | Awaitable[Reply]]
Prefill = Callable[[Invocation], Awaitable[Mapping[str, str]]]


@dataclass(frozen=True, slots=True)
class Declaration:
    """A command's signature, its handler, and the checks around it."""

    signature: Signature
    handler: Handler
    who: Literal["members", "moderators"]
    also_for: Callable[[Invocation], bool] | None
    exempt: Exemption | None
    while_paused: bool
    check: Callable[[Invocation], object] | None
    stops: Callable[[Invocation], Stop] | None
    shows_without: str
    prefill: Prefill | None


def command(
    path: str = "",
    description: str = "",
    *options: Option,
    button: str = "",
    menu: str = "",
    form: Form | None = None,
    prefill: Prefill | None = None,
    who: Literal["members", "moderators"] = "members",
    also_for: Callable[[Invocation], bool] | None = None,
    exempt: Exemption | None = None,
    while_paused: bool = False,
    check: Callable[[Invocation], object] | None = None,
    stops: Callable[[Invocation], Stop] | None = None,
    shows_without: str = "",
) -> Callable[[Handler], Declaration]:
    """Declare a command. `commands.registry`, or a feature's `commands`, must list its module.

    A plain function is an action: it runs inside one transaction, and so cannot wait. An `async` one is a view: it runs
    outside any, and opens its own for whatever it changes. Either may raise `Refusal`. An action that only shows
    something when the option `shows_without` is left out then runs as a view.

    Dispatch refuses it to a member who is blocked or past the rate, unless it is `exempt`; and in a paused server,
    unless it is exempt or for use `while_paused`. `also_for` admits staff past the allowlists, the rate and a pause.

    A `Button(label, button, target, text)` gives the options `target` and `text`.
    `check` raises before the `form` opens, so that nobody writes what would be refused.
    `prefill` then gives its fields' first values, by option, and has two seconds for it.
    `stops` says, with no write, what to stop. That is halted before the handler runs, past any limit or failed write.
    """
    summary = ""
    if who == "moderators":
        summary, also_for = description, is_moderator
        description = N_("Moderators: {description}", description=description)
    elif stops:
        exempt = "stop"
    signature = Signature(
        path=path, description=description, summary=summary, options=options, button=button, menu=menu, form=form
    )
    return lambda handler: Declaration(
        signature, handler, who, also_for, exempt, while_paused, check, stops, shows_without, prefill
    )


def is_moderator(ctx: Invocation) -> bool:
    """Whether the member moderates a server that the bot serves. For `also_for`."""
    account = ctx.crew.settings.accounts[ctx.place.account]
    return ctx.member.moderator and access.find_guild_rule(account, ctx.place) is not None
