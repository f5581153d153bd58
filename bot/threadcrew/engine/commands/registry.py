"""Collects the commands and groups of the modules listed here, in the order that they are written."""

from threadcrew.core.chat.commands import Catalog, Group
from threadcrew.engine.helpdesk import buttons as helpdesk
from threadcrew.engine.memory import commands as memory
from threadcrew.engine.publishing import buttons as publishing
from threadcrew.engine.schedules import commands as schedules

from . import help_pages, moderation, options, run_info, run_start, run_steer, run_stop, thread_focus, usage_report
from .declaration import Declaration

_MODULES = (
    options,
    run_start,
    run_info,
    run_steer,
    run_stop,
    thread_focus,
    help_pages,
    moderation,
    usage_report,
    memory,
    schedules,
    helpdesk,
    publishing,
)
_FOUND = [value for module in _MODULES for value in vars(module).values()]

DECLARATIONS = {each.signature.name: each for each in _FOUND if isinstance(each, Declaration)}
CATALOG = Catalog(
    (each.signature for each in _FOUND if isinstance(each, Declaration)),
    (each for each in _FOUND if isinstance(each, Group)),
)
