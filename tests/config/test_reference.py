"""The manual, the examples and the JSON Schema describe the real keys."""

import json
import re
from pathlib import Path

import json5
import jsonschema
import pytest

from threadcrew.config.load.agent_builder import BUILT_IN_CREW
from threadcrew.config.load.environment import OWN_VARIABLES
from threadcrew.config.load.json_schema import SCHEMA_FILE, render_schema
from threadcrew.config.load.presets import PRESETS
from threadcrew.config.load.schema import ConfigFile
from threadcrew.config.load.tool_rules import TOOL_NAMES
from threadcrew.config.load.validation import accepted_types, section_keys
from threadcrew.config.sections.limits import Limits
from threadcrew.config.values import Section
from threadcrew.engine.agent.context_window import make_read_output_tool
from threadcrew.engine.agent.message_tool import make_message_tool
from threadcrew.engine.agent.plan_tool import make_plan_tool
from threadcrew.engine.agent.session_tools import make_session_tools
from threadcrew.features import import_all_features, list_tool_names
from threadcrew.tools.builtin import builtin_tools

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/configuration.md").read_text()
RECIPES = {
    f"{page.stem}-{number}": recipe
    for page in sorted(ROOT.glob("docs/*.md"))
    for number, recipe in enumerate(re.findall(r"```json5\n(.*?)```", page.read_text(), re.S), 1)
}
EXAMPLES = (ROOT / "data/threadcrew.example.json5", BUILT_IN_CREW / "threadcrew.json5")


def declaring_key(section_type, key):
    """Return a key as the class that first declares it and its name."""
    return next(
        base for base in reversed(section_type.__mro__) if issubclass(base, Section) and key in section_keys(base)
    ), key


def keys_under(annotation):
    for kind, inner in accepted_types(annotation).items():
        if kind is Section:
            for key, child in section_keys(inner).items():
                yield declaring_key(inner, key)
                yield from keys_under(child)
        elif kind in (dict, tuple):
            yield from keys_under(inner)


def keys_along(path):
    annotation = ConfigFile
    for part in path.split("."):
        kinds = accepted_types(annotation)
        if part.startswith("<"):
            annotation = kinds.get(dict) or kinds[tuple]
        else:
            annotation = section_keys(kinds[Section])[part]
            yield declaring_key(kinds[Section], part)


def documented_paths():
    for heading, rows in re.findall(r"^\| Key\b([^|]*)\|.*\n.*\n((?:\|.*\n)+)", MANUAL, re.M):
        for prefix in [f"{name}." for name in re.findall("`(.+?)`", heading)] or [""]:
            for row in rows.splitlines():
                yield from (prefix + key for key in re.findall("`(.+?)`", row.split("|")[1]))


def test_the_manual_has_every_key_and_no_other():
    assert {key for path in documented_paths() for key in keys_along(path)} == set(keys_under(ConfigFile))


def test_the_manual_has_the_real_defaults():
    for key, default in Limits().model_dump(by_alias=True, exclude={"models"}, warnings=False).items():
        assert f"| `{key}` | {default:,.0f} |" in MANUAL
    assert all(f"Default model: `{known.default_model}`" in MANUAL for known in PRESETS.values() if known.needs_key)


def test_the_remedies_for_openclaws_defaults_are_real_keys():
    page = (ROOT / "docs/moving-from-openclaw.md").read_text().split("## ")[1]
    paths = re.findall(r"\| `([\w.]+)`[^|]*\|$", page, re.M)
    assert paths and all(list(keys_along(path)) for path in paths)


def test_the_manual_and_the_env_example_have_every_variable():
    assert set(re.findall(r"^\| `([A-Z_]+)` \|", MANUAL, re.M)) == set(OWN_VARIABLES)
    assert set(re.findall(r"^(?:# )?([A-Z_]+)=", (ROOT / ".env.example").read_text(), re.M)) == set(OWN_VARIABLES)


def test_tool_rules_know_the_real_tools_and_groups(config_folder):
    tools = [
        *make_session_tools(crew=None),
        *(tool for feature in import_all_features() if feature.tools for tool in feature.tools(None)),
        make_message_tool(crew=None),
        make_plan_tool(crew=None),
        make_read_output_tool(transcript=None),
        *builtin_tools(config_folder.settings(), models=None),
    ]
    groups = {f"group:{tool.group}" for tool in tools if tool.group}
    assert {*TOOL_NAMES, *list_tool_names()} == {tool.spec.name for tool in tools} | groups | {"group:mcp"}


def test_the_shipped_schema_is_current():
    assert json.loads(SCHEMA_FILE.read_text()) == json.loads(render_schema()), (
        "run: python -m threadcrew.config.load.json_schema"
    )


@pytest.mark.parametrize("example", EXAMPLES, ids=["example", "init"])
def test_an_example_fits_the_schema_and_loads_without_a_note(config_folder, example):
    text = re.sub(r"// (\w+: [\"\[{])", r"\1", example.read_text())  # with its commented-out keys in force
    text = re.sub(r"[A-Z]+_ID", "'1'", text).replace("\"'1'\"", "'1'")
    jsonschema.validate(json5.loads(text), json.loads(SCHEMA_FILE.read_text()))
    assert config_folder.load(text, config_folder.env(GIT_TOKEN="g", BRAVE_API_KEY="b")).notes == ()


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_in_the_manual_loads_without_a_note(config_folder, name):
    text = re.sub(r'"?[A-Z_]+_ID"?', '"1"', RECIPES[name])
    env = config_folder.env(**dict.fromkeys(re.findall(r"\$\{(\w+)", text), "a-long-enough-secret"))
    assert config_folder.load(f"{{{text}}}", env).notes == ()


def test_the_schema_takes_the_short_spellings_and_refuses_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA_FILE.read_text()))
    discord = {"token": {"source": "env", "id": "T"}, "allowFrom": [1]}
    assert validator.is_valid({"channels": {"discord": discord}, "limits": {"$include": "limits.json5"}})
    assert not validator.is_valid({"limits": {"usdPerDya": 1}})
