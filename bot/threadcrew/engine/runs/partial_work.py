"""What there is to show of a run that has no answer."""

from collections import Counter

from threadcrew.core.records import Run
from threadcrew.core.speech import spoken, spoken_so_far, written_calls
from threadcrew.core.status import Status
from threadcrew.core.text import clip

from ..crew import Crew
from ..text import wording

_CHARACTERS = 3000
_ENTRIES = 100


def streamed_text(crew: Crew, run: Run) -> str:
    """What people may see of the reply that is arriving."""
    return spoken_so_far(crew.scheduler.streamed(run), starts_in_reasoning=run.model in crew.starts_in_reasoning)


def its_own(crew: Crew, run: Run) -> str:
    """The tools that it called, and its last words, down to those that were still streaming."""
    entries = crew.store.transcript.last(run.session, _ENTRIES) if run.started_at else []
    own = [entry.message for entry in entries if entry.run == run.id and entry.message.role == "assistant"]
    texts, tools = [streamed_text(crew, run)], [tool.spec.name for tool in crew.tools]
    said = (spoken(each.text, tools) for each in reversed(own) if each.calls or not written_calls(each.text, tools))
    for text in filter(None, said):
        if any(texts) and len(text) + sum(map(len, texts)) > _CHARACTERS:
            break
        texts.insert(0, text)
    calls = Counter(clip(call.name, 40) for message in own for call in message.calls)
    used = "-# Tools called: " + ", ".join(f"{name} ×{count}" for name, count in calls.most_common(8)) if calls else ""
    return "\n".join(text for text in (used, *texts) if text)


def its_childrens(orchestrator: Run, children: list[Run]) -> list[str]:
    """They report to nobody else. Why they ended is left out where the orchestrator's own ending explains it."""
    if orchestrator.status is Status.DONE:
        return [f"{wording.headline(run)}\n{wording.body(run)}" for run in children if run.result or run.reason]
    return [f"{wording.headline(run)}\n{run.result}" for run in children if run.result]
