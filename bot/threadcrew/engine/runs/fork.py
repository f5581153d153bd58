"""Gives a new child a copy of the conversation that it was started from."""

from dataclasses import replace

from threadcrew.core.llm import compaction
from threadcrew.core.llm.models import ModelTraits
from threadcrew.core.llm.parts import make_tagged_part
from threadcrew.core.llm.transcript import Message
from threadcrew.core.policy import views
from threadcrew.core.records import Run, Session, TranscriptEntry
from threadcrew.core.sources import make_source
from threadcrew.engine.crew import Crew


def fork_session(crew: Crew, source: Session, target: Session, parent: Run | None, traits: ModelTraits) -> None:
    """Copy as much of the source's transcript as leaves the child half its context to work in.

    Of other members' turns it gets what the channel shows. The copies keep their sources, so each of the child's
    prompts and logs asks the audience rule about them.
    """
    store = crew.store
    source = store.sessions[source.key]  # an erasure may have taken its summary
    copies = [
        copy for entry in store.transcript.window(source, target.owner) if (copy := _copy_entry(entry, target, parent))
    ]
    shown = views.render(copies, views.OPERATOR)
    room = compaction.count_available_tokens(traits, overhead=0) // 2
    start = compaction.find_tail_start([each.message for each in shown], room, len(shown))
    kept = [each.entry for each in shown[start:]]
    first = replace(source, window_start=kept[0].id) if kept else source
    lead = [store.transcript.find_compacted_place(first), _copy_summary(source)]
    place_entry = 0
    for entry in (*filter(None, lead), *kept):
        stored = store.transcript.add(replace(entry, id=0, session=target.key, run=None, created_at=0))
        place_entry = stored.id if entry.id and entry.id == source.place_entry else place_entry
    store.sessions.update(
        target,
        place_description=source.place_description if place_entry else "",
        place_entry=place_entry,
        last_seen_message=source.last_seen_message,
    )


def _copy_entry(entry: TranscriptEntry, target: Session, parent: Run | None) -> TranscriptEntry | None:
    if entry.origin.kind == "turn" and entry.origin.member != target.owner:
        return views.keep_shared(entry)
    keeps_excerpts = entry.origin.kind != "turn" or (parent is not None and entry.run == parent.id)
    parts = tuple(part for part in entry.parts if keeps_excerpts or part.reach != "turn")
    # Signed reasoning is valid only in the conversation that produced it.
    return replace(entry, message=replace(entry.message, reasoning=""), parts=parts)


def _copy_summary(source: Session) -> TranscriptEntry | None:
    if not source.summary:
        return None
    origin = make_source("summary", source.key, "", source.place)
    part = make_tagged_part("earlier", source.summary, (origin, *source.summary_reads), reach="channel")
    return TranscriptEntry(session=source.key, run=None, message=Message("user"), parts=(part,), origin=origin)
