"""All that Discord knows, across servers, and how much of it a bot may see."""

import bisect
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from .api import DM, VOICE, ApiError, Json, snowflake, timestamp
from .guild import Guild
from .permissions import EVERYTHING, PERMISSIONS
from .posts import Post, number_components


@dataclass
class Application:
    """A bot's page in the developer portal."""

    owner: str
    message_content: bool = True
    server_members: bool = False
    logins_left: int = 999
    logins_reset_seconds: float = 86400

    @property
    def flags(self) -> int:
        return self.message_content << 19 | self.server_members << 15


class State:
    def __init__(self) -> None:
        self.guilds: dict[str, Guild] = {}
        self.applications: dict[str, Application] = {}
        self.users: dict[str, Json] = {}
        self.channels: dict[str, Json] = {}
        self.posts: dict[str, Post] = {}
        self.history: dict[str, list[Post]] = defaultdict(list)  # by channel, oldest first
        self.webhooks: dict[str, Json] = {}
        self.thread_members: dict[str, set[str]] = {}
        self.closed_dms: set[str] = set()

    def guild(self, id: str, bot: str) -> Guild:
        if id not in self.guilds or bot not in self.guilds[id].members:
            raise ApiError(404, 10004, "Unknown Guild")
        return self.guilds[id]

    def guilds_of(self, user: str) -> list[Guild]:
        return [guild for guild in self.guilds.values() if user in guild.members]

    def channel(self, id: str) -> Json:
        if id not in self.channels:
            raise ApiError(404, 10003, "Unknown Channel")
        return self.channels[id]

    def post(self, id: str, channel: str | None = None) -> Post:
        """A message; asked for through a channel, it must be a public one of that channel."""
        post = self.posts.get(id)
        if not post or post.deleted or (channel and (post.channel != channel or post.ephemeral)):
            raise ApiError(404, 10008, "Unknown Message")
        return post

    def dm_with(self, user: str) -> str:
        for channel in self.channels.values():
            if channel["type"] == DM and channel["recipients"][0]["id"] == user:
                return channel["id"]
        dm = snowflake()
        self.channels[dm] = {
            "id": dm,
            "type": DM,
            "recipients": [self.users[user]],
            "last_message_id": None,
            "flags": 0,
        }
        return dm

    def permissions(self, user: str, channel: Json) -> int:
        return EVERYTHING if channel["type"] == DM else self.guilds[channel["guild_id"]].permissions(user, channel)

    def may(self, user: str, channel: Json, permission: str) -> bool:
        return bool(self.permissions(user, channel) & PERMISSIONS[permission])

    def require(self, user: str, channel_id: str, *permissions: str) -> Json:
        """The channel, if the user can see it and has these permissions there."""
        channel = self.channel(channel_id)
        if not self.may(user, channel, "connect" if channel["type"] == VOICE and permissions else "view_channel"):
            raise ApiError(403, 50001, "Missing Access")
        if not all(self.may(user, channel, permission) for permission in permissions):
            raise ApiError(403, 50013, "Missing Permissions")
        return channel

    def mentions(self, content: str) -> Json:
        users = [self.users[who] for who in dict.fromkeys(re.findall(r"<@!?(\d+)>", content)) if who in self.users]
        return {"mentions": users, "mention_roles": re.findall(r"<@&(\d+)>", content)}

    def add_post(self, channel: str, author: Json, body: Json, *, by_bot: bool, ago: float = 0, **extra: Any) -> Post:
        place, content = self.channel(channel), body.get("content") or ""
        data = {
            "id": snowflake(ago), "channel_id": channel, "author": author, "content": content,
            "timestamp": timestamp(ago), "edited_timestamp": None, "tts": False, "type": 0,
            "mention_everyone": False, "pinned": False, "attachments": [], "flags": body.get("flags") or 0,
            "embeds": body.get("embeds") or [], "components": body.get("components") or [],
            **self.mentions(content), **extra,
        }  # fmt: skip
        if reference := body.get("message_reference"):
            target = self.posts.get(str(reference["message_id"]))
            if target and not target.deleted and target.channel == channel:
                link = {"type": 0, "message_id": target.id, "channel_id": target.channel}
                data |= {"type": 19, "message_reference": link, "referenced_message": target.data}
            elif reference.get("fail_if_not_exists", True):
                raise ApiError(400, 50035, "Invalid Form Body: message_reference: Unknown message")
        number_components(data["components"])
        post = self.posts[data["id"]] = Post(data, by_bot)
        bisect.insort(self.history[channel], post, key=lambda earlier: int(earlier.id))
        place["last_message_id"] = self.history[channel][-1].id
        return post

    def as_event(self, post: Post) -> Json:
        """A message as the gateway sends it. REST leaves out the server and the author's roles."""
        channel = self.channel(post.channel)
        event = {**post.data, "channel_type": channel["type"]}
        if guild := self.guilds.get(channel.get("guild_id", "")):
            event["guild_id"] = guild.id
            if "webhook_id" not in event and (member := guild.members.get(event["author"]["id"])):
                event["member"] = {key: value for key, value in member.items() if key != "user"}
        return event

    def without_content(self, message: Json, bot: str) -> Json:
        """A message as a bot without the Message Content intent gets it."""
        if replied_to := message.get("referenced_message"):
            message = message | {"referenced_message": self.without_content(replied_to, bot)}
        involved = [user["id"] for user in (message["author"], *message["mentions"])]
        if bot in involved or self.channel(message["channel_id"])["type"] == DM:
            return message
        emptied = {"content": "", "embeds": [], "attachments": [], "components": []}
        snapshots = [{"message": snapshot["message"] | emptied} for snapshot in message.get("message_snapshots", [])]
        return message | emptied | ({"message_snapshots": snapshots} if snapshots else {})

    def as_fetched(self, post: Post, bot: str) -> Json:
        return post.data if self.applications[bot].message_content else self.without_content(post.data, bot)
