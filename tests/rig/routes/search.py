"""Search Guild Messages. It filters by what the bot can see, and knows nothing of who asked."""

import re

from ..api import Accepted, ApiError
from ..limits import check
from .table import route


@route("GET", "/guilds/{}/messages/search")
def search(rest, call, id):
    state, query = rest.state, call.query
    guild, limit, offset = state.guild(id, call.bot), int(query.get("limit", 25)), int(query.get("offset", 0))
    check(1 <= limit <= 25 and 0 <= offset <= 9975, "limit must be 1 to 25, and offset 0 to 9975")
    check(0 <= int(query.get("slop", 2)) <= 100, "slop must be 0 to 100")
    check(len(query.get("content", "")) <= 1024, "content is over 1024 characters")
    if not state.applications[call.bot].message_content:
        raise ApiError(403, 50001, "Missing Access")
    if guild.unindexed_searches:
        guild.unindexed_searches -= 1
        wait = {"documents_indexed": 0, "retry_after": guild.index_retry_after}
        return Accepted(message="Index not yet available. Try again later", code=110000, **wait)
    found = [post for post in state.posts.values() if _is_searched(state, call, id, post) and _matches(call, post)]
    found.sort(key=lambda post: int(post.id), reverse=query.get("sort_order") != "asc")
    page = found[offset : offset + limit]
    channels = [state.channel(channel) for channel in {post.channel for post in page}]
    return {
        "messages": [[post.data | {"hit": True}] for post in page],
        "threads": [channel for channel in channels if "thread_metadata" in channel],
        "total_results": len(found),
        "doing_deep_historical_index": False,
    }


def _is_searched(state, call, guild, post):
    channel = state.channels.get(post.channel, {})
    if channel.get("guild_id") != guild or post.deleted or post.ephemeral:
        return False
    parent = state.channel(channel["parent_id"]) if "thread_metadata" in channel else channel
    if parent["nsfw"] and call.query.get("include_nsfw") != "true":
        return False
    return state.may(call.bot, channel, "read_message_history")


def _matches(call, post):
    for name, value in (("channel_id", post.channel), ("author_id", post.data["author"]["id"])):
        if name in call.query and value not in call.query[name]:
            return False
    words = re.findall(r"\w+", post.data["content"].casefold())
    wanted = set(re.findall(r"\w+", call.query.get("content", "").casefold()))
    span = len(wanted) + int(call.query.get("slop", 2))
    in_range = int(call.query.get("min_id", 0)) < int(post.id) < int(call.query.get("max_id", 1 << 63))
    return in_range and any(wanted <= set(words[start : start + span]) for start in range(len(words) + 1))
