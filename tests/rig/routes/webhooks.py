"""Webhooks. An interaction's follow-ups use the same paths, with its token."""

from ..api import ANNOUNCEMENT, FORUM, TEXT, ApiError, snowflake, user_object
from ..limits import check_webhook_name
from .interactions import follow_up
from .table import route


def _webhook(rest, id):
    if id not in rest.state.webhooks:
        raise ApiError(404, 10015, "Unknown Webhook")
    return rest.state.webhooks[id]


@route("GET POST", "/channels/{}/webhooks")
def channel_webhooks(rest, call, channel):
    place, webhooks = rest.state.require(call.bot, channel, "manage_webhooks"), rest.state.webhooks
    if place["type"] not in (TEXT, ANNOUNCEMENT, FORUM):
        raise ApiError(400, 50024, "Cannot execute action on this channel type")
    existing = [webhook for webhook in webhooks.values() if webhook["channel_id"] == channel]
    if call.method == "GET":
        return existing
    if len(existing) >= 15:
        raise ApiError(400, 30007, "Maximum number of webhooks reached (15)")
    check_webhook_name(call.body["name"])
    created = snowflake()
    webhooks[created] = {
        "id": created, "type": 1, "token": f"hook{created}".ljust(68, "x"), "name": call.body["name"], "avatar": None,
        "guild_id": place["guild_id"], "channel_id": channel, "application_id": call.bot,
        "user": rest.state.users[call.bot],
    }  # fmt: skip
    return webhooks[created]


@route("GET DELETE", "/webhooks/{}(?:/[^/]+)?")
def webhook(rest, call, id):
    found = _webhook(rest, id)
    if call.method == "GET":
        return found
    del rest.state.webhooks[id]
    return None


@route("POST", "/webhooks/{}/{}")
def execute(rest, call, id, token):
    if token in rest.interactions:
        return follow_up(rest, call, rest.interactions[token])
    webhook = _webhook(rest, id)
    check_webhook_name(name := call.body.get("username") or webhook["name"])
    channel = rest.state.channel(call.query.get("thread_id", webhook["channel_id"]))
    if webhook["channel_id"] not in (channel["id"], channel["parent_id"]):
        raise ApiError(404, 10003, "Unknown Channel")
    if channel.get("thread_metadata", {}).get("locked"):
        raise ApiError(400, 160005, "Thread is locked")
    author = user_object(id, name, bot=True) | {"global_name": None, "discriminator": "0000"}
    post = rest.send(call, channel["id"], author, call.body, webhook_id=id, application_id=webhook["application_id"])
    return post.data if call.query.get("wait", "").lower() in ("1", "true") else None


@route("GET PATCH DELETE", "/webhooks/{}/{}/messages/{}")
def message(rest, call, id, token, message):
    if token not in rest.interactions:
        post = rest.state.post(message, call.query.get("thread_id", _webhook(rest, id)["channel_id"]))
        if post.data.get("webhook_id") != id:
            raise ApiError(404, 10008, "Unknown Message")
        return rest.get_edit_or_delete(call, post)
    if message == "@original":
        original = rest.interactions[token].original
        message = original.id if original else ""
    return rest.get_edit_or_delete(call, rest.state.post(message))
