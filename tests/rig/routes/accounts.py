"""The bot's own account and commands, users, servers and members."""

from ..api import CHAT_INPUT, OBFUSCATED, ApiError, snowflake
from ..permissions import PERMISSIONS
from .table import route

_GUILD_DEFAULTS = {
    **dict.fromkeys((
        "description", "home_header", "splash", "discovery_splash", "banner", "application_id", "afk_channel_id",
        "system_channel_id", "widget_channel_id", "max_presences", "vanity_url_code", "rules_channel_id",
        "safety_alerts_channel_id", "public_updates_channel_id", "incidents_data",
    )),
    **dict.fromkeys((
        "system_channel_flags", "verification_level", "default_message_notifications", "mfa_level", "nsfw_level",
        "explicit_content_filter", "max_stage_video_channel_users", "max_video_channel_users",
        "premium_subscription_count",
    ), 0),
    **dict.fromkeys(("widget_enabled", "premium_progress_bar_enabled", "nsfw"), False),
    "region": "deprecated", "afk_timeout": 300, "max_members": 500_000,
}  # fmt: skip


@route("GET", "/gateway(?:/bot)?")
def gateway_address(rest, call):
    limit = {"total": 1000, "max_concurrency": 1}
    if app := rest.state.applications.get(call.bot):
        limit |= {"remaining": app.logins_left, "reset_after": int(app.logins_reset_seconds * 1000)}
    return {"url": rest.gateway.url, "shards": 1, "session_start_limit": limit}


@route("GET", "/users/{}")
def user(rest, call, id):
    if id != "@me" and id not in rest.state.users:
        raise ApiError(404, 10013, "Unknown User")
    return (
        rest.state.users[call.bot] | {"mfa_enabled": False, "locale": "en-US"} if id == "@me" else rest.state.users[id]
    )


@route("GET", "/users/@me/guilds")
def guilds(rest, call):
    plain = {"icon": None, "banner": None, "owner": False, "features": []}
    joined = rest.state.guilds_of(call.bot)
    return [{"id": g.id, "name": g.name, "permissions": str(g.permissions(call.bot)), **plain} for g in joined]


@route("POST", "/users/@me/channels")
def open_dm(rest, call):
    return rest.state.channel(rest.state.dm_with(str(call.body["recipient_id"])))


@route("GET", "(?:/oauth2)?/applications/@me")
def application(rest, call):
    app, users = rest.state.applications[call.bot], rest.state.users
    return {
        "id": call.bot, "name": users[call.bot]["username"], "icon": None, "description": "", "flags": app.flags,
        "bot_public": False, "bot_require_code_grant": False, "verify_key": "0" * 64, "owner": users[app.owner],
        "type": None, "team": None, "flags_new": str(app.flags), "redirect_uris": [], "eligible_oauth2_scopes": [],
        "interactions_endpoint_url": None, "role_connections_verification_url": None, "explicit_content_filter": 0,
        "approximate_guild_count": 1, "approximate_user_install_count": 0, "approximate_user_authorization_count": 0,
    }  # fmt: skip


@route("GET PUT POST", "/applications/{}(?:/guilds/{})?/commands")
def commands(rest, call, app, guild):
    registered = rest.commands[app, guild or ""]

    def register(command):
        defaults = {"type": CHAT_INPUT, "description": "", "version": "1", "default_member_permissions": None}
        stored = defaults | command | {"id": snowflake(), "application_id": app}
        registered[stored["type"], stored["name"]] = stored
        return stored

    if call.method == "POST":
        return register(call.body)
    if call.method == "PUT":
        registered.clear()
        return [register(command) for command in call.body]
    return list(registered.values())


@route("DELETE", "/applications/{}(?:/guilds/{})?/commands/{}")
def delete_command(rest, call, app, guild, id):
    registered = rest.commands[app, guild or ""]
    if not (keys := [key for key, command in registered.items() if command["id"] == id]):
        raise ApiError(404, 10063, "Unknown application command")
    del registered[keys[0]]


@route("GET", "/guilds/{}(/channels|/roles|/threads/active|)")
def guild_part(rest, call, id, part):
    guild = rest.state.guild(id, call.bot).as_created(call.bot)
    if part == "/threads/active":
        return {"threads": guild["threads"], "members": []}
    if part == "/channels":
        return [channel for channel in guild["channels"] if not channel["flags"] & OBFUSCATED]
    return guild["roles"] if part else _GUILD_DEFAULTS | guild


@route("POST", "/guilds/{}/roles")
def create_role(rest, call, id):
    guild = rest.state.guild(id, call.bot)
    if not guild.permissions(call.bot) & PERMISSIONS["manage_roles"]:
        raise ApiError(403, 50013, "Missing Permissions")
    role = guild.roles[guild.add_role(call.body.get("name", "new role"), [])]
    rest.gateway.dispatch("GUILD_ROLE_CREATE", {"guild_id": id, "role": role})
    return role


@route("GET", "/guilds/{}/members/{}")
def member(rest, call, guild, id):
    members = rest.state.guild(guild, call.bot).members
    if id not in members:
        raise ApiError(404, 10007, "Unknown Member")
    return members[id]
