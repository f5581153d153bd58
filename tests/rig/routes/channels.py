"""Channels, and the messages that a bot sends as itself."""

from urllib.parse import unquote

from ..api import DM, ApiError
from ..limits import check
from .table import route

NONCE_WINDOW_S = 120  # documented only as "the past few minutes"


@route("GET PATCH DELETE", "/channels/{}")
def channel(rest, call, id):
    channel = rest.state.require(call.bot, id)
    metadata = channel.get("thread_metadata", {})
    if call.method == "DELETE":
        if metadata:
            rest.state.require(call.bot, id, "manage_threads")  # even of a thread's creator
        rest.gateway.dispatch("THREAD_DELETE" if metadata else "CHANNEL_DELETE", rest.state.channels.pop(id))
    elif call.method == "PATCH":
        if metadata.get("locked"):
            rest.state.require(call.bot, id, "manage_threads")
        if metadata.get("archived") and call.body.get("archived") is not False:
            raise ApiError(400, 50083, "Thread is archived")
        check(1 <= len(call.body.get("name", "x")) <= 100, "name must be 1 to 100 characters")
        for key, value in call.body.items():
            (metadata if key in metadata else channel)[key] = value
        rest.gateway.dispatch("THREAD_UPDATE" if metadata else "CHANNEL_UPDATE", channel)
    return channel


@route("POST PUT DELETE", "/channels/{}/(?:typing|pins/.+|messages/.+/reactions.*)")
def accepted(rest, call, channel):
    rest.state.require(call.bot, channel)


@route("GET", "/channels/{}/messages/{}/reactions/{}")
def reactors(rest, call, channel, message, emoji):
    rest.state.require(call.bot, channel, "read_message_history")
    users = sorted(rest.state.post(message, channel).reactors.get(unquote(emoji), ()), key=int)
    users = [user for user in users if int(user) > int(call.query.get("after", 0)) and call.query.get("type") != "1"]
    return [rest.state.users[user] for user in users[: int(call.query.get("limit", 25))]]


@route("GET", "/channels/{}/messages")
def history(rest, call, channel):
    state, limit = rest.state, int(call.query.get("limit", 50))
    check(1 <= limit <= 100, "limit must be 1 to 100")
    if not state.may(call.bot, state.require(call.bot, channel), "read_message_history"):
        return []
    after, before = int(call.query.get("after", 0)), int(call.query.get("before", 1 << 63))
    found = [p for p in state.history[channel] if after < int(p.id) < before and not (p.deleted or p.ephemeral)]
    page = found[:limit] if "after" in call.query else found[-limit:]
    return [state.as_fetched(post, call.bot) for post in reversed(page)]


def require_sending(state, bot, channel_id, *also):
    channel = state.channel(channel_id)
    metadata = channel.get("thread_metadata")
    state.require(bot, channel_id, "send_messages_in_threads" if metadata else "send_messages", *also)
    if metadata and metadata["locked"]:
        state.require(bot, channel_id, "manage_threads")
    if channel["type"] == DM:
        user = channel["recipients"][0]["id"]
        if user in state.closed_dms:
            raise ApiError(403, 50007, "Cannot send messages to this user")
        if not set(state.guilds_of(user)) & set(state.guilds_of(bot)):
            raise ApiError(403, 50278, "Cannot send messages to this user due to having no mutual guilds")
    return channel


@route("POST", "/channels/{}/messages")
def create_message(rest, call, channel):
    place = require_sending(rest.state, call.bot, channel, *(["attach_files"] if call.files else []))
    if call.body.get("message_reference") and not rest.state.may(call.bot, place, "read_message_history"):
        raise ApiError(403, 160002, "Cannot reply without permission to read message history")
    nonce = call.body.get("nonce")
    post = rest.nonces.get((call.bot, str(nonce))) if nonce and call.body.get("enforce_nonce") else None
    if not post or call.at - post.at > NONCE_WINDOW_S:
        post = rest.nonces[call.bot, str(nonce)] = rest.send(call, channel, rest.state.users[call.bot], call.body)
    elif post.deleted:
        raise ApiError(404, 10008, "Unknown Message")
    return post.data | ({"nonce": nonce} if nonce else {})


@route("GET PATCH DELETE", "/channels/{}/messages/{}")
def message(rest, call, channel, id):
    if call.method == "GET":
        rest.state.require(call.bot, channel, "read_message_history")
        return rest.state.as_fetched(rest.state.post(id, channel), call.bot)
    rest.state.require(call.bot, channel, *(["attach_files"] if call.files else []))
    post = rest.state.post(id, channel)
    if call.method == "PATCH" and post.data["author"]["id"] != call.bot:
        raise ApiError(403, 50005, "Cannot edit a message authored by another user")
    return rest.get_edit_or_delete(call, post)
