"""Plugs webhooks into the engine."""

from threadcrew.engine.feature import Feature
from threadcrew.store.table_rules import Kept, TableRule

from . import listener, outcomes, rules

FEATURE = Feature(
    name="webhooks",
    tables=(TableRule("hook_counts", erase=Kept("it names no member"), expire=outcomes.expire_counts),),
    listen=listener.listen,
    hook_names=rules.list_hook_names,
)
