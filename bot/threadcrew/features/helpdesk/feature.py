"""Plugs the help desk into the engine."""

from threadcrew.engine.feature import Feature

from . import commands, context, rules
from .tables import Tickets

FEATURE = Feature(
    name="helpdesk",
    tables=(Tickets,),
    commands=(commands,),
    context=context.search_for_prompt,
    decorate=commands.add_buttons,
    watches=rules.is_help_desk,
    on_message=rules.track_message,
    on_stop_command=rules.silence_ticket,
)
