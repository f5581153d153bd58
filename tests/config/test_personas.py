import pytest

from threadcrew.config.errors import ConfigError
from threadcrew.config.personas import read_persona

WORKSPACE = "home/agents/coder/workspace"


@pytest.fixture
def coder(config_folder):
    return config_folder.settings().agents["coder"]


def test_each_built_in_agent_has_a_persona_of_its_own(config_folder):
    personas = {read_persona(agent) for agent in config_folder.settings().agents.values()}
    assert len(personas) == 4 and all(personas)


def test_files_are_read_afresh_in_order_and_replace_the_built_in_ones(config_folder, coder):
    built_in = read_persona(coder)
    config_folder.write(f"{WORKSPACE}/USER.md", "user")
    config_folder.write(f"{WORKSPACE}/soul.MD", "\ufeff灵魂\r\nsoul\r\n")
    config_folder.write(f"{WORKSPACE}/MEMORY.md", "not a persona file")
    assert read_persona(coder) == f"{built_in}\n\n灵魂\nsoul\n\nuser"
    config_folder.write(f"{WORKSPACE}/AGENTS.md", "rules")
    assert read_persona(coder) == "rules\n\n灵魂\nsoul\n\nuser"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\ncafé".encode("cp1252"), r"SOUL\.md:2: is not UTF-8"),
        (b"x" * 100_001, r"SOUL\.md: is over the limit of 100 KB"),
    ],
    ids=["encoding", "size"],
)
def test_a_file_that_cannot_be_used_is_named(config_folder, coder, content, message):
    config_folder.write(f"{WORKSPACE}/SOUL.md", content)
    with pytest.raises(ConfigError, match=message):
        read_persona(coder)
