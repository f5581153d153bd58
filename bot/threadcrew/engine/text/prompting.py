"""The words that a model reads: its system prompt, and the wrappers around what it is shown."""

import logging
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from importlib.resources import files

from threadcrew.config.personas import read_persona
from threadcrew.config.settings import Agent
from threadcrew.config.skills import Skill, find_skills
from threadcrew.core.compaction import shorten
from threadcrew.core.incoming import Heard
from threadcrew.core.people import Member
from threadcrew.core.permit import Permit
from threadcrew.core.posts import File
from threadcrew.core.records import Run, Session
from threadcrew.core.text import one_line
from threadcrew.core.wrapping import inert, wrap

from .scenes import moment

log = logging.getLogger(__name__)


@cache
def template(name: str, *, lean: bool = False) -> str:
    """A lean model gets the version in `prompts/lean`, if there is one."""
    folder = files(__package__) / "prompts"
    short = folder / "lean" / f"{name}.md"
    return (short if lean and short.is_file() else folder / f"{name}.md").read_text(encoding="utf-8").strip()


def system_prompt(
    permit: Permit, agent: Agent, session: Session, tools: Collection[str], extra: str, *, lean: bool
) -> str:
    """Holds nothing that changes from turn to turn, so that providers can cache it."""
    role = "child" if session.depth else "channel"
    parts = [read_persona(agent), template(role, lean=lean).format(name=agent.name)]
    if "sessions_spawn" in tools:
        others = permit.agents(agent)
        agents = "\n".join(f"- {_named(other.id, other.name)}: {other.description}".rstrip(": ") for other in others)
        afterwards = template(f"after_spawning_in_{role}", lean=lean) if "sessions_yield" in tools else ""
        parts.append(template("delegating", lean=lean).format(afterwards=afterwards, agents=agents))
    if "memory_search" in tools and agent.documents:
        parts.append(template("documents", lean=lean))
    if "read" in tools and (skills := _skills(agent)):
        listed = "\n".join(f"- {name}: {description} (workspace/{path})" for name, description, path in skills)
        parts.append(template("skills").format(skills=listed))
    return "\n\n".join(part for part in (*parts, extra) if part)


def _skills(agent: Agent) -> list[Skill]:
    skills = find_skills(agent.workspace, agent.cwd)
    _warn_once(agent.id, tuple(skills.problems))
    return skills.listed


@lru_cache(maxsize=256)
def _warn_once(agent: str, problems: tuple[str, ...]) -> None:
    for problem in problems:
        log.warning("agent %s: a skill is skipped: %s", agent, problem)


def said(member: Member, text: str, context: Iterable[str] = (), *, at: float) -> str:
    line = f"[{moment(at)} UTC] {one_line(member.name, 80)}: {text}"
    return "\n\n".join([*context, inert(line)])


def quoted(heard: Heard) -> list[str]:
    """The messages that this one replies to or forwards, and the people whom it mentions."""
    blocks = [wrap("forwarded", forward.text) for forward in heard.forwards]
    if quote := heard.reply_to:
        at = moment(quote.sent_at) if quote.sent_at else ""
        blocks.append(wrap("replied_to", quote.text, author=quote.author_name, at=at))
    if heard.user_names:
        blocks.append(wrap("mentioned", "\n".join(f"<@{user}> is {name}" for user, name in heard.user_names.items())))
    return blocks


def outcome(run: Run, files: Iterable[File], tokens: int) -> str:
    text = "\n".join(part for part in (run.reason, shorten(run.result, tokens)) if part) or "(no output)"
    if names := ", ".join(file.name for file in files):
        text += f"\nFiles: {names}"
    agent = _named(run.agent, run.agent_name)
    return wrap("outcome", text, run=f"#{run.number}", agent=agent, status=run.status, task=_called(run))


def active_children(runs: Iterable[Run]) -> str:
    lines = (f"#{run.number} {_named(run.agent, run.agent_name)}, {run.status}: {_called(run)}" for run in runs)
    return wrap("active_children", "\n".join(lines))


def _named(agent: str, name: str) -> str:
    """An agent's id, with the name by which members know it."""
    return agent if name in ("", agent) else f"{agent} ({name})"


def _called(run: Run) -> str:
    return f"{run.name} ({run.label})" if run.name and run.label else run.name or run.label or one_line(run.task, 100)
