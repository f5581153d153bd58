"""The bot's own account and commands, users, servers and members."""

from ..api import CHAT_INPUT, ApiError, snowflake
from ..permissions import PERMISSIONS
from .table import route


@route("GET", "/gateway(?:/bot)?")
def gateway_address(rest, call):
    limit = {"total": 1000, "remaining": 999, "reset_after": 1, "max_concurrency": 1}
    return {"url": rest.gateway.url, "shards": 1, "session_start_limit": limit}


@route("GET", "/users/{}")
def user(rest, call, id):
    if id != "@me" and id not in rest.state.users:
        raise ApiError(404, 10013, "Unknown User")
    return rest.state.users[call.bot if id == "@me" else id]


@route("GET", "/users/@me/guilds")
def guilds(rest, call):
    joined = rest.state.guilds_of(call.bot)
    return [{"id": guild.id, "name": guild.name, "permissions": str(guild.permissions(call.bot))} for guild in joined]


@route("POST", "/users/@me/channels")
def open_dm(rest, call):
    return rest.state.channel(rest.state.dm_with(str(call.body["recipient_id"])))


@route("GET", "(?:/oauth2)?/applications/@me")
def application(rest, call):
    app, users = rest.state.applications[call.bot], rest.state.users
    return {
        "id": call.bot, "name": users[call.bot]["username"], "icon": None, "description": "", "flags": app.flags,
        "bot_public": False, "bot_require_code_grant": False, "verify_key": "0" * 64, "owner": users[app.owner],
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


@route("GET", "/guilds/{}(/channels|/roles|/threads/active|)")
def guild_part(rest, call, id, part):
    guild = rest.state.guild(id, call.bot).as_created(call.bot)
    if part == "/threads/active":
        return {"threads": guild["threads"], "members": []}
    return guild[part[1:]] if part else guild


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
