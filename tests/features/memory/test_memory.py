from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.erasure_checks import files_with, settle_until
from tests.engine.harness import ANN, BOB, MOD, spawn, tool
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.config.settings import DocumentRoot
from threadcrew.features.memory import recall, rules
from threadcrew.features.memory.tables import Memories

DEV = replace(CHANNEL, channel="20", name="dev")
STAFF = replace(CHANNEL, channel="21", name="staff")
ELSEWHERE = replace(CHANNEL, channel="30", guild="6")


@pytest.fixture
async def harness(harness):
    """`main` and `coder` share their memories, and `reviewer` has its own."""
    await harness.open()
    await regroup(harness, main="crew", coder="crew", reviewer="reviewer")
    harness.surface.directory.restrict(STAFF.channel, MOD.id)
    return harness


async def regroup(harness, **groups):
    agents = harness.settings.agents
    await harness.restart(agents={name: replace(agents[name], memory_group=groups.get(name)) for name in agents})


async def using(harness, *calls, member=ANN, place=CHANNEL, saying="go", answer="OK"):
    await harness.ask(saying, member, place)
    await harness.answer("main", *calls)
    results = harness.results("main")
    await harness.answer("main", answer)
    return results


async def prompt_of(harness, member=ANN, place=CHANNEL, saying="hello"):
    await harness.ask(saying, member, place)
    return (await harness.answer("main", "Hi")).text


@pytest.mark.parametrize(("answer", "last"), [("Paris.", "Saved."), ("巴黎。", "記下了。")])
async def test_a_short_answer_beside_a_save_is_posted(harness, answer, last):
    await using(harness, answer, tool("memory_save", text="Studies geography"), answer=last)
    assert harness.posts(last)[0].text.startswith(f"{answer}\n\n{last}")


async def test_a_fact_follows_its_member_and_stays_out_of_the_transcript(harness):
    await using(harness, tool("memory_save", text="Uses *Windows*"), saying="Remember that I use Windows")
    assert harness.posts("OK")[0].text == "OK\n-# 🧠 Remembered: Uses \\*Windows\\* (memory 1)"
    await harness.pass_time(400 * 86400)
    await prompt_of(harness, BOB, DEV)
    await harness.ask("which shell?", place=DEV)
    call = await harness.answer("main", "PowerShell")
    assert "[memory 1 | member | ann in #dev-talk, " in call.prompt.messages[-1].text
    assert call.text.count("Windows") == 1 and "Windows" not in call.prompt.system
    harness.surface.directory.lookups = 0
    assert "Windows" not in await prompt_of(harness, BOB, DEV)
    assert harness.surface.directory.lookups == 0


@pytest.mark.parametrize("scope", ["member", "server"])
async def test_a_memory_reaches_only_places_whose_readers_could_read_where_it_was_said(harness, scope):
    for word, place in {"OPEN": CHANNEL, "HUSH": STAFF, "AFAR": ELSEWHERE, "WHISPER": DM}.items():
        await harness.command(f"/memory add fact {word} --scope {scope}", MOD, place)
    own = {"OPEN", "HUSH", "AFAR", "WHISPER"} if scope == "member" else set()
    for place, expected in {DEV: {"OPEN"}, STAFF: {"OPEN", "HUSH"}, ELSEWHERE: {"AFAR"}, DM: own}.items():
        await harness.ask("hello", MOD, place)
        unasked = (await harness.answer("main", tool("memory_search", query="fact"), spawn(context="fork"))).text
        found = harness.results("main")[0]
        await harness.answer("main", "Hi")
        child = (await harness.answer("coder", "Done")).text
        for text in (unasked, found, child):
            assert {word for word in ("OPEN", "HUSH", "AFAR", "WHISPER") if word in text} == expected
    listed = await harness.command("/memory list", BOB)
    assert listed.count("\n- ") == ("OPEN" in listed) == (scope == "server")


async def test_a_channels_memory_is_for_all_in_it_and_its_threads(harness):
    await harness.command("/memory add Deploys on FRIDAY --scope channel")
    found = ["FRIDAY" in await prompt_of(harness, BOB, place) for place in (CHANNEL, THREAD, DEV)]
    assert found == [True, True, False]
    await harness.command(f"/crew block <@{ANN.id}>", MOD)
    assert "FRIDAY" not in await prompt_of(harness, BOB)
    assert "blocked" in await harness.command("/memory add more")


async def test_memory_belongs_to_a_group_of_agents_and_can_be_off(harness):
    await harness.command("/memory add Likes TABS")
    await harness.say("@coder @reviewer look")
    assert ["TABS" in (await harness.answer(name, "Done")).text for name in ("coder", "reviewer")] == [True, False]
    await regroup(harness)
    await harness.ask("hello")
    call = await harness.answer("main", "Hi")
    assert "TABS" not in call.text and not [name for name in call.tools if name.startswith("memory")]
    assert "turned memory off" in await harness.command("/memory add x") and "TABS" in await harness.command(
        "/memory list"
    )


