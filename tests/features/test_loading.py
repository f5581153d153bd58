"""Which features are loaded, and what each one's manifest has to say."""

import ast
import pkgutil
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.engine.harness import ANN
from threadcrew import features
from threadcrew.config.sections.discord import Account
from threadcrew.core.chat.posts import Button

WITH_DESK = {"default": Account(guilds={"5": {"channels": {"10": {"helpdesk": {"escalateTo": "77"}}}}})}


def loaded(harness):
    return [feature.name for feature in harness.crew.features]


def with_memory(harness, group):
    return {name: replace(agent, memory_group=group) for name, agent in harness.settings.agents.items()}


def test_every_folder_is_listed_under_its_own_name():
    assert sorted(features.NAMES) == sorted(module.name for module in pkgutil.iter_modules(features.__path__))
    assert tuple(feature.name for feature in features.import_all_features()) == features.NAMES


@pytest.mark.parametrize("name", features.NAMES)
def test_a_manifest_names_its_features_tools_and_groups(name):
    make_tools = features.import_feature(name).tools
    tools = make_tools(None) if make_tools else ()
    names = {tool.spec.name for tool in tools} | {f"group:{tool.group}" for tool in tools if tool.group}
    assert set(features.read_manifest(name).tools) == names


@pytest.mark.parametrize("name", features.NAMES)
def test_a_manifest_names_its_features_tables(name):
    """One that is left out would keep its rows for good once the feature is turned off."""
    assert set(features.read_manifest(name).tables) == {rule.name for rule in features.import_feature(name).tables}


@pytest.mark.parametrize("name", features.NAMES)
def test_a_feature_names_no_table_of_another(name):
    """A query that needs the tables of two belongs in `store/`."""
    others = "|".join(table for each in features.NAMES if each != name for table in features.read_manifest(each).tables)
    names_one = re.compile(rf"^({others})$|\b(FROM|JOIN|INTO|UPDATE)\s+({others})\b").search
    trees = (ast.parse(path.read_text()) for path in Path(*features.__path__, name).rglob("*.py"))
    constants = (str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    assert list(filter(names_one, constants)) == []


def test_reading_the_manifests_imports_no_feature_and_no_engine():
    script = "import sys, threadcrew.features as f; f.list_tool_names(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    ours = {module for module in modules if module.startswith(("threadcrew.features.", "threadcrew.engine"))}
    assert ours == {f"threadcrew.features.{name}" for name in features.NAMES}


async def test_a_reload_loads_what_the_config_starts_to_use_in_the_lists_order(harness):
    await harness.open()
    assert not {"helpdesk", "memory"} & set(loaded(harness)) and "/memory" not in await harness.command("/help")
    await harness.reconfigure(agents=with_memory(harness, "crew"))
    assert "/memory" in await harness.command("/help")
    assert "Remembered" in await harness.command("/memory add Likes tea")
    await harness.ask("hello")
    assert "memory_save" in (await harness.answer("main", "HI")).tools
    await harness.reconfigure(accounts=WITH_DESK)
    assert loaded(harness).index("helpdesk") < loaded(harness).index("memory")


async def test_a_feature_that_is_turned_off_is_loaded_until_its_rows_are_erased(harness):
    await harness.open()
    await harness.reconfigure(agents=with_memory(harness, "crew"))
    await harness.command("/memory add Likes tea", ANN)
    await harness.restart(agents=with_memory(harness, None))
    assert "Likes tea" in await harness.command("/memory list", ANN)
    await harness.command("/crew forget", ANN)
    await harness.restart()
    assert "memory" not in loaded(harness)


async def test_a_button_of_a_feature_that_is_not_loaded_gets_an_answer(harness):
    await harness.open()
    assert await harness.command(Button("Solved", "solved", "900")) == "That button is no longer in use."
