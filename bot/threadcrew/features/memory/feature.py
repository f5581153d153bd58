"""Plugs memory into the engine."""

from threadcrew.engine.feature import Feature

from . import commands, recall, tools
from .tables import Memories

FEATURE = Feature(
    name="memory",
    tables=(Memories,),
    commands=(commands,),
    help=commands.HELP,
    tools=tools.make_memory_tools,
    instructions=tools.advise_on_documents,
    context=recall.recall_for_prompt,
    words_of_others=recall.list_words_of_others,
)
