"""Threads, forum posts and their members."""

from ..api import (
    ANNOUNCEMENT,
    ANNOUNCEMENT_THREAD,
    DM,
    FORUM,
    PRIVATE_THREAD,
    REQUIRE_TAG,
    TEXT,
    THREAD,
    ApiError,
    Created,
    timestamp,
)
from ..limits import check, check_message
from .channels import require_sending
from .table import route


@route("POST", "/channels/{}(?:/messages/{})?/threads")
def create_thread(rest, call, parent, starter):
    state = rest.state
    channel = state.require(call.bot, parent)
    kind = channel["type"]
    if kind not in (TEXT, ANNOUNCEMENT, FORUM) or (kind == FORUM and starter):
        raise ApiError(400, 50003 if kind == DM else 50024, "Cannot execute action on this channel type")
    check(1 <= len(call.body.get("name", "")) <= 100, "name must be 1 to 100 characters")
    check(call.body.get("auto_archive_duration") in (None, 60, 1440, 4320, 10080), "auto_archive_duration")
    fields = _forum_post(state, call, channel) if kind == FORUM else _thread(state, call, channel, starter)
    thread = state.channel(state.guilds[channel["guild_id"]].add_thread(parent, call.body["name"], call.bot, **fields))
    rest.gateway.dispatch("THREAD_CREATE", thread | {"newly_created": True})
    if starter:
        state.post(starter).data["thread"] = thread
        rest.gateway.dispatch("MESSAGE_UPDATE", state.as_event(state.post(starter)))
    if kind == FORUM:
        first = rest.send(call, thread["id"], state.users[call.bot], call.body["message"], id=thread["id"])
        return Created(thread, message=first.data)
    return Created(thread)


def _thread(state, call, channel, starter):
    public = ANNOUNCEMENT_THREAD if channel["type"] == ANNOUNCEMENT else THREAD
    kind = public if starter else call.body.get("type") or PRIVATE_THREAD
    if kind == PRIVATE_THREAD and channel["type"] == ANNOUNCEMENT:
        raise ApiError(400, 50024, "Cannot execute action on this channel type")
    state.require(call.bot, channel["id"], f"create_{'private' if kind == PRIVATE_THREAD else 'public'}_threads")
    if starter in state.channels:
        raise ApiError(400, 160004, "A thread has already been created for this message")
    return {"type": kind} | ({"id": state.post(starter, channel["id"]).id} if starter else {})


def _forum_post(state, call, forum):
    state.require(call.bot, forum["id"], "send_messages")
    check(call.body.get("message"), "a forum post needs a message")
    check_message(call.body["message"], call.files)
    tags = [str(tag) for tag in call.body.get("applied_tags") or []]
    check(len(tags) <= 5, "over 5 tags")
    if any(tag["moderated"] and tag["id"] in tags for tag in forum["available_tags"]):
        state.require(call.bot, forum["id"], "manage_threads")
    if forum["flags"] & REQUIRE_TAG and not tags:
        raise ApiError(400, 40067, "A tag is required to create a forum post in this channel")
    return {"applied_tags": tags}


@route("GET", "/channels/{}/threads/archived/(public|private)")
def archived_threads(rest, call, parent, privacy):
    guild = rest.state.guilds[rest.state.require(call.bot, parent, "read_message_history")["guild_id"]]
    found = [t for t in guild.threads if t["parent_id"] == parent and t["thread_metadata"]["archived"]]
    found = [thread for thread in found if (thread["type"] == PRIVATE_THREAD) == (privacy == "private")]
    return {"threads": found[::-1], "members": [], "has_more": False}


def _as_member(thread, user):
    return {"id": thread, "user_id": user, "join_timestamp": timestamp(), "flags": 0}


def _members(state, bot, thread):
    if "thread_metadata" not in state.require(bot, thread):
        raise ApiError(400, 50024, "Cannot execute action on this channel type")
    return state.thread_members[thread]


@route("GET", "/channels/{}/thread-members")
def thread_members(rest, call, thread):
    return [_as_member(thread, user) for user in sorted(_members(rest.state, call.bot, thread))]


@route("GET PUT DELETE", "/channels/{}/thread-members/{}")
def thread_member(rest, call, thread, user):
    state, user = rest.state, call.bot if user == "@me" else user
    members, channel = _members(state, call.bot, thread), state.channel(thread)
    if user not in (members if call.method == "GET" else state.guilds[channel["guild_id"]].members):
        raise ApiError(404, 10007, "Unknown Member")
    if call.method == "GET":
        return _as_member(thread, user)
    if channel["thread_metadata"]["archived"]:
        raise ApiError(400, 50083, "Thread is archived")
    if call.method == "DELETE":
        return members.discard(user)
    if user != call.bot:
        require_sending(state, call.bot, thread)
    return members.add(user)
