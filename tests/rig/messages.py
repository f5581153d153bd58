"""Posting, editing and deleting, with the events that follow, whoever does it and by whatever route."""

import mimetypes
from typing import Any

from .api import (
    COMPONENTS_V2,
    FORUM,
    LOADING,
    SUPPRESS_EMBEDS,
    SUPPRESS_NOTIFICATIONS,
    ApiError,
    Json,
    snowflake,
    timestamp,
)
from .calls import Call
from .gateway import Gateway
from .limits import check_message, pings
from .posts import Post, number_components
from .state import State

ALL_MENTIONS = ("users", "roles", "everyone")


class Messages:
    def __init__(self, state: State, gateway: Gateway) -> None:
        self.state, self.gateway = state, gateway
        self.url = ""
        self.uploads: dict[str, bytes] = {}
        self.expiry = 1  # the `ex` of the addresses that are still valid

    def attach(self, post: Post, files: dict[str, bytes], content_type: str | None = None) -> None:
        for name, data in files.items():
            upload = snowflake()
            self.uploads[upload] = post.files[name] = data
            url = f"{self.url}/attachments/{upload}/{name}?ex={self.expiry:x}"
            kind = content_type or mimetypes.guess_type(name)[0] or "text/plain"
            size = {"width": 1, "height": 1} if kind.startswith("image/") else {}
            post.data["attachments"].append({
                "id": upload, "filename": name, "size": len(data), "url": url, "proxy_url": url,
                "content_type": f"{kind}; charset=utf-8" if kind.startswith("text/") else kind, **size,
            })  # fmt: skip

    def expire_attachments(self) -> None:
        """Every address given out so far stops working. A message that is fetched again has new ones."""
        self.expiry += 1
        for post in self.state.posts.values():
            for message in (post.data, *(each["message"] for each in post.data.get("message_snapshots", []))):
                for file in message["attachments"]:
                    file["url"] = file["proxy_url"] = f"{file['url'].rpartition('?')[0]}?ex={self.expiry:x}"

    def publish(self, post: Post, **extra: Any) -> None:
        """Send MESSAGE_CREATE. As on Discord, a message wakes an archived thread."""
        channel = self.state.channel(post.channel)
        if channel.get("thread_metadata", {}).get("archived"):
            channel["thread_metadata"]["archived"] = False
            self.gateway.dispatch("THREAD_UPDATE", channel)
        if not post.ephemeral:
            self.gateway.dispatch("MESSAGE_CREATE", self.state.as_event(post) | extra)

    def delete(self, post: Post) -> None:
        post.deleted = True
        if not post.ephemeral:
            event = self.state.as_event(post)
            where = {key: event[key] for key in ("id", "channel_id", "guild_id") if key in event}
            self.gateway.dispatch("MESSAGE_DELETE", where)

    def send(self, call: Call, channel: str, author: Json, body: Json, **extra: Any) -> Post:
        if self.state.channel(channel)["type"] == FORUM:
            raise ApiError(400, 50008, "Cannot send messages in a non-text channel")
        check_message(body, call.files)
        post = self.state.add_post(channel, author, body, by_bot=True, **extra)
        post.pinged = pings(body, ("users",) if "webhook_id" in extra else ALL_MENTIONS)
        if "referenced_message" in post.data and (body.get("allowed_mentions") or {}).get("replied_user"):
            post.pinged.add(post.data["referenced_message"]["author"]["id"])
        post.drop_suppressed_mentions(post.pinged)
        post.notified = set() if post.data["flags"] & SUPPRESS_NOTIFICATIONS else set(post.pinged)
        self.attach(post, call.files)
        self.publish(post, **({"nonce": body["nonce"]} if body.get("nonce") else {}))
        return post

    def edit(self, call: Call, post: Post, body: Json) -> Json:
        if self.state.channel(post.channel).get("thread_metadata", {}).get("archived"):
            raise ApiError(400, 50083, "Thread is archived")
        empty = {"content": "", "embeds": [], "components": []}
        changes = {key: body[key] or nothing for key, nothing in empty.items() if key in body}
        changes["flags"] = post.data["flags"] & ~LOADING | (body.get("flags") or 0) & (COMPONENTS_V2 | SUPPRESS_EMBEDS)
        if "attachments" in body:
            kept = {str(attachment["id"]) for attachment in body["attachments"] or []}
            changes["attachments"] = [a for a in post.data["attachments"] if a["id"] in kept]
        edited = post.data | changes
        files = {a["filename"]: self.uploads[a["id"]] for a in edited["attachments"]}
        check_message(edited, files | call.files)
        number_components(edited["components"])
        post.data |= changes | {"edited_timestamp": timestamp()}
        post.files = files
        post.pinged |= pings(body, ALL_MENTIONS)
        if "content" in body:
            post.data |= self.state.mentions(post.data["content"])
            post.drop_suppressed_mentions(pings(body, ALL_MENTIONS))
        self.attach(post, call.files)
        if not post.ephemeral:
            self.gateway.dispatch("MESSAGE_UPDATE", self.state.as_event(post))
        return post.data

    def get_edit_or_delete(self, call: Call, post: Post) -> Json | None:
        if call.method == "DELETE":
            return self.delete(post)
        return post.data if call.method == "GET" else self.edit(call, post, call.body)