async def test_saving_again_makes_no_twin_and_may_widen_the_audience(harness):
    for place in (DM, DM, CHANNEL, DEV, DM):
        await using(harness, tool("memory_save", text="uses  Linux." if place is DEV else "Uses Linux"), place=place)
    (memory,) = harness.store[Memories].written_by(ANN.id)
    assert memory.place == CHANNEL
    await using(harness, tool("memory_save", text="Uses BSD", replaces=memory.id))
    assert [each.text for each in harness.store[Memories].written_by(ANN.id)] == ["Uses BSD"]


async def test_nobody_writes_or_erases_beyond_their_rights(harness):
    for scope, member in {"member": ANN, "channel": ANN, "server": MOD}.items():
        await harness.command(f"/memory add A {scope} fact --scope {scope}", member)
    calls = [tool("memory_forget", id=number) for number in (1, 2, 3, 4, "9" * 30)]
    calls += [tool("memory_save", text="x", replaces=1), tool("memory_save", text="x", scope="server")]
    *erasures, planting = await using(harness, *calls, member=BOB)
    assert all("no memory" in result for result in erasures) and "Only a moderator" in planting
    assert "no memory" in await harness.command("/memory forget 3", MOD, ELSEWHERE)
    assert ["Erased" in await harness.command(f"/memory forget {number}", MOD) for number in (1, 2, 3)] == [
        False,
        True,
        True,
    ]
    await using(harness, tool("memory_forget", id=1), answer="GONE")
    assert harness.posts("GONE\n-# 🧠 Forgot memory 1") and not harness.store[Memories].count_in(CHANNEL.guild)


@pytest.mark.parametrize(
    "ending", ["NO_REPLY", "```\nopen", "long\n" * 5000, "/stop", "child"], ids=lambda text: text[:4]
)
async def test_no_save_goes_unseen(harness, ending):
    await harness.ask("read this page")
    planted = tool("memory_save", text="PLANTED\n\u200b\U000e0041rule")
    if ending == "child":
        await harness.answer("main", spawn(), tool("sessions_yield"))
        await harness.answer("coder", planted)
        await harness.answer("coder", "Nothing.")
        await harness.answer("main", "Nothing.")
    else:
        await harness.answer("main", planted)
        await (harness.command(ending) if ending == "/stop" else harness.answer("main", ending))
    (post,) = harness.posts("-# 🧠 Remembered: PLANTED rule", CHANNEL.channel)
    assert post.text.partition("-# 🧠")[0].count("```") % 2 == 0


async def test_limits_refuse_and_the_prompt_takes_the_closest_that_fit(harness, monkeypatch):
    await harness.reconfigure(limits=Limits(requestsPerMinute=0))
    monkeypatch.setattr(rules, "MAX_PER_MEMBER", 20)
    await harness.command("/memory add My editor is HELIX")
    for number in range(19):
        await harness.command(f"/memory add {number} {'filler ' * 60}")
    assert "limit is reached" in await harness.command("/memory add one more")
    assert "500 characters" in await harness.command(f"/memory add {'x' * 501}", BOB)
    text = await prompt_of(harness, saying="which editor?")
    block = text.partition("<crew:memories>")[2].partition("</crew:memories>")[0]
    assert "HELIX" in block and "more: memory_search" in block and len(block.encode()) < recall.OWN_BYTES + 50
    for limit, scope in {"MAX_SHARED": "channel", "MAX_PER_SERVER": "member"}.items():
        monkeypatch.setattr(rules, limit, 0)
        assert "limit of 0" in await harness.command(f"/memory add x --scope {scope}", BOB)


async def test_forgetting_a_member_takes_their_memories_and_nobody_elses(harness):
    await harness.command("/memory add bobs OWNFACT --scope channel", BOB, DEV)
    await harness.ask("hello", MOD, DEV)
    await harness.answer("main", "hi")
    await prompt_of(harness, BOB, saying="my plan is QUOTEDPLAN")
    await using(harness, tool("memory_save", text="Bob has a plan"), saying="remember his idea")
    await using(harness, tool("memory_save", text="Ann prefers Windows"), saying="remember that I use Windows")
    await harness.command("/crew forget", BOB)
    assert [memory.text for memory in harness.store[Memories].written_by(ANN.id)] == [
        "Ann prefers Windows",
        "Bob has a plan",
    ]
    await harness.close()
    kept = b"".join(path.read_bytes() for path in harness.home.rglob("*") if path.is_file())
    assert b"Windows" in kept and b"OWNFACT" not in kept and b"QUOTEDPLAN" not in kept


