"""Checks the tool policy: a misspelt name in `deny` would leave a tool switched on."""

from typing import TypeVar

from ..sections import ToolRules, WebSearch
from ..values import ApiKey, is_unset
from .document import Document
from .findings import Findings
from .syntax import Key, dotted

Rules = TypeVar("Rules", bound=ToolRules)

TOOL_NAMES = (
    *("read", "write", "edit", "grep", "find", "attach", "exec", "checkout", "web_fetch", "web_search", "ask_user"),
    *("sessions_spawn", "sessions_send", "sessions_yield", "sessions_list", "sessions_history"),
    *("subagents", "agents_list", "group:fs", "group:runtime", "group:web", "group:sessions", "group:mcp"),
)
_FROM_OPENCLAW = {
    "bash": ("exec",),
    "bundle-mcp": ("group:mcp",),
    "group:plugins": ("group:mcp",),
    "group:agents": ("agents_list", "ask_user"),
    "group:openclaw": ("group:web", "group:sessions", "ask_user"),
}
# OpenClaw's own tools whose names could pass for misspellings of ours.
_LOOKALIKES = (
    *("sessions", "sessions_search", "session_status", "x_search", "agents_wait"),
    *("group:ui", "group:nodes", "group:media", "group:memory", "group:messaging", "group:automation"),
)


def checked_rules(rules: Rules, key: Key, source: Document, findings: Findings) -> Rules:
    changes = {}
    for field, name in (("allow", "allow"), ("also_allow", "alsoAllow"), ("deny", "deny")):
        if written := getattr(rules, field):
            names = (entry.strip().lower() for entry in written)
            changes[field] = tuple(ours for entry in names for ours in _FROM_OPENCLAW.get(entry, (entry,)))
            _check(changes[field], (*key, name), source, findings)
    return rules.model_copy(update=changes) if changes else rules


def _check(names: tuple[str, ...], key: Key, source: Document, findings: Findings) -> None:
    strangers = [name for name in names if not (name in TOOL_NAMES or "*" in name or "__" in name or is_unset(name))]
    for name in strangers:
        if name not in _LOOKALIKES and (match := findings.misspelling(name, TOOL_NAMES, cutoff=0.75)):
            raise source.error(key, f'there is no tool "{name}". Did you mean "{match}"?')
    if strangers:
        findings.note(dotted(key), f"threadcrew has no {', '.join(strangers)}.", "These entries match nothing.")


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
