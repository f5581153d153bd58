"""Checks the tool policy: a misspelt name in `deny` would leave a tool switched on."""

import fnmatch
import re
from typing import TypeVar

from ..sections.discord import PlaceRule
from ..sections.tools import ToolRules, WebSearch
from ..values import ApiKey, is_unset
from .document import Document
from .findings import Findings
from .openclaw_keys import dig
from .syntax import Key, dotted

Rules = TypeVar("Rules", bound=ToolRules)
Place = TypeVar("Place", bound=PlaceRule)

TOOL_NAMES = (
    *("read", "write", "edit", "grep", "find", "attach", "exec", "checkout", "web_fetch", "web_search", "ask_user"),
    *("memory_save", "memory_search", "memory_get", "memory_forget", "group:memory"),
    *("sessions_spawn", "sessions_send", "sessions_yield", "sessions_list", "sessions_history"),
    *("subagents", "agents_list", "group:fs", "group:runtime", "group:web", "group:sessions", "group:mcp"),
    *("cron", "group:automation", "message", "group:messaging", "read_output", "publish"),
)
_SENDER = re.compile(
    r"\*|(?:id:|channel:discord:)?(?:user:|discord:)?(?:<@!?)?(?P<id>\d+)>?|username:\s*@?(?P<username>\S+)"
)
_FROM_OPENCLAW = {
    "bash": ("exec",),
    "bundle-mcp": ("group:mcp",),
    "group:plugins": ("group:mcp",),
    "group:agents": ("agents_list", "ask_user"),
    "group:openclaw": ("group:web", "group:memory", "group:sessions", "group:messaging", "ask_user", "cron"),
}
# OpenClaw's own tools whose names could pass for misspellings of ours.
_LOOKALIKES = (
    *("sessions", "sessions_search", "session_status", "x_search", "agents_wait"),
    *("group:ui", "group:nodes", "group:media"),
)


def checked_rules(rules: Rules, key: Key, source: Document, findings: Findings) -> Rules:
    changes = {}
    for field, name in (("allow", "allow"), ("also_allow", "alsoAllow"), ("deny", "deny")):
        if written := getattr(rules, field):
            changes[field] = checked_names(written, (*key, name), source, findings)
    if rules.allow == ():  # it allows nothing, so only what `alsoAllow` adds is left
        changes |= {"allow": changes["also_allow"]} if rules.also_allow else {"deny": ("*",)}
    return rules.model_copy(update=changes) if changes else rules


def checked_senders(
    rules: dict[str, ToolRules], key: Key, source: Document, findings: Findings
) -> dict[str, ToolRules]:
    """`toolsBySender`, under a member's id, `username:name` or `*`. Of two keys for one sender, the first counts."""
    checked: dict[str, ToolRules] = {}
    for written, entry in rules.items():
        where, sender = (*key, "toolsBySender", written), written.strip().lower()
        if match := _SENDER.fullmatch(sender):
            name = match["id"] or (match["username"] and f"username:{match['username']}") or "*"
            checked.setdefault(name, checked_rules(entry, where, source, findings))
        elif sender.startswith(("e164:", "channel:")) and not sender.startswith("channel:discord:"):
            findings.note(dotted(where), "It is not for Discord, so it is ignored.", "You can remove it.")
        else:
            why = "any member can take a display name. " if sender.startswith("name:") else ""
            raise source.error(where, f'{why}Write "id:" and the member\'s id, "username:" and their username, or "*".')
    return checked


def checked_place(rule: Place, key: Key, source: Document, findings: Findings) -> Place:
    if not (rule.tools or rule.tools_by_sender):
        return rule
    tools = rule.tools and checked_rules(rule.tools, (*key, "tools"), source, findings)
    senders = checked_senders(rule.tools_by_sender, key, source, findings)
    return rule.model_copy(update={"tools": tools, "tools_by_sender": senders})


def checked_names(written: tuple[str, ...], key: Key, source: Document, findings: Findings) -> tuple[str, ...]:
    entries = (entry.strip().lower() for entry in written)
    names = tuple(ours for entry in entries for ours in _FROM_OPENCLAW.get(entry, (entry,)))
    servers = [re.sub(r"[^a-z0-9_-]", "_", name.lower()) for name in dig(source.root, "mcp", "servers") or ()]
    strangers = [name for name in names if not (is_unset(name) or _may_match(name, servers))]
    for_servers = [name for name in strangers if "*" in name or "__" in name or name in servers]
    for name in strangers:
        if name not in (*_LOOKALIKES, *for_servers) and (match := findings.misspelling(name, TOOL_NAMES, cutoff=0.75)):
            raise source.error(key, f'there is no tool "{name}". Did you mean "{match}"?')
    if strangers:
        hint = f' An MCP server\'s tools are written as "{servers[0]}__*".' if servers else ""
        leaves_open = key[-1] == "approve" or (key[-1] == "deny" and bool(servers and for_servers))
        message = f"threadcrew has no {', '.join(strangers)}."
        findings.note(dotted(key), message, f"These entries match nothing.{hint}", warn=leaves_open)
    return names


def _may_match(pattern: str, servers: list[str]) -> bool:
    """Of a server's tools, only how their names start is known before it runs."""
    start, *glob = re.split(r"[*?\[]", pattern, maxsplit=1)
    prefixes = [f"{server}__" for server in servers]
    of_a_server = any(start.startswith(prefix) or (glob and prefix.startswith(start)) for prefix in prefixes)
    return of_a_server or bool(fnmatch.filter(TOOL_NAMES, pattern))


def checked_search(search: WebSearch, source: Document, findings: Findings) -> WebSearch:
    key = ("tools", "web", "search")
    if search.provider == "searxng" or (search.base_url and not search.provider and not search.api_key):
        if not search.base_url:
            raise source.error((*key, "baseUrl"), "is required: the address of your SearXNG server.")
        return search.model_copy(update={"provider": "searxng"})
    if not (search.provider or search.api_key):
        return search
    if secret := search.api_key or findings.checked_variable("BRAVE_API_KEY", ApiKey):
        return search.model_copy(update={"provider": "brave", "api_key": secret})
    message = "Brave has no key, so the model provider's own search is used."
    findings.note(dotted(key), message, "Set apiKey, or BRAVE_API_KEY in .env.", warn=True)
    return WebSearch()
