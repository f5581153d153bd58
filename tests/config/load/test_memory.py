from threadcrew.config.settings import Source


def test_the_built_in_crew_is_one_group_and_other_agents_are_apart(operator):
    assert {agent.memory_group for agent in operator.settings().agents.values()} == {"crew"}
    entries = {"a": {}, "b": {"memory": {"group": "Team"}}, "c": {"memory": {"enabled": False}}}
    agents = operator.settings({"agents": {"entries": entries}}).agents
    assert [agent.memory_group for agent in agents.values()] == ["a", "team", None]
    defaults = {"memory": {"group": "all", "enabled": False}}
    entries = {"a": {}, "b": {"memory": {"enabled": True}}}
    agents = operator.settings({"agents": {"defaults": defaults, "entries": entries}}).agents
    assert [agent.memory_group for agent in agents.values()] == [None, "all"]


def test_openclaws_forms_name_documents(operator):
    notes = operator.write("home/agents/a/workspace/notes/x.md", "x").parent
    search = {"provider": "openai", "extraPaths": ["docs", {"path": "/srv/shared", "pattern": "runbooks/**/*.md"}]}
    entries = {
        "a": {"memory": {"search": {"extraPaths": ["notes"]}}},
        "b": {"memorySearch": {"extraPaths": ["/srv/older"]}},
        "c": {"memory": {"search": {"enabled": False}}},
    }
    loaded = operator.load({"memory": {"search": search}, "agents": {"entries": entries}})
    a, b, c = loaded.settings.agents.values()
    shared = (Source(operator.folder / "conf/docs"), Source(notes / "/srv/shared", "runbooks/**/*.md"))
    assert (a.documents, b.documents) == ((*shared, Source(notes)), (*shared, Source(notes / "/srv/older")))
    assert (c.documents, c.memory_group) == ((), None)
    assert "memory.search.provider" in [note.key for note in loaded.notes]
    assert 'Did you mean "extraPaths"' in operator.error({"memory": {"search": {"extraPath": []}}})
