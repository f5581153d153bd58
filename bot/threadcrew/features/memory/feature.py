"""Plugs memory into the engine."""

from threadcrew.engine.feature import Feature
from threadcrew.store.table_rules import Kept, TableRule

from . import commands, recall, rules, tools

FEATURE = Feature(
    name="memory",
    tables=(
        TableRule(
            "memories",
            erase=rules.erase_members_memories,
            expire=Kept("a memory lasts until it is erased"),
            export=rules.export_memories,
        ),
    ),
    commands=(commands,),
    help=commands.describe_help,
    tools=tools.make_memory_tools,
    instructions=tools.advise_on_documents,
    context=recall.recall_for_prompt,
)
