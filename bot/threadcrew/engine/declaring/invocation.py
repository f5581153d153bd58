"""One use of a command: by whom, where, and which run it means."""

from dataclasses import dataclass
from typing import Literal

from threadcrew.core.commands import Command
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.people import Member, Place
from threadcrew.core.posts import Post, Reply
from threadcrew.core.records import Run
from threadcrew.store.runs import Scope

from ..crew import Crew
from ..policy.rights import controls, require_control
from ..runs import targets, threads

# Which run is meant when none is named, outside a child's thread. "active" is the member's only active run.
Guess = Literal["none", "active", "last", "active or last"]


@dataclass(frozen=True, slots=True)
class Invocation:
    crew: Crew
    place: Place
    member: Member
    command: Command
    event: str  # the id of the interaction or the message
    message: str | None = None  # set when it was typed

    @property
    def server_wide(self) -> bool:
        return self.command.text("scope") == "server" and bool(self.place.guild)

    @property
    def scope(self) -> Scope:
        return Scope(self.place.guild, None if self.server_wide else threads.home_channel(self.crew, self.place))

    def controls(self, run: Run) -> bool:
        return controls(self.member, self.place, run)

    def require_moderator(self, action: str) -> None:
        if not self.member.moderator:
            who = "Manage Messages, Moderate Members or a moderator role"
            raise Forbidden(f"Only a moderator ({who}) may {action}.")

    def own_run(self, action: str, guess: Guess) -> Run:
        run = self.target_run(guess)
        require_control(self.member, self.place, run, action)
        return run

    def target_run(self, guess: Guess) -> Run:
        crew, scope = self.crew, self.scope
        target = self.command.target or self._default_target(guess)
        if (run := crew.store.runs.get(target)) and run.number and run.member == self.member.id:
            return run  # a button on a result that had to go to the member's DM
        if (turn := targets.find_turn(crew, scope.guild, target.strip())) and (
            turn.channel == scope.channel or turn.member == self.member.id or (scope.guild and self.controls(turn))
        ):
            return turn
        if self.server_wide and not self.member.moderator:
            return targets.find(crew, scope, target, self.controls)
        try:
            return targets.find(crew, scope, target)
        except targets.NoSuchRun as not_here:
            if not self.member.moderator or self.server_wide or target.lstrip("#").isdigit():
                raise
            try:
                return targets.find(crew, Scope(scope.guild), target, lambda run: run.status.live)
            except targets.NoSuchRun:
                raise not_here from None

    def _default_target(self, guess: Guess) -> str:
        if self.place.parent and (session := self.crew.store.sessions.bound_to(self.place.channel)):
            return session.key
        own = [run for run in self.crew.store.runs.live(self.scope) if run.number and not run.parent]
        own = [run for run in own if run.member == self.member.id]
        if len(own) == 1 and guess in ("active", "active or last"):
            return own[0].id
        if guess == "last" or (not own and guess == "active or last"):
            return targets.find(self.crew, self.scope, "last", self.controls).id
        raise Refusal(f"Name a run as the target. {targets.candidates(self.crew, self.scope)}")


def reply(text: str, *, private: bool = True, secret: bool = False, redundant: bool = False) -> Reply:
    return Reply(Post(text), private=private, secret=secret, redundant=redundant)
