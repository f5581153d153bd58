"""Answers to slash commands, buttons, autocompletion and modals."""

from ..api import EPHEMERAL, LOADING, MESSAGE_MENU, ApiError
from ..limits import check
from .table import route

MESSAGE, DEFERRED_MESSAGE, DEFERRED_UPDATE, UPDATE, CHOICES, MODAL = range(4, 10)
COMMAND, BUTTON, AUTOCOMPLETE, MODAL_SUBMIT = range(2, 6)


def _answer(rest, call, interaction, body, *, deferred=False):
    """A response is the bot's own message: it can anchor a thread, and the bot can edit it for good."""
    data = interaction.data
    app, channel, kind = data["application_id"], data["channel_id"], data["type"]
    origin = {key: data[key] for key in ("id", "type", "authorizing_integration_owners")} | {"user": interaction.user}
    extra = {"webhook_id": app, "application_id": app, "interaction_metadata": origin}
    if kind == COMMAND:
        extra["type"] = 23 if data["data"]["type"] == MESSAGE_MENU else 20
    if deferred:
        flags = (body.get("flags") or 0) & EPHEMERAL | LOADING
        post = rest.state.add_post(channel, rest.state.users[app], {"flags": flags}, by_bot=True, **extra)
        rest.publish(post)
    else:
        post = rest.send(call, channel, rest.state.users[app], body, **extra)
    interaction.posts.append(post)
    return post


def follow_up(rest, call, interaction):
    if not interaction.acknowledged:
        raise ApiError(404, 10015, "Unknown Webhook")
    if (original := interaction.original) and original.data["flags"] & LOADING and not original.deleted:
        return rest.edit(call, original, call.body)
    return _answer(rest, call, interaction, call.body).data


def _respond(rest, call, interaction, kind, body):
    if kind in (MESSAGE, DEFERRED_MESSAGE):
        interaction.original = _answer(rest, call, interaction, body, deferred=kind == DEFERRED_MESSAGE)
    elif kind in (DEFERRED_UPDATE, UPDATE):
        check("message" in interaction.data, "no message to update")
        interaction.original = rest.state.post(interaction.data["message"]["id"])
        if kind == UPDATE:
            rest.edit(call, interaction.original, body)
            interaction.posts.append(interaction.original)
    elif kind == CHOICES:
        check(len(body["choices"]) <= 25, "over 25 choices")
        check(all(1 <= len(choice["name"]) <= 100 for choice in body["choices"]), "choice name")
        check(all(len(str(choice["value"])) <= 100 for choice in body["choices"]), "choice value")
        interaction.choices = body["choices"]
    elif kind == MODAL:
        check(interaction.data["type"] != MODAL_SUBMIT, "a modal cannot answer a modal")
        check(1 <= len(body["title"]) <= 45 and 1 <= len(body["custom_id"]) <= 100, "modal title or custom_id")
        check(1 <= len(body["components"]) <= 5, "a modal takes 1 to 5 components")
        interaction.modal = body


@route("POST", "/interactions/{}/{}/callback")
def callback(rest, call, id, token):
    interaction = rest.interactions[token]
    if interaction.acknowledged:
        raise ApiError(400, 40060, "Interaction has already been acknowledged")
    if call.at - interaction.at > rest.acknowledge_within:
        raise ApiError(404, 10062, "Unknown interaction")
    kind = call.body["type"]
    _respond(rest, call, interaction, kind, call.body.get("data") or {})
    interaction.acknowledged_at = call.at
    if call.query.get("with_response", "").lower() not in ("1", "true"):
        return None
    summary, resource = {"id": id, "type": interaction.data["type"]}, {"type": kind}
    if original := interaction.original:
        summary["response_message_id"] = original.id
        summary["response_message_loading"] = kind == DEFERRED_MESSAGE
        summary["response_message_ephemeral"] = original.ephemeral
        resource |= {"message": original.data} if kind in (MESSAGE, UPDATE) else {}
    return {"interaction": summary, "resource": resource}
