"""The line that stands for an old tool output, and the tool that brings the output back.

It comes from the transcript, so it needs no file tools and no working directory.
"""

from dataclasses import replace

from pydantic import Field

from threadcrew.core.errors import Refusal
from threadcrew.core.tools import Arguments, Caller, Tool, define
from threadcrew.core.transcript import Message
from threadcrew.store.sessions import Entry, Transcript

NAME = "read_output"


class ReadOutput(Arguments):
    """Show an old tool output again, as it was then."""

    id: int = Field(ge=0, lt=2**63)


def line_for(entry: Entry) -> Message:
    size = len(entry.message.text)
    return replace(entry.message, text=f"[Old output, {size} characters. To see it again: {NAME} with id {entry.id}.]")


def output_tool(transcript: Transcript) -> Tool:
    async def read_output(caller: Caller, given: ReadOutput) -> str:
        entry = transcript.kept(caller.session.key, given.id)
        if entry is None or entry.message.role != "tool":
            raise Refusal(f"This session has no output {given.id}.")
        return entry.message.text

    return define(NAME, ReadOutput, read_output, repeatable=True, overlaps=True)
