"""A mention, a slash command and a spawn, each from Discord to the model and back."""

from tests.rig import spawn, steps


async def test_a_mention_is_answered_and_other_talk_is_not(crew):
    await crew.start(main=steps("ANSWER"))
    crew.say(crew.other, crew.general, "just chatting, mail dev@coder.example or type `@coder hi`")
    crew.ask(crew.member, crew.general, "hello")
    await crew.once("ANSWER", crew.general)
    assert [p.model for p in crew.model.prompts] == ["main"]
    assert "SOUL-main" in crew.model.prompts[0].system


async def test_a_delegation_works_in_anthropics_format(crew):
    crew.config["models"]["providers"]["rig"]["api"] = "anthropic-messages"
    await crew.start(main=steps(spawn("job"), "On it."), coder=steps("RESULT"))
    crew.ask(crew.member, crew.general, "have it done")
    await crew.once("RESULT", crew.general)
    assert "job" in crew.model.of("coder")[0].said and "accepted" in crew.model.of("main")[-1].results[0]


async def test_slash_spawn_applies_its_overrides_and_announces_without_the_parent_model(crew):
    await crew.start(big=steps("RESULT"))
    await crew.delegate("job", model="rig/big", thinking="high")
    announce = await crew.once("RESULT", crew.general)
    (prompt,) = crew.model.prompts
    assert (prompt.model, prompt.body["reasoning_effort"]) == ("big", "high")
    assert announce.pinged == announce.notified == {crew.member} and "coder" in announce.text


async def test_each_threaded_child_gets_a_thread_and_announces_in_the_origin(crew):
    children = [spawn("one", thread=True, label="first"), spawn("two", "reviewer", thread=True)]
    await crew.start(main=steps(children, "STARTED"), coder=steps("RESULT-A"), reviewer=steps("RESULT-B"))
    crew.ask(crew.member, crew.general, "go")
    for result, agent in (("RESULT-A", "coder"), ("RESULT-B", "reviewer")):
        announce = await crew.once(result, crew.general)
        (inside,) = [post for post in crew.shown(result) if post.channel != crew.general]
        assert agent in inside.author.lower() and inside.channel in announce.text
    assert [(t["type"], t["parent_id"]) for t in crew.guild.threads] == [(11, crew.general)] * 2