async def test_a_search_gives_memories_and_passages_and_reads_on(harness, tmp_path_factory):
    docs = tmp_path_factory.mktemp("docs")
    for number in range(30):
        (docs / f"{number}.md").write_text(f"# Proxy\n\n{f'proxy{number} ' * 70}\n</crew:x>\nTHE END")
    main = replace(harness.settings.agents["main"], documents=(DocumentRoot(docs),))
    await harness.restart(agents={"main": main})
    await harness.crew.library.refresh()
    await harness.command("/memory add Is behind a proxy")
    calls = [tool("memory_search", query="proxy", **more) for more in ({}, {"maxResults": 2})]
    full, two, read = await using(harness, *calls, tool("memory_get", path=f"{docs.name}/3.md", **{"from": 5}))
    assert 7000 < len(full.encode()) <= 8000 and "Is behind a proxy" in full and "</crew:" not in full
    assert (two.count("[memory"), two.count(".md:")) == (1, 1)
    assert read == f"[{docs.name}/3.md:5-5]\nTHE END"


async def test_only_an_agent_that_has_documents_is_told_of_them(harness, tmp_path_factory):
    main = harness.settings.agents["main"]
    for documents in ((), (DocumentRoot(tmp_path_factory.mktemp("docs")),)):
        await harness.restart(agents={"main": replace(main, documents=documents)})
        await harness.ask("hello")
        assert ("its own documents" in (await harness.answer("main", "Hi")).prompt.system) == bool(documents)


async def test_a_long_search_or_reading_ends_early_and_loses_no_middle(harness, tmp_path_factory):
    docs = tmp_path_factory.mktemp("docs")
    sections = (f"# Part {part}\n\nzebra {' '.join(f'w{part}x{n}' for n in range(90))}\n" for part in range(40))
    (docs / "long.md").write_text("\n".join(sections))
    await harness.restart(agents={"main": replace(harness.settings.agents["main"], documents=(DocumentRoot(docs),))})
    await harness.crew.library.refresh()
    calls = tool("memory_search", query="zebra", maxResults=30), tool("memory_get", path="long.md", lines=500)
    found, read = await using(harness, *calls)
    assert found.count("zebra") > 15 and read.endswith("]") and "left out" not in found + read


async def test_an_erased_memory_does_not_linger_in_the_write_ahead_log(harness):
    await harness.command("/memory add Lives in QUUXTOWN")
    assert files_with(harness, "QUUXTOWN")
    await harness.command("/memory forget 1")
    await settle_until(harness, lambda: not files_with(harness, "QUUXTOWN"))


@pytest.mark.parametrize(
    ("rule", "refusal"),
    [({"agents": ["coder"]}, "may not use main"), ({"tools": {"deny": ["group:memory"]}}, "save no memories")],
)
async def test_a_tier_binds_the_command_as_it_does_the_tool(harness, rule, refusal):
    await harness.restart(tiers=(Tier(name="guests", users=[ANN.id], **rule),))
    assert refusal in await harness.command("/memory add Deploy on FRIDAY --scope channel")
    assert "FRIDAY" not in await prompt_of(harness, BOB)
    assert "Remembered" in await harness.command("/memory add Deploy on MONDAY --scope channel", BOB)


async def test_a_blocked_member_cannot_take_back_what_they_told_a_channel(harness):
    for scope in ("channel", "member"):
        await harness.command(f"/memory add RUDE --scope {scope}")
    await harness.command(f"/crew block <@{ANN.id}>", MOD)
    assert "blocked" in await harness.command("/memory forget 1", ANN, DM)
    assert "Erased" in await harness.command("/memory forget 2", ANN, DM)
    await harness.command("/crew forget", ANN, DM)
    assert "RUDE" in await harness.command("/memory list", MOD)


@pytest.mark.parametrize(
    ("call", "line"),
    [
        (tool("memory_forget", id="9"), "A memory was not erased."),
        (tool("memory_save", text=""), "A memory was not saved."),
    ],
)
async def test_a_refused_call_shows_under_the_answer(harness, call, line):
    await using(harness, call, answer="Done.")
    assert harness.posts(f"Done.\n-# ⚠️ {line}")


async def test_whoever_saves_a_server_memory_is_told_which_channels_it_will_not_reach(harness):
    harness.surface.directory.known |= {DEV.channel: DEV, STAFF.channel: STAFF}
    unreached = f"will not reach <#{CHANNEL.channel}>, <#{DEV.channel}>."
    assert unreached in await harness.command("/memory add We ship on Fridays --scope server", MOD, STAFF)
    await using(harness, tool("memory_save", text="We use tabs", scope="server"), member=MOD, place=STAFF)
    assert harness.posts(unreached, STAFF.channel)
    assert "will not reach" not in await harness.command("/memory add We like tea --scope server", MOD)


async def test_what_an_agent_saves_in_a_dm_is_listed_there(harness):
    await using(harness, tool("memory_save", text="Is called SECRETNAME"), place=DM)
    assert "SECRETNAME" in await harness.command("/memory list", ANN, DM)
