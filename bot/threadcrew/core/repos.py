"""Which entry of `repos` is meant, and who may read it or publish to it."""

from collections.abc import Mapping

from threadcrew.config.sections.repos import Repo

from .access import names
from .errors import Forbidden
from .people import Member, Place
from .records import Session

HELD = "repo:"  # in a session's memo, before the name of each configured repository that it has checked out


def configured_name(asked: str, repos: Mapping[str, Repo]) -> str | None:
    """People paste a configured repository's URL as often as they use its name."""
    if asked in repos:
        return asked
    return next((name for name, repo in repos.items() if bare(asked) in (bare(name), bare(repo.url))), None)


def bare(url: str) -> str:
    return url.lower().rstrip("/").removesuffix(".git")


def may_read(repo: Repo, place: Place, member: Member) -> bool:
    return (repo.users is None and repo.roles is None) or names(repo.users, repo.roles, place, member)


def may_publish(repo: Repo | None, place: Place, member: Member) -> bool:
    if not (rule := repo and repo.publish):
        return False
    return member.owner if rule.users is None and rule.roles is None else names(rule.users, rule.roles, place, member)


def barrier(repos: Mapping[str, Repo], session: Session, place: Place, member: Member) -> Forbidden | None:
    """Why this member may not use the session's files."""
    for name in (mark.removeprefix(HELD) for mark in session.memo if mark.startswith(HELD)):
        if not (name in repos and may_read(repos[name], place, member)):
            held = closed_to(name, member) if name in repos else f"{name}, which is no longer in `repos`"
            return Forbidden(f"This session holds a checkout of {held}. Start a new run instead.")
    return None


def closed_to(name: str, member: Member) -> str:
    return f"{name}, which {member.mention} may not read (`repos.{name}.roles` and `users`)"
