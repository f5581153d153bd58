"""A forum or channel in which the agent answers each new post unasked, from the documents."""

from threadcrew.config.settings import Settings
from threadcrew.features import Manifest


def _has_help_desk(settings: Settings) -> bool:
    guilds = (guild for account in settings.accounts.values() for guild in account.guilds.values())
    return any(channel.helpdesk for guild in guilds for channel in guild.channels.values())


MANIFEST = Manifest(is_used=_has_help_desk, tables=("tickets",))
