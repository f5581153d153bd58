"""Plugs the help desk into the engine."""

from threadcrew.engine.feature import Feature
from threadcrew.store.table_rules import OfMember, OlderThan, TableRule

from . import commands, context, rules

FEATURE = Feature(
    name="helpdesk",
    tables=(TableRule("tickets", erase=OfMember("author"), expire=OlderThan("touched_at")),),
    commands=(commands,),
    context=context.search_for_prompt,
    decorate=commands.add_buttons,
    watches=rules.is_help_desk,
    on_message=rules.track_message,
    on_stop_command=rules.silence_ticket,
)
