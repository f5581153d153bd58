"""Plugs the help desk into the engine."""

from threadcrew.engine.feature import Feature
from threadcrew.store.table_rules import OfMember, OlderThan, TableRule

from . import commands, context, replies, rules

FEATURE = Feature(
    name="helpdesk",
    tables=(TableRule("tickets", erase=OfMember("author"), expire=OlderThan("touched_at")),),
    commands=(commands,),
    help=rules.describe_help,
    context=context.search_for_prompt,
    decorate=replies.decorate_answer,
    watches=rules.is_help_desk,
    on_message=rules.track_message,
    on_deleted=rules.mark_deleted,
    on_unanswered=replies.offer_after_refusal,
    on_run_end=replies.offer_after_run,
    on_stop_command=rules.silence_ticket,
)
