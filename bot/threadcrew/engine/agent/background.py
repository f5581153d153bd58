"""What a model is shown beside a request and never finds in the transcript: memories, and a help desk's documents."""

from dataclasses import replace

from threadcrew.core.tools import RunContext
from threadcrew.core.transcript import Message

from ..crew import Crew
from ..helpdesk import briefing
from ..memory import recall


async def gather(crew: Crew, context: RunContext) -> str:
    parts = [await briefing.for_prompt(crew, context), await recall.for_prompt(crew, context)]
    return "".join(f"{part}\n\n" for part in parts if part)


def beside_request(messages: list[Message], background: str) -> list[Message]:
    """In the last message from a person, so that all before it can stay in a provider's cache."""
    for index in reversed(range(len(messages) if background else 0)):
        if (message := messages[index]).role == "user":
            return [*messages[:index], replace(message, text=background + message.text), *messages[index + 1 :]]
    return messages
