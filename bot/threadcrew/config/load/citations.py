"""Where in the config's files a setting was written: `file:line: key`."""

import re
from typing import Any

from .accounts import DISCORD
from .document import Document
from .syntax import Key, Table, dotted


class Citations:
    """In a key, a name matches in any letter case, and a number counts the entries of an object too."""

    def __init__(self, document: Document) -> None:
        self._document = document

    def cite(self, *keys: Key) -> str:
        """The first of these that is written; else that the last has its default."""
        for key in keys:
            if found := self._find(key):
                return found[0]
        return f"the default of {dotted(keys[-1])}"

    def first_written(self, *keys: Key) -> Key:
        return next((key for key in keys if self._find(key)), keys[-1])

    def of_account(self, account: str, name: str) -> Key:
        return self.first_written((*DISCORD, "accounts", account, name), (*DISCORD, name))

    def of_agent(self, position: int) -> Key:
        listed = len(self._value(("agents", "list")) or ())
        return ("agents", "list", position) if position < listed else ("agents", "entries", position - listed)

    def of_binding(self, position: int) -> Key:
        """Those for other services than Discord are not counted."""
        count = len(self._value(("bindings",)) or ())
        services = [str(self._value(("bindings", index, "match", "channel")) or "discord") for index in range(count)]
        ours = [index for index, name in enumerate(services) if name.lower() == "discord" or "${" in name]
        return "bindings", ours[position]

    def of_sender(self, rules: Key, sender: str) -> Key:
        """`rules` is a `toolsBySender`, whose keys have several spellings."""
        name = sender.removeprefix("username:")
        spellings = (
            key for key in self._value(rules) or () if re.split(r"[:@!\s]", key.lower().strip(" >"))[-1] == name
        )
        return *rules, *list(spellings)[:1]

    def _value(self, key: Key) -> Any:
        return found[1] if (found := self._find(key)) else None

    def _find(self, key: Key) -> tuple[str, Any] | None:
        node: Any = self._document.root
        place = str(self._document.path)
        written: list[str | int] = []
        for part in key:
            if isinstance(node, Table):
                names = (name for index, name in enumerate(node) if str(part).lower() == name.lower() or part == index)
                if (name := next(names, None)) is None:
                    return None
                place, node = _place(node, name) or place, node[name]
                written.append(name)
            elif isinstance(node, list) and isinstance(part, int) and part < len(node):
                node = node[part]
                place = (isinstance(node, Table) and _place(node, next(iter(node), ""))) or place
                written.append(part)
            else:
                return None
        return None if node is None else (f"{place}: {dotted(tuple(written))}", node)


def _place(table: Table, name: str) -> str:
    return f"{table.files[name]}:{table.lines[name]}" if name in table.files else ""
