"""Translates OpenClaw's spellings into threadcrew's, in place, just before each object of the config is validated."""

import re
from collections.abc import Callable
from typing import Any

from pydantic.alias_generators import to_camel, to_snake

from ..errors import closest_match
from ..sections import services
from ..sections.agents import Memory, Subagents
from ..sections.discord import ChannelRule, Peer
from ..sections.models import Params
from ..sections.tools import AgentTools, Mcp, ToolRules, Tools
from ..values import Section
from . import schema
from .config_document import ConfigDocument, JsonObject, KeyPath, format_key
from .load_context import LoadContext
from .openclaw_keys import UNSUPPORTED_KEYS, get_nested
from .presets import PRESETS

_UNSUPPORTED_APIS = (
    "openai-chatgpt-responses",
    "openai-codex-responses",
    "azure-openai-responses",
    "google-generative-ai",
    "google-vertex",
    "github-copilot",
    "bedrock-converse-stream",
    "pi-messages",
)
# A call's cost is reserved by these, so `extra_body` may not change them.
_OWN_FIELDS = re.compile(r"model|messages|input|system|instructions|tools|stream|n|max_(\w+_)?tokens")


class OpenClawTranslator:
    """Holds one translation rule for each section that OpenClaw writes differently."""

    def __init__(self, document: ConfigDocument, context: LoadContext) -> None:
        self.document, self.context = document, context
        self._rules: dict[type[Section], Callable[[JsonObject, KeyPath], None]] = {
            schema.ConfigFile: self._translate_root,
            schema.Models: self._translate_providers,
            schema.AuthProfiles: self._translate_auth_profiles,
            schema.AgentDefaults: self._translate_agent,
            schema.AgentEntry: self._translate_agent,
            schema.Channels: self._drop_other_services,
            schema.Discord: self._translate_account,
            schema.AccountEntry: self._translate_account,
            Subagents: self._translate_thinking,
            Params: self._translate_params,
            ChannelRule: self._translate_channel,
            Memory: self._translate_memory,
            Peer: self._translate_peer,
            Tools: self._translate_tools,
            ToolRules: self._translate_tools,
            AgentTools: self._translate_tools,
            Mcp: self._drop_disabled_mcp_servers,
            services.HookMapping: self._translate_hook_mapping,
        }

    def translate(self, section_type: type[Section], table: JsonObject, key: KeyPath) -> None:
        """Apply the section's rule, if it has one, to the object at `key`."""
        if rule := self._rules.get(section_type):
            rule(table, key)

    def _add_note(self, key: KeyPath, message: str, remedy: str, *, warn: bool = False) -> None:
        self.context.from_openclaw = True
        self.context.add_note(format_key(key), message, remedy, warn=warn)

    def _translate_root(self, root: JsonObject, key: KeyPath) -> None:
        inline = root.pop("env", None)
        variables = {**_object_or_empty(inline), **_object_or_empty(get_nested(inline, "vars"))}
        texts = {name: value for name, value in variables.items() if isinstance(value, str) and "${" not in value}
        self.context.env = texts | dict(self.context.env)
        if policy := _object_or_empty(get_nested(root, "channels", "defaults")).pop("groupPolicy", None):
            _set_default(root, "channels", "discord", "groupPolicy", to=policy)
        for name in ("idleHours", "maxAgeHours"):
            if hours := _object_or_empty(get_nested(root, "session", "threadBindings")).pop(name, None):
                _set_default(root, "channels", "discord", "threadBindings", name, to=hours)
        if (models := get_nested(root, "agents", "defaults", "modelPolicy", "allow")) and not get_nested(
            root, "limits", "models"
        ):
            _set_default(root, "limits", "models", to=models)
            del root["agents"]["defaults"]["modelPolicy"]
        self._translate_acp(root)
        self._translate_hooks(root)

    def _translate_hooks(self, root: JsonObject) -> None:
        """Drop a `hooks` section that is disabled or has no port.

        OpenClaw serves hooks on its gateway's port, so such a section is not meant for us.
        """
        hooks = _object_or_empty(root.get("hooks"))
        if "hooks" in root and (hooks.pop("enabled", True) is False or hooks.get("port") is None):
            del root["hooks"]
            self._add_note(("hooks",), "It is ignored, and nothing listens.", "Set hooks.port to take webhooks.")

    def _translate_hook_mapping(self, mapping: JsonObject, key: KeyPath) -> None:
        _move_key(mapping, "channelId", mapping, "to")
        for name in filter(None, (mapping.pop("id", None), mapping.pop("name", None))):
            _set_default(mapping, "match", "path", to=name)
        if source := _object_or_empty(mapping.get("match")).pop("source", None):
            _set_default(mapping, "match", "payload", "source", to=source)

    def _translate_acp(self, root: JsonObject) -> None:
        rules = _object_or_empty(root.get("acp"))
        enabled, allowed, default = (rules.pop(name, None) for name in ("enabled", "allowedAgents", "defaultAgent"))
        listed = get_nested(root, "agents", "list")
        for agent in (
            *_object_or_empty(get_nested(root, "agents", "entries")).values(),
            *(listed if isinstance(listed, list) else ()),
        ):
            if get_nested(agent, "runtime", "type") != "acp":
                continue
            if default and not get_nested(agent, "runtime", "acp", "command"):
                _set_default(agent, "runtime", "acp", "agent", to=default)
            if enabled is False or get_nested(rules, "dispatch", "enabled") is False:
                raise self.document.error(
                    ("acp",), "is switched off, yet an agent's runtime is acp. Remove one of them."
                )
            if allowed and isinstance(allowed, list) and get_nested(agent, "runtime", "acp", "agent") not in allowed:
                raise self.document.error(
                    ("acp", "allowedAgents"), "lacks an agent's runtime.acp.agent. Add it, or remove the agent."
                )

    def _translate_providers(self, models: JsonObject, key: KeyPath) -> None:
        providers = _object_or_empty(models.get("providers"))
        for name, provider in list(providers.items()):
            api, url, secret = (get_nested(provider, field) for field in ("api", "baseUrl", "apiKey"))
            if isinstance(secret, str) and re.fullmatch(r"[A-Z][A-Z0-9_]*_API_KEY", secret):
                provider["apiKey"] = f"${{{secret}}}"
            if (name, api) == ("google", "google-generative-ai") and "generativelanguage." in str(url):
                provider.update(api="openai-completions", baseUrl=PRESETS["google"].base_url)
            elif api in _UNSUPPORTED_APIS:
                del providers[name]
                self.context.unsupported_apis[name] = api
                remedy = "Point it at an OpenAI-compatible address, or remove it."
                self._add_note((*key, "providers", name), f"threadcrew does not speak {api}.", remedy, warn=True)

    def _translate_params(self, params: JsonObject, key: KeyPath) -> None:
        """Keep the `params` that can be sent, and note the rest.

        OpenClaw takes any name here, and many of them are switches of its own that no provider knows.
        """
        for name in list(params):
            if to_snake(name) not in Params.model_fields:
                del params[name]
                self._add_note((*key, name), "It is not sent.", "If the provider takes it, put it in extra_body.")
            elif "_" in name:
                _move_key(params, name, params, to_camel(name))
        if isinstance(params.get("stop"), str):
            params["stop"] = [params["stop"]]
        for name in list(filter(_OWN_FIELDS.fullmatch, _object_or_empty(params.get("extraBody")))):
            del params["extraBody"][name]
            remedy = "Remove it. maxTokens sets the output cap."
            self._add_note((*key, "extra_body", name), "It is not sent: threadcrew sets this field.", remedy, warn=True)

    def _translate_auth_profiles(self, file: JsonObject, key: KeyPath) -> None:
        profiles = _object_or_empty(file.get("profiles"))
        for name, profile in list(profiles.items()):
            if get_nested(profile, "type") in ("oauth", "token"):
                del profiles[name]
                place = (str(self.document.path), name)
                self._add_note(
                    place, "Only API keys are used, not sign-ins.", "Give the provider an API key.", warn=True
                )
            elif get_nested(profile, "keyRef"):
                _move_key(profile, "keyRef", profile, "key")

    def _translate_agent(self, agent: JsonObject, key: KeyPath) -> None:
        self._translate_thinking(agent, key)
        older = _object_or_empty(agent.get("memorySearch"))
        for name in {"enabled", "extraPaths"} & older.keys():
            _set_default(agent, "memory", "search", name, to=older.pop(name))

    def _translate_memory(self, memory: JsonObject, key: KeyPath) -> None:
        if "enabled" in (search := _object_or_empty(memory.get("search"))):
            _set_default(memory, "enabled", to=search.pop("enabled"))

    def _translate_thinking(self, table: JsonObject, key: KeyPath) -> None:
        for name in ("thinking", "thinkingDefault"):
            if table.get(name) in ("adaptive", "max", "ultra"):
                table[name] = None if table[name] == "adaptive" else "xhigh"
                self._add_note((*key, name), f"It is read as {table[name] or 'unset'}.", "Choose from none to xhigh.")

    def _drop_other_services(self, channels: JsonObject, key: KeyPath) -> None:
        for name in list(channels):
            if name not in UNSUPPORTED_KEYS[schema.Channels] and not closest_match(name, ["discord"]):
                del channels[name]
                self._add_note((*key, name), "Only Discord is served.", "Use another program for other services.")

    def _translate_account(self, account: JsonObject, key: KeyPath) -> None:
        if dm := _object_or_empty(account.get("dm")):
            _move_key(dm, "policy", account, "dmPolicy")
            _move_key(dm, "allowFrom", account, "allowFrom")
            if dm.pop("enabled", None) is False:
                account["dmPolicy"] = "disabled"
        if account.get("dmPolicy") == "pairing":
            account["dmPolicy"] = "allowlist"
            self._add_note((*key, "dmPolicy"), "pairing is read as allowlist.", "Put paired members' ids in allowFrom.")
        members = account.get("allowFrom")
        if account.get("dmPolicy") == "open" and members and isinstance(members, list) and "*" not in members:
            cause = 'lets anyone write, which allowFrom contradicts. Choose "allowlist", or add "*" to allowFrom.'
            raise self.document.error((*key, "dmPolicy"), cause)

    def _translate_channel(self, channel: JsonObject, key: KeyPath) -> None:
        if channel.get("allow") is False:
            channel["enabled"] = False
        _move_key(channel, "allow", channel, "enabled")

    def _translate_peer(self, peer: JsonObject, key: KeyPath) -> None:
        if peer.get("kind") in ("group", "dm"):
            peer["kind"] = "channel" if peer["kind"] == "group" else "direct"

    def _translate_tools(self, tools: JsonObject, key: KeyPath) -> None:
        rules, denied = _object_or_empty(tools.get("exec")), []
        for name in ("security", "mode"):
            if rules.get(name) == "deny":
                del rules[name]
                rules.pop("ask", None)
                denied.append("exec")
        for name in ("search", "fetch"):
            if _object_or_empty(get_nested(tools, "web", name)).pop("enabled", None) is False:
                denied.append(f"web_{name}")
        if denied and isinstance(written := tools.get("deny") or [], list):
            tools["deny"] = written + denied
        service = get_nested(tools, "web", "search", "provider")
        if isinstance(service, str) and "${" not in service and not closest_match(service, ["brave", "searxng"]):
            del tools["web"]["search"]
            message = f"threadcrew has no {service} search, so it uses the model provider's own."
            self._add_note((*key, "web", "search"), message, "Choose brave or searxng.", warn=True)

    def _drop_disabled_mcp_servers(self, mcp: JsonObject, key: KeyPath) -> None:
        servers = _object_or_empty(mcp.get("servers"))
        for name, server in list(servers.items()):
            if isinstance(get_nested(server, "enabled"), bool) and not server.pop("enabled"):
                del servers[name]


def list_unread_keys(key: KeyPath, value: Any) -> list[KeyPath]:
    """List the key itself, or what is left under it if a translation has taken a part."""
    if not isinstance(value, JsonObject):
        return [key]
    left = [each for name, item in value.items() for each in list_unread_keys((*key, name), item)]
    return [key] if left == [(*key, name) for name in value.lines] else left


def _object_or_empty(value: Any) -> JsonObject:
    return value if isinstance(value, JsonObject) else JsonObject()


def _move_key(source: JsonObject, old: str, target: JsonObject, new: str) -> None:
    """Move a key to its newer spelling, which wins where both are given."""
    if old in source:
        target.setdefault(new, source.pop(old))
        target.files.setdefault(new, source.files[old])
        target.lines.setdefault(new, source.lines[old])


def _set_default(table: Any, *path: str, to: Any) -> None:
    """Set the value at `path` unless there is one, creating the objects on the way."""
    for name in path:
        if not isinstance(table, JsonObject):  # validation will say so
            return
        if table.get(name) is None:
            table[name] = to if name == path[-1] else JsonObject()
        table = table[name]
