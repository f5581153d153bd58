"""One Discord server, held as the JSON objects that the API sends. Nothing here sends an event."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .api import (
    FORUM,
    OBFUSCATED,
    PRIVATE_THREAD,
    REQUIRE_TAG,
    TEXT,
    THREAD,
    VOICE,
    Json,
    snowflake,
    timestamp,
    user_object,
)
from .permissions import EVERYTHING, MEMBER, PERMISSIONS, bits, overwritten

if TYPE_CHECKING:
    from .state import State


class Guild:
    """Roles and members are the server's own; users, channels, posts and webhooks are those of all servers."""

    def __init__(self, state: State, name: str, owner: str | None = None) -> None:
        self.id, self.name, self._state = snowflake(), name, state
        self.users, self.channels, self.posts, self.webhooks = state.users, state.channels, state.posts, state.webhooks
        self.channel, self.post, self.dm_with = state.channel, state.post, state.dm_with
        self.unindexed_searches, self.index_retry_after = 0, 0
        self.members: dict[str, Json] = {}
        self.roles: dict[str, Json] = {}
        self.add_role("@everyone", MEMBER, id=self.id)
        self.owner = self.join(owner) if owner else self.add_user("owner")
        state.guilds[self.id] = self

    def add_role(self, name: str, permissions: list[str], **extra: Any) -> str:
        role = {
            "id": snowflake(), "name": name, "permissions": str(bits(permissions)), "color": 0,
            "colors": {"primary_color": 0, "secondary_color": None, "tertiary_color": None},
            "position": len(self.roles), "hoist": False, "icon": None, "unicode_emoji": None,
            "managed": False, "mentionable": True, "flags": 0, **extra,
        }  # fmt: skip
        self.roles[role["id"]] = role
        return role["id"]

    def add_user(self, name: str, roles: tuple[str, ...] = (), *, bot: bool = False) -> str:
        user = snowflake()
        self.users[user] = user_object(user, name, bot=bot)
        return self.join(user, roles)

    def join(self, user: str, roles: tuple[str, ...] = ()) -> str:
        self.members[user] = {
            "user": self.users[user], "roles": list(roles), "joined_at": timestamp(),
            "deaf": False, "mute": False, "flags": 0, "avatar": None, "banner": None, "nick": None,
            "pending": False, "premium_since": None, "communication_disabled_until": None,
        }  # fmt: skip
        return user

    def invite_bot(self, bot: str, permissions: list[str]) -> None:
        self.join(bot, (self.add_role(self.users[bot]["username"], permissions, managed=True, tags={"bot_id": bot}),))

    def add_channel(self, name: str, type: int = TEXT, **extra: Any) -> str:
        channel = {
            "id": snowflake(), "type": type, "guild_id": self.id, "name": name, "flags": 0,
            "position": len(self.channels), "permission_overwrites": [], "parent_id": None,
            "nsfw": False, "last_message_id": None, "rate_limit_per_user": 0, **extra,
        }  # fmt: skip
        self.channels[channel["id"]] = channel | ({"bitrate": 64000, "user_limit": 0} if type == VOICE else {})
        return channel["id"]

    def add_forum(self, name: str, tags: tuple[str, ...] = (), *, require_tag: bool = False) -> str:
        available = [
            {"id": snowflake(), "name": tag, "moderated": False, "emoji_id": None, "emoji_name": None} for tag in tags
        ]
        return self.add_channel(name, FORUM, available_tags=available, flags=REQUIRE_TAG if require_tag else 0)

    def tag(self, forum: str, name: str) -> str:
        return next(tag["id"] for tag in self.channels[forum]["available_tags"] if tag["name"] == name)

    def add_thread(self, parent: str, name: str, owner: str, **extra: Any) -> str:
        metadata = {
            "archived": False, "locked": False, "auto_archive_duration": 1440,
            "archive_timestamp": timestamp(), "create_timestamp": timestamp(),
        }  # fmt: skip
        fields = {"type": THREAD, "message_count": 0, "member_count": 1, "total_message_sent": 0, **extra}
        thread = self.add_channel(name, parent_id=parent, owner_id=owner, thread_metadata=metadata, **fields)
        self._state.thread_members[thread] = {owner}
        if self.channels[parent]["type"] == FORUM:
            self.channels[parent]["last_message_id"] = thread
        return thread

    @property
    def threads(self) -> list[Json]:
        return [c for c in self.channels.values() if "thread_metadata" in c and c["guild_id"] == self.id]

    def permissions(self, user: str, channel: Json | None = None) -> int:
        """At server level, or in a channel. A thread has its parent's overwrites."""
        if user not in self.members:
            return 0
        roles, granted = self.members[user]["roles"], 0
        for role in [self.id, *roles]:
            granted |= int(self.roles[role]["permissions"])
        if user == self.owner or granted & PERMISSIONS["administrator"]:
            return EVERYTHING
        if channel is None:
            return granted
        source = self.channels[channel["parent_id"]] if "thread_metadata" in channel else channel
        granted = overwritten(granted, source["permission_overwrites"], [[self.id], roles, [user]])
        uninvited = channel["type"] == PRIVATE_THREAD and user not in self._state.thread_members[channel["id"]]
        if not granted & PERMISSIONS["view_channel"] or (uninvited and not granted & PERMISSIONS["manage_threads"]):
            return 0
        return granted

    def as_dispatched(self, channel: Json, bot: str) -> Json:
        """Of a channel that a bot cannot view, the gateway gives neither the name nor the overwrites."""
        if self.permissions(bot, channel):
            return channel
        closed = {"id": self.id, "type": 0, "allow": "0", "deny": str(PERMISSIONS["view_channel"])}
        return channel | {"name": "___hidden___", "flags": OBFUSCATED, "permission_overwrites": [closed]}

    def as_created(self, bot: str, *, all_members: bool = False) -> Json:
        """The GUILD_CREATE payload: like Discord's, it leaves out archived threads and those the bot cannot see."""
        channels = [c for c in self.channels.values() if c.get("guild_id") == self.id and "thread_metadata" not in c]
        threads = [t for t in self.threads if not t["thread_metadata"]["archived"] and self.permissions(bot, t)]
        return {
            "id": self.id, "name": self.name, "owner_id": self.owner, "icon": None,
            "roles": list(self.roles.values()), "emojis": [], "stickers": [], "features": [],
            "channels": [self.as_dispatched(channel, bot) for channel in channels],
            "threads": threads, "member_count": len(self.members),
            "members": list(self.members.values()) if all_members else [self.members[bot]],
            "large": False, "unavailable": False, "joined_at": timestamp(), "premium_tier": 0,
            "voice_states": [], "presences": [], "preferred_locale": "en-US",
        }  # fmt: skip
