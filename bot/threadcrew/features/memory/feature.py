"""Plugs memory into the engine."""

from threadcrew.engine.feature import Feature
from threadcrew.store.table_rules import GoesWith, Kept, TableRule

from . import commands, recall, tools
from .tables import Memories

FEATURE = Feature(
    name="memory",
    tables=(
        TableRule(
            "memories",
            erase=lambda crew, erasure: crew.store[Memories].erase(erasure),
            expire=Kept("a memory lasts until it is erased"),
        ),
        TableRule("memory_contributors", erase=GoesWith("memories"), expire=GoesWith("memories")),
    ),
    commands=(commands,),
    help=commands.HELP,
    tools=tools.make_memory_tools,
    instructions=tools.advise_on_documents,
    context=recall.recall_for_prompt,
)
