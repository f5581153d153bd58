"""What the server's people say, see and change."""

from collections.abc import Iterable
from typing import Any

from .activity import PATIENCE_S
from .api import HAS_SNAPSHOT, PRIVATE_THREAD, Json, timestamp
from .controls import Controls
from .guild import Guild
from .permissions import bits
from .posts import Post

PNG = bytes.fromhex(  # one grey pixel
    "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b55"
    "0000000a49444154789c636800000082008177cd72b60000000049454e44ae426082"
)
SNAPSHOT = (
    "type", "content", "embeds", "attachments", "timestamp", "edited_timestamp", "flags", "mentions", "mention_roles",
    "components",
)  # fmt: skip


class World(Controls):
    def shown(self, text: str = "", channel: str | None = None) -> list[Post]:
        """The bot's public, undeleted messages that contain `text`."""
        posts = self.state.history[channel] if channel else self.state.posts.values()
        return [p for p in posts if p.by_bot and not (p.deleted or p.ephemeral) and text in p.text]

    async def sees(self, text: str, channel: str | None = None, timeout: float = PATIENCE_S) -> Post:
        return (await self.until(lambda: self.shown(text, channel), timeout, repr(text)))[0]

    def say(
        self, user: str, channel: str, text: str, *,
        reply_to: Post | None = None, files: dict[str, bytes] | None = None, ago: float = 0, **extra: Any,
    ) -> Post:  # fmt: skip
        """`ago` back-dates the message by that many seconds; `extra` sets fields such as `embeds` or `type`."""
        body: Json = {"content": text, "message_reference": reply_to and {"message_id": reply_to.id}}
        post = self.state.add_post(channel, self.state.users[user], body, by_bot=False, ago=ago, **extra)
        self.state.thread_members.get(channel, set()).add(user)
        self._invite_mentioned(post)
        self.rest.attach(post, files or {})
        self.rest.publish(post)
        return post

    def _invite_mentioned(self, post: Post) -> None:
        """A mention brings someone into a private thread, if they can view its channel."""
        place = self.state.channel(post.channel)
        for user in post.data["mentions"] if place["type"] == PRIVATE_THREAD else ():
            if self.state.may(user["id"], self.state.channel(place["parent_id"]), "view_channel"):
                self.add_to_thread(post.channel, user["id"])

    def add_to_thread(self, thread: str, user: str) -> None:
        if user not in self.thread_members(thread):
            self.thread_members(thread).add(user)
            self.gateway.dispatch("THREAD_CREATE", self.state.channel(thread), only=user)

    def ask(self, user: str, channel: str, text: str, **extra: Any) -> Post:
        """Say something that mentions the bot."""
        return self.say(user, channel, f"<@{self.bot}> {text}", **extra)

    def forward(self, user: str, channel: str, original: Post) -> Post:
        """A forward has no text of its own, and its snapshot names no author."""
        return self.say(
            user, channel, "", flags=HAS_SNAPSHOT,
            message_reference={"type": 1, "message_id": original.id, "channel_id": original.channel},
            message_snapshots=[{"message": {key: original.data[key] for key in SNAPSHOT}}],
        )  # fmt: skip

    def edit(self, post: Post, text: str, *, remove: Iterable[str] = ()) -> None:
        """Edit a member's message, and take off the attachments that `remove` names."""
        post.data["attachments"] = [file for file in post.data["attachments"] if file["filename"] not in remove]
        post.data |= {"content": text, "edited_timestamp": timestamp(), **self.state.mentions(text)}
        self.gateway.dispatch("MESSAGE_UPDATE", self.state.as_event(post))

    def react(self, user: str, post: Post, emoji: str, *, remove: bool = False) -> None:
        """Add a reaction, or with `remove` take it off."""
        reactors = post.reactors.setdefault(emoji, set())
        reactors.discard(user) if remove else reactors.add(user)
        post.data["reactions"] = [
            {"emoji": {"id": None, "name": name}, "count": len(who), "me": False}
            for name, who in post.reactors.items()
            if who
        ]
        guild = self.state.channel(post.channel).get("guild_id")
        data: Json = {"user_id": user, "channel_id": post.channel, "message_id": post.id, "burst": False, "type": 0}
        data |= {"emoji": {"id": None, "name": emoji}} | ({"guild_id": guild} if guild else {})
        if not remove:
            data["message_author_id"] = post.data["author"]["id"]
            data |= {"member": self.state.guilds[guild].members[user]} if guild else {}
        self.gateway.dispatch("MESSAGE_REACTION_REMOVE" if remove else "MESSAGE_REACTION_ADD", data)

    def unreact(self, user: str, post: Post, emoji: str) -> None:
        self.react(user, post, emoji, remove=True)

    def delete(self, post: Post) -> None:
        self.rest.delete(post)

    def delete_in_bulk(self, *posts: Post) -> None:
        """Delete messages of one channel with one event, as a moderator's purge does."""
        for post in posts:
            post.deleted = True
        channel = self.state.channel(posts[0].channel)
        where = {"channel_id": channel["id"], "guild_id": channel["guild_id"]}
        self.gateway.dispatch("MESSAGE_DELETE_BULK", {"ids": [post.id for post in posts], **where})

    def add_preview(self, post: Post, title: str) -> None:
        """Unfurl a link, which Discord reports as an update that leaves the time of the last edit as it is."""
        post.data["embeds"] = [{"type": "link", "title": title}]
        self.gateway.dispatch("MESSAGE_UPDATE", self.state.as_event(post))

    def overwrite(self, channel: str, target: str, *, allow: Iterable[str] = (), deny: Iterable[str] = ()) -> None:
        """Set a channel's overwrite for a user or a role; the server's id stands for @everyone."""
        place = self.state.channel(channel)
        entry = {"id": target, "type": int(target in self.state.users), "allow": str(bits(allow))}
        others = [overwrite for overwrite in place["permission_overwrites"] if overwrite["id"] != target]
        place["permission_overwrites"] = [*others, entry | {"deny": str(bits(deny))}]
        self.gateway.dispatch("CHANNEL_UPDATE", place)

    def update_thread(self, thread: str, **metadata: bool) -> None:
        self.state.channel(thread)["thread_metadata"] |= metadata
        self.gateway.dispatch("THREAD_UPDATE", self.state.channel(thread))

    def delete_thread(self, thread: str) -> None:
        self.gateway.dispatch("THREAD_DELETE", self.state.channels.pop(thread))

    def delete_channel(self, channel: str) -> None:
        """Its threads and webhooks go with it."""
        channels = self.state.channels
        self.delete_webhooks(channel)
        for thread in [key for key, other in channels.items() if other.get("parent_id") == channel]:
            del channels[thread]
        self.gateway.dispatch("CHANNEL_DELETE", channels.pop(channel))

    def delete_webhooks(self, channel: str) -> None:
        for doomed in [key for key, webhook in self.state.webhooks.items() if webhook["channel_id"] == channel]:
            del self.state.webhooks[doomed]

    def thread_members(self, thread: str) -> set[str]:
        return self.state.thread_members[thread]

    def close_dms(self, user: str) -> None:
        self.state.closed_dms.add(user)

    def ban(self, user: str) -> None:
        """Discord tells this only to a bot that may ban members or view the audit log, which is not checked here."""
        self.gateway.dispatch("GUILD_BAN_ADD", {"guild_id": self.guild.id, "user": self.state.users[user]})
        self.leave(user)

    def leave(self, user: str, guild: Guild | None = None) -> None:
        guild = guild or self.guild
        del guild.members[user]
        for thread in guild.threads:
            self.thread_members(thread["id"]).discard(user)
        self.gateway.dispatch("GUILD_MEMBER_REMOVE", {"guild_id": guild.id, "user": self.state.users[user]})
