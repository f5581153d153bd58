"""Turns posts and buttons into Discord's JSON, and cuts from a post what Discord has refused."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import discord

from threadcrew.core.chat.posts import Button, Post
from threadcrew.core.formatting import escape_markdown, truncate
from threadcrew.core.i18n import N_, _, localize

from .rest import TOO_LARGE, RestError

MAX_CONTENT = 2000
_BUTTON_ID_PREFIX = "crew"
_ROW, _BUTTON = discord.ComponentType.action_row.value, discord.ComponentType.button.value
_MENU = discord.ComponentType.string_select.value
_STYLES = {
    "plain": discord.ButtonStyle.secondary.value,
    "good": discord.ButtonStyle.success.value,
    "danger": discord.ButtonStyle.danger.value,
}
_SUPPRESS_EMBEDS = discord.MessageFlags.suppress_embeds.flag
_SILENT = discord.MessageFlags.suppress_notifications.flag

FILES_REFUSED_NOTE = N_("\n-# Discord refused files that go with this.")
LINK_REFUSED_NOTE = N_("\n-# Discord refused a link in this as harmful.")
HARMFUL_LINK = 240000
_TEXT_REFUSED_CODES = (HARMFUL_LINK, 200000)  # the second is AutoMod
# No DMs, no text channel, another type of channel, an archived thread, a locked one, an answered interaction.
_WRONG_PLACE_CODES = (50007, 50008, 50024, 50083, 160005, 40060)
NO_UPLOAD_CODES = (50013, 400001)  # the bot may not attach files here; nobody in this server may
_BAD_FILE_CODES = (TOO_LARGE, 20009, 50045, 50046)  # then: explicit, too large again, invalid
_LINK = re.compile(r"https?://[^\s)>]+", re.IGNORECASE)


def message_body(post: Post, *, editing: bool = False, silent: bool = False) -> dict[str, Any]:
    """Build the JSON that sends or edits a message.

    Mentions are spelt out every time: an edit that left them out would get Discord's default, which is everyone.
    """
    pinged = [post.ping] if post.ping and not editing else []
    body: dict[str, Any] = {
        "content": truncate(post.text, MAX_CONTENT),
        "allowed_mentions": {"parse": [], "users": pinged, "replied_user": bool(pinged)},
        "components": [{"type": _ROW, "components": list(map(_button_component, row))} for row in post.buttons if row],
        "flags": _SUPPRESS_EMBEDS,  # a preview would have Discord fetch any URL that a model writes
    }
    if post.menu:
        body["components"].append({"type": _ROW, "components": [_menu_component(post.menu)]})
    if post.ping_role and not editing:
        body["allowed_mentions"]["roles"] = [post.ping_role]
    elif silent and not pinged:
        body["flags"] |= _SILENT
    if post.reply_to and not editing:
        body["message_reference"] = {"message_id": post.reply_to, "fail_if_not_exists": False}
    return body


def with_persona_name(post: Post) -> Post:
    """Put the persona's name in the text, for when the bot has to post in the persona's place."""
    if post.persona is None:
        return post
    return replace(post, text=f"**{escape_markdown(post.persona.name, 32)}**\n{post.text}", persona=None)


def _button_component(button: Button) -> dict[str, Any]:
    return {
        "type": _BUTTON,
        "style": _STYLES[button.style],
        "disabled": False,
        "label": button.label,
        "custom_id": _format_button_id(button),
    }


def _menu_component(menu: Sequence[Button]) -> dict[str, Any]:
    options = [{"label": each.label, "description": each.hint, "value": _format_button_id(each)} for each in menu]
    return {"type": _MENU, "custom_id": "menu", "placeholder": _("Pick one for its details"), "options": options}


def _format_button_id(button: Button) -> str:
    """Return an id that holds a button's whole meaning, so it works after a restart and nothing need be kept."""
    return f"{_BUTTON_ID_PREFIX}:{button.verb}:{button.target}:{button.text}"


def parse_button_id(custom_id: str) -> Button | None:
    """Return the button that a `custom_id` stands for, or None if it is not one of ours."""
    match custom_id.split(":"):
        case [prefix, verb, target, text] if prefix == _BUTTON_ID_PREFIX:
            return Button("", verb, target, text)
        case _:
            return None


def is_content_refused(refusal: RestError) -> bool:
    """Whether Discord refused what was sent, rather than where it was sent.

    Discord adds filters, so any bad request that does not blame the place counts.
    """
    return refusal.code in _TEXT_REFUSED_CODES or (refusal.status == 400 and refusal.code not in _WRONG_PLACE_CODES)


def may_be_file_refusal(refusal: RestError) -> bool:
    """Whether one of the files may be what Discord refused."""
    return refusal.code in _BAD_FILE_CODES or (is_content_refused(refusal) and refusal.code not in _TEXT_REFUSED_CODES)


def has_links(post: Post) -> bool:
    return bool(_LINK.search(post.text))


def without_links(post: Post) -> Post:
    """Replace every link in a post, as Discord does not say which it refused.

    The placeholder is shorter than a link, so the page still fits.
    """
    words = post.text.removesuffix(localize(FILES_REFUSED_NOTE))
    return replace(post, text=_LINK.sub(_("[link]"), words) + localize(LINK_REFUSED_NOTE) + post.text[len(words) :])


def with_fewer_files(post: Post, code: int) -> Post:
    """Drop a post's largest file, or all its files where none may be uploaded."""
    kept = () if code in NO_UPLOAD_CODES else tuple(sorted(post.files, key=lambda file: len(file.data))[:-1])
    return replace(
        post, text=post.text.removesuffix(localize(FILES_REFUSED_NOTE)) + localize(FILES_REFUSED_NOTE), files=kept
    )
