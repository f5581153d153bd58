"""Writes the text that a model reads: its system prompt, and the places, messages and outcomes that it is shown."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cache, lru_cache
from importlib.resources import files

from threadcrew.config.personas import read_persona
from threadcrew.config.settings import Agent
from threadcrew.config.skills import Skill, find_skills
from threadcrew.config.times import get_zone
from threadcrew.core.agent.tools import Tool
from threadcrew.core.chat.incoming import ChatMessage, IncomingMessage
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.chat.posts import File
from threadcrew.core.formatting import to_one_line
from threadcrew.core.llm.compaction import shorten_text
from threadcrew.core.llm.parts import Part, Parts, Reach, indent_lines, make_tagged_part, wrap_parts
from threadcrew.core.llm.prompt_tags import escape_attribute, escape_tags, format_opening_tag
from threadcrew.core.policy.permit import Permit
from threadcrew.core.records import Run, Session
from threadcrew.core.sources import BOT, Sources
from threadcrew.core.surface import ChannelInfo

MENTION = re.compile(r"<(#|@&|@)!?([0-9]{1,20})>")
_TOPIC_CHARACTERS = 1024
_KINDS = {PlaceKind.THREAD: "Thread", PlaceKind.PRIVATE_THREAD: "Private thread", PlaceKind.FORUM_POST: "Forum post"}

log = logging.getLogger(__name__)


@cache
def load_template(name: str, *, lean: bool = False, package: str = __package__) -> str:
    """Return a package's `prompts/<name>.md`. A lean model gets the version in `prompts/lean`, if there is one."""
    folder = files(package) / "prompts"
    short = folder / "lean" / f"{name}.md"
    return (short if lean and short.is_file() else folder / f"{name}.md").read_text(encoding="utf-8").strip()


def build_system_prompt(
    permit: Permit, agent: Agent, session: Session, tools: Mapping[str, Tool], extra: str, *, lean: bool
) -> str:
    """Build an agent's system prompt.

    It holds nothing that changes from turn to turn, so that providers can cache it.
    """
    role = "child" if session.depth else "channel"
    parts = [read_persona(agent), load_template(role, lean=lean).format(name=agent.name)]
    if lean and role == "channel" and (cases := [f"- {t.lean_hint}" for t in tools.values() if t.lean_hint]):
        parts.append(load_template("calling", lean=True).format(cases="\n".join(cases)))
    if "sessions_spawn" in tools:
        agents = _list_agents(permit, agent, session, tools["sessions_spawn"])
        afterwards = load_template(f"after_spawning_in_{role}", lean=lean) if "sessions_yield" in tools else ""
        parts.append(load_template("delegating", lean=lean).format(afterwards=afterwards, agents=agents))
    if "read" in tools and (skills := _list_skills(agent)):
        listed = "\n".join(f"- {name}: {description} (workspace/{path})" for name, description, path in skills)
        parts.append(load_template("skills").format(skills=listed))
    return "\n\n".join(part for part in (*parts, extra) if part)


def _list_agents(permit: Permit, lead: Agent, session: Session, spawn_tool: Tool) -> str:
    """List the agents that `lead` may spawn, and say which of them can spawn in turn."""
    others, child = permit.allowed_agents(lead), replace(session, depth=session.depth + 1)
    lines = [f"- {_format_agent(other.id, other.name)}: {other.description}".rstrip(": ") for other in others]
    leads = [
        each.id for each in others if permit.filter_tools(each, child, [spawn_tool]) and permit.allowed_agents(each)
    ]
    return "\n".join([*lines, f"Only {', '.join(leads)} can delegate." if leads else "None can delegate."])


def _list_skills(agent: Agent) -> list[Skill]:
    skills = find_skills(agent.workspace, agent.cwd)
    _warn_once(agent.id, tuple(skills.problems))
    return skills.listed


@lru_cache(maxsize=256)
def _warn_once(agent: str, problems: tuple[str, ...]) -> None:
    for problem in problems:
        log.warning("agent %s: a skill is skipped: %s", agent, problem)


def format_member_message(member: Member, text: str, sources: Sources, *, at: float, zone: str) -> Part:
    """Format what a member wrote, with their name and the time. It is stored, so no later prompt differs."""
    sender = escape_tags(f"[{format_time(at, zone)}] {to_one_line(member.name, 80)}: ")
    return Part(escape_tags(text), sources, before=sender, reach="channel", verbatim=True)


