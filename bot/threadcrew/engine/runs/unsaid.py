"""Keeps what a model wrote beside its tool calls until the run next speaks, since it may be the answer."""

from threadcrew.core import remarks
from threadcrew.core.records import Kind, Run
from threadcrew.core.speech import spoken
from threadcrew.core.transcript import Message

from ..crew import Crew

MAX_REMARKS = 20


def note(crew: Crew, run: Run, entry: int, reply: Message) -> None:
    """`entry` is the reply's place in the transcript."""
    if run.said_until < run.steps and remarks.says_something(spoken(reply.text)):
        crew.store.runs.update(run, unsaid=(*run.unsaid, entry)[-MAX_REMARKS:])


def take(crew: Crew, run: Run, last: str, *more_remarks: str) -> str:
    """What to say now, in the transaction that says it, when the model's latest words are `last`."""
    entries = filter(None, map(crew.store.transcript.get, run.unsaid))
    text = remarks.with_answers([*(spoken(entry.message.text) for entry in entries), *more_remarks], last)
    if run.kind is Kind.TURN and run.said_until and crew.store.runs.children(run.id):
        text = remarks.without_repeats(text, crew.store.posts.said_by(run.session, run.id))  # before it yielded
    crew.store.runs.update(run, unsaid=(), said_until=run.steps)
    return text


def take_in_passing(crew: Crew, run: Run, last: str) -> str:
    """A child without a thread says nothing before its result."""
    has_voice = run.kind is Kind.TURN or crew.store.sessions[run.session].thread
    return take(crew, run, last) if has_voice else ""


def take_with_question(crew: Crew, run: Run, question: str) -> str:
    """What a question refers to must be there when it is asked."""
    if not question:
        return ""
    step = crew.store.steps.get(run.id)
    return take(crew, run, question, spoken(step.reply.text) if step and run.said_until < run.steps else "")
