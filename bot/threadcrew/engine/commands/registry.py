"""The modules that declare commands. Their commands and groups are collected in the order that they are written."""

from threadcrew.core.commands import Catalog, Group

from ..declaring import options
from ..declaring.declaration import Declaration
from ..helpdesk import buttons as helpdesk
from ..memory import commands as memory
from ..publishing import buttons as publishing
from ..schedules import commands as schedules
from . import answering, asking, focusing, guidance, moderation, runs, starting, stopping, usage, viewing

_MODULES = (
    options,
    starting,
    asking,
    viewing,
    runs,
    stopping,
    answering,
    focusing,
    guidance,
    moderation,
    usage,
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
