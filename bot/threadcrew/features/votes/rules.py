"""Records answers as they are given, and turns reactions to them into votes."""

import hashlib
from contextlib import suppress

from threadcrew.config.errors import ConfigError
from threadcrew.config.personas import read_persona
from threadcrew.core.chat.incoming import Reaction
from threadcrew.core.chat.posts import Envelope, Post, Purpose
from threadcrew.core.records import Run, RunKind
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import permissions

from .tables import Answer, Answers, Period, Periods, Vote, Votes

IS_UP = {"👍": True, "👎": False}  # a skin tone may follow


def note_result(crew: Crew, post: Post, run: Run) -> Post:
    """Record the run whose answer or result this is, and leave the post as it is."""
    _record_answer(crew, run, answered=run.status is Status.DONE)
    return post


def note_turn_end(crew: Crew, run: Run) -> None:
    """Record a turn that may have posted nothing, so that its post counts in the right period."""
    if run.kind is RunKind.TURN and run.status is not Status.KILLED:
        answer = _record_answer(crew, run, answered=False)
        if not answer.answered:
            crew.store[Answers].note_on_post(answer)


def count_reaction(crew: Crew, reaction: Reaction, envelope: Envelope) -> None:
    """Store or withdraw the vote that a reaction is. A blocked member has none."""
    store, is_up = crew.store, IS_UP.get(reaction.emoji[:1])
    store[Votes].withdraw(reaction)  # also before adding, since each of the bot's accounts hears of it
    if not reaction.added or is_up is None or (run := _find_answering_run(crew, envelope)) is None:
        return
    if reaction.member in store.servers.get_or_default(run.guild).blocked:
        return
    store[Votes].add(
        Vote(
            answer=_record_answer(crew, run, answered=run.status is Status.DONE).id,
            member=reaction.member,
            guild=run.guild,
            channel=envelope.channel,
            message=reaction.message,
            emoji=reaction.emoji,
            is_up=is_up,
        )
    )


def withdraw_blocked(crew: Crew, guild: str | None) -> None:
    """Delete the votes that blocked members cast before their block."""
    if guild and (blocked := crew.store.servers.get_or_default(guild).blocked):
        crew.store[Votes].withdraw_all_of(list(blocked), guild)


def _find_answering_run(crew: Crew, envelope: Envelope) -> Run | None:
    """Return the run whose answer or result the post shows. Cards, questions and the bot's own notices show none."""
    run = crew.store.runs.get(envelope.run)
    if run is None or envelope.purpose in (Purpose.CARD, Purpose.QUESTION):
        return None
    # A threaded result is announced with an excerpt, which is a quote.
    quoted = [source for quote in envelope.quotes for source in quote.sources if envelope.purpose is Purpose.RESULT]
    return run if any(source.id == run.answer_source.id for source in (*envelope.sources, *quoted)) else None


def _record_answer(crew: Crew, run: Run, *, answered: bool) -> Answer:
    answers = crew.store[Answers]
    if answer := answers.find_by_run(run.id):
        if answered and not answer.answered:
            answers.mark_answered(answer)
        return answer
    request, period = crew.store.requests[run.request], _get_period(crew, run)
    post = request.place.channel if request.place.parent else request.message or run.id
    return answers.add(
        Answer(run=run.id, period=period.id, member=run.member, guild=run.guild, post=post, answered=answered)
    )


def _get_period(crew: Crew, run: Run) -> Period:
    """Return the current period of the run's agent, which begins now if its models or its persona have changed.

    The models are the config's, or the tier's. With those that were called, each fallback would begin one.
    """
    agent, tier, tier_model = crew.settings.agents.get(run.agent), "", None
    if crew.settings.tiers and agent and not agent.acp:
        own = permissions.get_run_permit(crew, run).tier
        tier, tier_model = own.name if own.model else "", own.model
    latest = crew.store[Periods].latest_of(run.agent, tier)
    known = (latest.model, latest.child_model, latest.persona) if latest else ("", "", "")
    model, child_model, persona = known
    if agent:
        model, child_model = (tier_model or agent.model).primary, (tier_model or agent.child_model).primary
        with suppress(ConfigError):  # the run has reported that
            persona = hashlib.sha256(read_persona(agent).encode()).hexdigest()[:8]
    if latest and known == (model, child_model, persona):
        return latest
    return crew.store[Periods].add(
        Period(agent=run.agent, tier=tier, model=model, child_model=child_model, persona=persona)
    )
