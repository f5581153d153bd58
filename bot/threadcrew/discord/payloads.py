"""Posts as Discord's JSON, and buttons there and back."""

from dataclasses import replace
from typing import Any

import discord

from threadcrew.core.chat.posts import Button, Post
from threadcrew.core.formatting import escape_markdown, truncate

MAX_CONTENT = 2000
_PREFIX = "crew"
_ROW, _BUTTON = discord.ComponentType.action_row.value, discord.ComponentType.button.value
_STYLES = {
    "plain": discord.ButtonStyle.secondary.value,
    "good": discord.ButtonStyle.success.value,
    "danger": discord.ButtonStyle.danger.value,
}
_SUPPRESS_EMBEDS = discord.MessageFlags.suppress_embeds.flag
_SILENT = discord.MessageFlags.suppress_notifications.flag


def message(post: Post, *, editing: bool = False, silent: bool = False) -> dict[str, Any]:
    """Mentions are spelt out every time: an edit that left them out would get Discord's default, which is everyone."""
    pinged = [post.ping] if post.ping and not editing else []
    body: dict[str, Any] = {
        "content": truncate(post.text, MAX_CONTENT),
        "allowed_mentions": {"parse": [], "users": pinged, "replied_user": bool(pinged)},
        "components": [{"type": _ROW, "components": list(map(_component, row))} for row in post.buttons if row],
        "flags": _SUPPRESS_EMBEDS,  # a preview would have Discord fetch any URL that a model writes
    }
    if post.ping_role and not editing:
        body["allowed_mentions"]["roles"] = [post.ping_role]
    elif silent and not pinged:
        body["flags"] |= _SILENT
    if post.reply_to and not editing:
        body["message_reference"] = {"message_id": post.reply_to, "fail_if_not_exists": False}
    return body


def named(post: Post) -> Post:
    """For when the bot has to speak in a persona's place."""
    if post.persona is None:
        return post
    return replace(post, text=f"**{escape_markdown(post.persona.name, 32)}**\n{post.text}", persona=None)


def _component(button: Button) -> dict[str, Any]:
    """Its id holds its whole meaning, so it works after a restart and discord.py need keep nothing."""
    custom_id = f"{_PREFIX}:{button.verb}:{button.target}:{button.text}"
    return {
        "type": _BUTTON,
        "style": _STYLES[button.style],
        "disabled": False,
        "label": button.label,
        "custom_id": custom_id,
    }


def button_for(custom_id: str) -> Button | None:
    match custom_id.split(":"):
        case [prefix, verb, target, text] if prefix == _PREFIX:
            return Button("", verb, target, text)
        case _:
            return None