def format_references(incoming: IncomingMessage, sources: Sources, replied: Sources) -> list[Part]:
    """Format the messages that this one replies to or forwards, and the people whom it mentions.

    `sources` are its own, and `replied` those of the message that it replies to.
    """
    blocks = [make_tagged_part("forwarded", forward.text, sources, reach="channel") for forward in incoming.forwards]
    if msg := incoming.reply_to:
        at = format_time(msg.sent_at) if msg.sent_at else ""
        blocks.append(
            make_tagged_part(
                "replied_to", msg.text, replied, reach="channel", verbatim=not msg.ours, author=msg.author_name, at=at
            )
        )
    if incoming.user_names:
        names = "\n".join(f"<@{user}> is {name}" for user, name in incoming.user_names.items())
        blocks.append(make_tagged_part("mentioned", names, sources, reach="channel"))
    return blocks


def format_outcome(run: Run, files: Iterable[File], tokens: int, sources: Sources, reach: Reach = "asker") -> Parts:
    """Format a child's result for the model that reads it, in about `tokens` tokens at most."""
    text = "\n".join(part for part in (run.reason, shorten_text(run.result, tokens)) if part) or "(no output)"
    if names := ", ".join(file.name for file in files):
        text += f"\nFiles: {names}"
    agent = _format_agent(run.agent, run.agent_name)
    opening = format_opening_tag("outcome", run=f"#{run.number}", agent=agent, status=run.status).removesuffix(">")
    # As a `request`, the task would count as said to whichever member's turn reads this.
    quoted = tuple(source._replace(kind="answer") for source in run.sources)
    return (
        Part(f'{opening} task="', BOT, end="", reach=reach),
        Part(escape_attribute(_describe_task(run)), quoted, end="", reach=reach),
        Part('">', BOT, end="\n", reach=reach),
        Part(escape_tags(text), sources, end="\n", reach=reach),
        Part("</crew:outcome>", BOT, reach=reach),
    )


def format_active_children(runs: Iterable[Run]) -> list[Part]:
    def describe(run: Run) -> Part:
        line = f"#{run.number} {_format_agent(run.agent, run.agent_name)}, {run.status}: {_describe_task(run)}"
        return Part(escape_tags(line), run.sources)

    return wrap_parts("active_children", map(describe, runs))


def _format_agent(agent: str, name: str) -> str:
    """Return an agent's id, with the name by which members know it."""
    return agent if name in ("", agent) else f"{agent} ({name})"


def _describe_task(run: Run) -> str:
    return (
        f"{run.name} ({run.label})" if run.name and run.label else run.name or run.label or to_one_line(run.task, 100)
    )


def format_time(seconds: float, zone: str = "UTC") -> str:
    """Format a time with its zone and its weekday, which a model cannot work out by itself."""
    return f"{datetime.fromtimestamp(seconds, get_zone(zone)):%a %Y-%m-%d %H:%M} {zone}"


def format_place(place: Place, about: ChannelInfo) -> str:
    """Describe a place: its server, channel, topic, thread and tags."""
    if place.kind is PlaceKind.DM:
        return "A direct message"
    facts = {
        "Server": place.guild_name,
        "Channel": f"#{name}" if (name := place.parent_name if place.parent else place.name) else "",
        "Topic": to_one_line(about.topic, _TOPIC_CHARACTERS),
        _KINDS.get(place.kind, "Thread"): place.name if place.parent else "",
        "Tags": ", ".join(about.tags),
    }
    return "\n".join(f"{key}: {value}" for key, value in facts.items() if value)


def format_place_name(place: Place) -> str:
    if place.parent:
        return f'the thread "{place.name}"' if place.name else "a thread"
    return f"#{place.name}" if place.name else "this DM"


def format_chat_message(
    msg: ChatMessage, sources: Sources, names: Mapping[str, str], limit: int | None = None, after: str = ""
) -> Part:
    """Format one message of a channel's history, with its time and author."""
    text = msg.text
    if limit and len(text) > limit:
        text = f"{text[:limit]}… [cut: the whole is messageId {msg.id}]"
    text = indent_lines(MENTION.sub(lambda match: names.get(match[0], match[0]), text))
    sender = f"[{format_time(msg.sent_at)}] {to_one_line(msg.author_name, 80)}: "
    return Part(escape_tags(text), sources, escape_tags(sender), escape_tags(after), verbatim=not msg.ours)
