"""docs/architecture.md names only what exists."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROSE = re.sub(r"```.*?```", "", (ROOT / "docs/architecture.md").read_text(), flags=re.S)
PATH = re.compile(r"(?P<path>[\w.]+/[\w./]*|\w+\.(?:py|md|sql|toml))(?::(?P<name>\w+))?")


def exists(path, name):
    found = next((each for each in (ROOT / "bot/threadcrew" / path, ROOT / path) if each.exists()), None)
    return found and (not name or re.search(rf"\b(def|class) {name}\b", found.read_text()))


def test_every_path_and_function_on_the_architecture_page_exists():
    named = [match for code in re.findall(r"`([^`]+)`", PROSE) if (match := PATH.fullmatch(code))]
    assert len(named) > 50
    assert [match[0] for match in named if not exists(match["path"], match["name"])] == []
