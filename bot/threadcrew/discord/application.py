"""What Discord's developer portal holds about a bot account."""

from dataclasses import dataclass
from typing import Any

import discord

from .api import Api

INVITE_PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    embed_links=True,
    attach_files=True,
    read_message_history=True,
    manage_webhooks=True,
    create_public_threads=True,
    send_messages_in_threads=True,
)
_MESSAGE_CONTENT = discord.ApplicationFlags(gateway_message_content=True, gateway_message_content_limited=True)


@dataclass(frozen=True, kw_only=True)
class Application:
    id: str
    owners: frozenset[str]
    reads_messages: bool  # the Message Content intent is switched on

    @property
    def invite_url(self) -> str:
        return discord.utils.oauth_url(self.id, permissions=INVITE_PERMISSIONS)

    @property
    def intent_remedy(self) -> str:
        return f"Switch on Message Content Intent at https://discord.com/developers/applications/{self.id}/bot"


async def fetch_application(api: Api) -> Application:
    found: dict[str, Any] = await api.call("GET", "/oauth2/applications/@me")
    if team := found.get("team"):
        admins = (m["user"]["id"] for m in team["members"] if m.get("role") == "admin" and m["membership_state"] == 2)
        owners = {team["owner_user_id"], *admins}
    else:
        owners = {found["owner"]["id"]}
    reads_messages = bool(found.get("flags", 0) & _MESSAGE_CONTENT.value)
    return Application(id=found["id"], owners=frozenset(owners), reads_messages=reads_messages)
