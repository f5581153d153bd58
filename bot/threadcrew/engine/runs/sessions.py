"""Opens sessions: a channel's, a child's, and a fork."""

from dataclasses import replace

from threadcrew.config.settings import Agent
from threadcrew.core import compaction
from threadcrew.core.people import Member, Place, PlaceKind
from threadcrew.core.records import Session, channel_session_key

from ..crew import Crew
from ..provenance import pass_words


def is_sandboxed(crew: Crew, agent: Agent, depth: int) -> bool:
    mode = agent.sandbox.mode or "all"
    return not agent.acp and (mode == "all" or (mode == "non-main" and depth > 0)) and crew.workdirs.can_sandbox


def of_channel(crew: Crew, agent: Agent, place: Place, member: Member) -> Session:
    """The agent's session here, which the member now takes part in."""
    store, key = crew.store, channel_session_key(agent.id, place, member)
    owner = member.id if place.kind is PlaceKind.DM else ""
    session = store.sessions.get(key) or store.sessions.add(Session(key=key, agent=agent.id, place=place, owner=owner))
    store.sessions.update(session, sandboxed=is_sandboxed(crew, agent, 0), place=place, touched_at=crew.clock.now())
    pass_words(crew, key, members=[member.id])
    return session


def fork(crew: Crew, source: Session, target: Session, agent: Agent, model: str) -> None:
    """Copy as much of the source's transcript as leaves the child half its context to work in."""
    messages = [entry.message for entry in crew.store.transcript.window(source)]
    room = compaction.room(crew.models.traits(agent, model), overhead=0) // 2
    kept = messages[compaction.tail_start(messages, room, len(messages)) :]
    # Signed reasoning is valid only in the conversation that produced it.
    copies = [replace(message, reasoning="") for message in compaction.squeeze(kept, room)]
    crew.store.transcript.append(target.key, None, copies)
    crew.store.sessions.update(target, summary=source.summary, scene=source.scene, seen_until=source.seen_until)
    pass_words(crew, target.key, sessions=[source.key])
