"""Plugs votes into the engine."""

from threadcrew.core.i18n import N_
from threadcrew.engine.feature import Feature
from threadcrew.store.retention import ANSWER_HAS_NO_TICKET
from threadcrew.store.table_rules import GoesWith, Kept, OfMember, OlderThan, TableRule

from . import commands, recount, rules

_SETTINGS_ONLY = Kept("it holds the names of models, and digests")
_BY_INDEX = "period IN (SELECT id FROM periods) AND answered IN (0, 1)"  # true of all, and how the index by age begins
_COUNTS_ONLY = Kept("it holds counts, and a trigger takes off each vote and ticket that is deleted")

FEATURE = Feature(
    name="votes",
    tables=(
        TableRule("votes", erase=OfMember("member"), expire=GoesWith("answers")),
        TableRule(
            "answers",
            erase=OfMember("member"),
            expire=OlderThan("created_at", where=f"{_BY_INDEX} AND {ANSWER_HAS_NO_TICKET}"),
        ),
        TableRule("periods", erase=_SETTINGS_ONLY, expire=_SETTINGS_ONLY),
        TableRule("daily_feedback", erase=_COUNTS_ONLY, expire=_COUNTS_ONLY),
    ),
    commands=(commands,),
    help=N_("**Feedback**\nReact to an answer with 👍 or 👎."),
    decorate=rules.note_result,
    on_run_end=rules.note_turn_end,
    on_reaction=rules.count_reaction,
    on_policy=rules.withdraw_blocked,
    on_gap=recount.note_gap,
    task=recount.recount_after_gaps,
)
