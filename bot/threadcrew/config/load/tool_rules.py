"""Checks and normalizes the config's tool rules: a misspelt name in `deny` would leave a tool switched on."""

import fnmatch
import re
from typing import TypeVar

from ..sections.discord import PlaceRule
from ..sections.tools import ToolRules, WebSearch
from ..values import ApiKey, has_unset_variable
from .config_document import ConfigDocument, KeyPath, format_key
from .load_context import LoadContext
from .openclaw_keys import get_nested

Rules = TypeVar("Rules", bound=ToolRules)
Place = TypeVar("Place", bound=PlaceRule)

# The features declare theirs in their manifests.
TOOL_NAMES = (
    *("read", "write", "edit", "grep", "find", "attach", "exec", "checkout", "web_fetch", "web_search", "ask_user"),
    *("sessions_spawn", "sessions_send", "sessions_yield", "sessions_list", "sessions_history"),
    *("subagents", "agents_list", "group:fs", "group:runtime", "group:web", "group:sessions", "group:mcp"),
    *("message", "group:messaging", "read_output", "update_plan"),
)
_SENDER = re.compile(
    r"\*|(?:id:|channel:discord:)?(?:user:|discord:)?(?:<@!?)?(?P<id>\d+)>?|username:\s*@?(?P<username>\S+)"
)
_FROM_OPENCLAW = {
    "bash": ("exec",),
    "bundle-mcp": ("group:mcp",),
    "group:plugins": ("group:mcp",),
    "group:agents": ("agents_list", "ask_user", "update_plan"),
    "group:openclaw": ("group:web", "group:memory", "group:sessions", "group:messaging", "ask_user", "cron"),
}
# OpenClaw's own tools whose names could pass for misspellings of ours.
_LOOKALIKES = (
    *("sessions", "sessions_search", "session_status", "x_search", "agents_wait"),
    *("group:ui", "group:nodes", "group:media"),
)


def normalize_tool_rules(rules: Rules, key: KeyPath, document: ConfigDocument, context: LoadContext) -> Rules:
    """Return the rules with their `allow`, `alsoAllow` and `deny` lists checked and normalized."""
    changes = {}
    for field, name in (("allow", "allow"), ("also_allow", "alsoAllow"), ("deny", "deny")):
        if raw := getattr(rules, field):
            changes[field] = normalize_tool_names(raw, (*key, name), document, context)
    if rules.allow == ():  # it allows nothing, so only what `alsoAllow` adds is left
        changes |= {"allow": changes["also_allow"]} if rules.also_allow else {"deny": ("*",)}
    return rules.model_copy(update=changes) if changes else rules


def normalize_sender_rules(
    rules: dict[str, ToolRules], key: KeyPath, document: ConfigDocument, context: LoadContext
) -> dict[str, ToolRules]:
    """Return a `toolsBySender`, keyed by a member's id, `username:name` or `*`.

    Of two keys for one sender, the first counts.
    """
    checked: dict[str, ToolRules] = {}
    for raw, entry in rules.items():
        where, sender = (*key, "toolsBySender", raw), raw.strip().lower()
        if match := _SENDER.fullmatch(sender):
            name = match["id"] or (match["username"] and f"username:{match['username']}") or "*"
            checked.setdefault(name, normalize_tool_rules(entry, where, document, context))
        elif sender.startswith(("e164:", "channel:")) and not sender.startswith("channel:discord:"):
            context.add_note(format_key(where), "It is not for Discord, so it is ignored.", "You can remove it.")
        else:
            why = "any member can take a display name. " if sender.startswith("name:") else ""
            raise document.error(
                where, f'{why}Write "id:" and the member\'s id, "username:" and their username, or "*".'
            )
    return checked


def normalize_place_rules(rule: Place, key: KeyPath, document: ConfigDocument, context: LoadContext) -> Place:
    """Return a server's or a channel's rule with its `tools` and `toolsBySender` normalized."""
    if not (rule.tools or rule.tools_by_sender):
        return rule
    tools = rule.tools and normalize_tool_rules(rule.tools, (*key, "tools"), document, context)
    senders = normalize_sender_rules(rule.tools_by_sender, key, document, context)
    return rule.model_copy(update={"tools": tools, "tools_by_sender": senders})


def normalize_tool_names(
    raw: tuple[str, ...], key: KeyPath, document: ConfigDocument, context: LoadContext
) -> tuple[str, ...]:
    """Return tool names in lower case, with OpenClaw's translated.

    A likely typo is an error, and any other unknown name gets a note.
    """
    entries = (entry.strip().lower() for entry in raw)
    names = tuple(ours for entry in entries for ours in _FROM_OPENCLAW.get(entry, (entry,)))
    servers = [re.sub(r"[^a-z0-9_-]", "_", name.lower()) for name in get_nested(document.root, "mcp", "servers") or ()]
    known = (*TOOL_NAMES, *context.feature_tools)
    unknown = [name for name in names if not (has_unset_variable(name) or _may_match_a_tool(name, known, servers))]
    for_servers = [name for name in unknown if "*" in name or "__" in name or name in servers]
    for name in unknown:
        if name not in (*_LOOKALIKES, *for_servers) and (match := context.guess_misspelling(name, known, cutoff=0.75)):
            raise document.error(key, f'there is no tool "{name}". Did you mean "{match}"?')
    if unknown:
        hint = f' An MCP server\'s tools are written as "{servers[0]}__*".' if servers else ""
        leaves_open = key[-1] == "approve" or (key[-1] == "deny" and bool(servers and for_servers))
        message = f"threadcrew has no {', '.join(unknown)}."
        context.add_note(format_key(key), message, f"These entries match nothing.{hint}", warn=leaves_open)
    return names


def _may_match_a_tool(pattern: str, known: tuple[str, ...], servers: list[str]) -> bool:
    """Whether a name or glob can match any tool. Of an MCP server's tools, only the prefix is known before it runs."""
    start, *glob = re.split(r"[*?\[]", pattern, maxsplit=1)
    prefixes = [f"{server}__" for server in servers]
    of_a_server = any(start.startswith(prefix) or (glob and prefix.startswith(start)) for prefix in prefixes)
    return of_a_server or bool(fnmatch.filter(known, pattern))


def choose_search_service(search: WebSearch, document: ConfigDocument, context: LoadContext) -> WebSearch:
    """Return `tools.web.search` with its provider and key settled."""
    key = ("tools", "web", "search")
    if search.provider == "searxng" or (search.base_url and not search.provider and not search.api_key):
        if not search.base_url:
            raise document.error((*key, "baseUrl"), "is required: the address of your SearXNG server.")
        return search.model_copy(update={"provider": "searxng"})
    if not (search.provider or search.api_key):
        return search
    if secret := search.api_key or context.parse_variable("BRAVE_API_KEY", ApiKey):
        return search.model_copy(update={"provider": "brave", "api_key": secret})
    message = "Brave has no key, so the model provider's own search is used."
    context.add_note(format_key(key), message, "Set apiKey, or BRAVE_API_KEY in .env.", warn=True)
    return WebSearch()
