"""Finds where in the config's files a setting was written, as `file:line: key`."""

import re
from typing import Any

from .bot_accounts import DISCORD_KEY
from .config_document import ConfigDocument, JsonObject, KeyPath, format_key


class KeyLocator:
    """Looks up keys in a config document.

    In a key, a name matches in any letter case, and a number counts the entries of an object too.
    """

    def __init__(self, document: ConfigDocument) -> None:
        self._document = document

    def locate(self, *keys: KeyPath) -> str:
        """Return the location of the first of these keys that is written, or else say that the last has its default."""
        for key in keys:
            if found := self._find(key):
                return found[0]
        return f"the default of {format_key(keys[-1])}"

    def first_written(self, *keys: KeyPath) -> KeyPath:
        """Return the first of these keys that the config sets, or else the last."""
        return next((key for key in keys if self._find(key)), keys[-1])

    def account_key(self, account: str, name: str) -> KeyPath:
        """Return the key that gives an account its setting `name`: its own, or the shared one."""
        return self.first_written((*DISCORD_KEY, "accounts", account, name), (*DISCORD_KEY, name))

    def agent_key(self, position: int) -> KeyPath:
        """Return the key of the agent at this position, counting `agents.list` and then `agents.entries`."""
        listed = len(self._value(("agents", "list")) or ())
        return ("agents", "list", position) if position < listed else ("agents", "entries", position - listed)

    def binding_key(self, position: int) -> KeyPath:
        """Return the key of the binding at this position. Those for other services than Discord are not counted."""
        count = len(self._value(("bindings",)) or ())
        services = [str(self._value(("bindings", index, "match", "channel")) or "discord") for index in range(count)]
        ours = [index for index, name in enumerate(services) if name.lower() == "discord" or "${" in name]
        return "bindings", ours[position]

    def sender_key(self, rules: KeyPath, sender: str) -> KeyPath:
        """Return the key of a sender's entry in the `toolsBySender` at `rules`, however the sender is spelt there."""
        name = sender.removeprefix("username:")
        spellings = (
            key for key in self._value(rules) or () if re.split(r"[:@!\s]", key.lower().strip(" >"))[-1] == name
        )
        return *rules, *list(spellings)[:1]

    def _value(self, key: KeyPath) -> Any:
        return found[1] if (found := self._find(key)) else None

    def _find(self, key: KeyPath) -> tuple[str, Any] | None:
        node: Any = self._document.root
        place = str(self._document.path)
        written: list[str | int] = []
        for part in key:
            if isinstance(node, JsonObject):
                names = (name for index, name in enumerate(node) if str(part).lower() == name.lower() or part == index)
                if (name := next(names, None)) is None:
                    return None
                place, node = _file_and_line(node, name) or place, node[name]
                written.append(name)
            elif isinstance(node, list) and isinstance(part, int) and part < len(node):
                node = node[part]
                place = (isinstance(node, JsonObject) and _file_and_line(node, next(iter(node), ""))) or place
                written.append(part)
            else:
                return None
        return None if node is None else (f"{place}: {format_key(tuple(written))}", node)


def _file_and_line(table: JsonObject, name: str) -> str:
    return f"{table.files[name]}:{table.lines[name]}" if name in table.files else ""
