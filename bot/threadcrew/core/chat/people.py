"""Members, and the places in which they talk to the bot."""

from dataclasses import replace
from enum import StrEnum, auto

from threadcrew.core.i18n import _
from threadcrew.core.immutable import immutable

AUTOMATION_ID = "0"  # stands for a member in the runs of webhooks and of the config's jobs
HOOK_PREFIX, JOB_PREFIX = "hook:", "job:"  # of such a member's username


class PlaceKind(StrEnum):
    CHANNEL = auto()
    THREAD = auto()
    PRIVATE_THREAD = auto()
    FORUM_POST = auto()
    DM = auto()


@immutable(kw_only=True)
class Place:
    """A channel, thread or DM, as one bot account sees it. A DM has no guild; only a thread has a parent."""

    account: str
    channel: str
    kind: PlaceKind = PlaceKind.CHANNEL
    name: str = ""
    guild: str = ""
    guild_name: str = ""
    parent: str = ""
    parent_name: str = ""
    author: str = ""  # who opened a thread, and so wrote its name; nobody for one of the bot's
    opened_at: float = 0  # when they did
    unnamed: bool = False  # Discord withholds the name of the channel, or of a thread's parent
    mute: str = ""  # why the bot cannot post here, where the surface knows beforehand
    with_owner: bool = False  # the application's owner owns this server, or has Manage Server in it

    def without_title(self) -> "Place":
        """Return the place as it is kept for long. A thread's name is somebody's words, which may be erased."""
        return replace(self, name="", author="", opened_at=0) if self.parent else self


@immutable(kw_only=True)
class Member:
    """A user, with the roles and rights that they have in one server."""

    id: str
    name: str
    username: str = ""  # unique, where `name` is whatever they choose to show
    roles: tuple[str, ...] = ()
    moderator: bool = False
    owner: bool = False  # of the bot's application
    bot: bool = False
    timed_out: bool = False  # by Discord's own Timeout

    @property
    def party(self) -> str:
        """Whom their share of anything counts for: their id, or else `hook:NAME` or `job:NAME` for automation."""
        return (self.id == AUTOMATION_ID and self.username) or self.id

    @property
    def mention(self) -> str:
        return format_mention(self.id)


def format_mention(member: str) -> str:
    """Return the Markdown that mentions a member, given their id."""
    return _("*automation*") if member == AUTOMATION_ID else f"<@{member}>"
