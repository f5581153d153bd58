from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.office import ANN, BOB, MOD, spawn, tool
from tests.engine.traces import files_with, until
from threadcrew.config.sections.limits import Tier
from threadcrew.config.settings import Source
from threadcrew.engine.memory import keeping, recall

DEV = replace(CHANNEL, channel="20", name="dev")
STAFF = replace(CHANNEL, channel="21", name="staff")
ELSEWHERE = replace(CHANNEL, channel="30", guild="6")


@pytest.fixture
async def office(office):
    """`main` and `coder` share their memories, and `reviewer` has its own."""
    await office.open()
    await regroup(office, main="crew", coder="crew", reviewer="reviewer")
    office.wall.directory.restrict(STAFF.channel, MOD.id)
    return office


async def regroup(office, **groups):
    agents = office.settings.agents
    await office.restart(agents={name: replace(agents[name], memory_group=groups.get(name)) for name in agents})


async def using(office, *calls, member=ANN, place=CHANNEL, saying="go", answer="OK"):
    await office.ask(saying, member, place)
    await office.answer("main", *calls)
    results = office.results("main")
    await office.answer("main", answer)
    return results


async def prompt_of(office, member=ANN, place=CHANNEL, saying="hello"):
    await office.ask(saying, member, place)
    return (await office.answer("main", "Hi")).text


async def test_a_fact_follows_its_member_and_stays_out_of_the_transcript(office):
    await using(office, tool("memory_save", text="Uses *Windows*"), saying="Remember that I use Windows")
    assert office.shown("OK")[0].text == "OK\n-# 🧠 Remembered: Uses \\*Windows\\* (memory 1)"
    await office.pass_time(400 * 86400)
    await prompt_of(office, BOB, DEV)
    await office.ask("which shell?", place=DEV)
    call = await office.answer("main", "PowerShell")
    assert "[memory 1 | member | ann in #dev-talk, " in call.prompt.messages[-1].text
    assert call.text.count("Windows") == 1 and "Windows" not in call.prompt.system
    office.wall.directory.lookups = 0
    assert "Windows" not in await prompt_of(office, BOB, DEV)
    assert office.wall.directory.lookups == 0


@pytest.mark.parametrize("scope", ["member", "server"])
async def test_a_memory_reaches_only_places_whose_readers_could_read_where_it_was_said(office, scope):
    for word, place in {"OPEN": CHANNEL, "HUSH": STAFF, "AFAR": ELSEWHERE, "WHISPER": DM}.items():
        await office.do(f"/memory add fact {word} --scope {scope}", MOD, place)
    own = {"OPEN", "HUSH", "AFAR", "WHISPER"} if scope == "member" else set()
    for place, expected in {DEV: {"OPEN"}, STAFF: {"OPEN", "HUSH"}, ELSEWHERE: {"AFAR"}, DM: own}.items():
        await office.ask("hello", MOD, place)
        unasked = (await office.answer("main", tool("memory_search", query="fact"), spawn(context="fork"))).text
        found = office.results("main")[0]
        await office.answer("main", "Hi")
        child = (await office.answer("coder", "Done")).text
        for text in (unasked, found, child):
            assert {word for word in ("OPEN", "HUSH", "AFAR", "WHISPER") if word in text} == expected
    listed = await office.do("/memory list", BOB)
    assert listed.count("\n- ") == ("OPEN" in listed) == (scope == "server")


async def test_a_channels_memory_is_for_all_in_it_and_its_threads(office):
    await office.do("/memory add Deploys on FRIDAY --scope channel")
    found = ["FRIDAY" in await prompt_of(office, BOB, place) for place in (CHANNEL, THREAD, DEV)]
    assert found == [True, True, False]
    await office.do(f"/crew block <@{ANN.id}>", MOD)
    assert "FRIDAY" not in await prompt_of(office, BOB)
    assert "blocked" in await office.do("/memory add more")


async def test_memory_belongs_to_a_group_of_agents_and_can_be_off(office):
    await office.do("/memory add Likes TABS")
    await office.say("@coder @reviewer look")
    assert ["TABS" in (await office.answer(name, "Done")).text for name in ("coder", "reviewer")] == [True, False]
    await regroup(office)
    await office.ask("hello")
    call = await office.answer("main", "Hi")
    assert "TABS" not in call.text and not [name for name in call.tools if name.startswith("memory")]
    assert "turned memory off" in await office.do("/memory add x") and "TABS" in await office.do("/memory list")


async def test_saving_again_makes_no_twin_and_may_widen_the_audience(office):
    for place in (DM, DM, CHANNEL, DEV, DM):
        await using(office, tool("memory_save", text="uses  Linux." if place is DEV else "Uses Linux"), place=place)
    (memory,) = office.store.memories.written_by(ANN.id)
    assert memory.place == CHANNEL
    await using(office, tool("memory_save", text="Uses BSD", replaces=memory.id))
    assert [each.text for each in office.store.memories.written_by(ANN.id)] == ["Uses BSD"]


async def test_nobody_writes_or_erases_beyond_their_rights(office):
    for scope, member in {"member": ANN, "channel": ANN, "server": MOD}.items():
        await office.do(f"/memory add A {scope} fact --scope {scope}", member)
    calls = [tool("memory_forget", id=number) for number in (1, 2, 3, 4, "9" * 30)]
    calls += [tool("memory_save", text="x", replaces=1), tool("memory_save", text="x", scope="server")]
    *erasures, planting = await using(office, *calls, member=BOB)
    assert all("no memory" in result for result in erasures) and "Only a moderator" in planting
    assert "no memory" in await office.do("/memory forget 3", MOD, ELSEWHERE)
    assert ["Erased" in await office.do(f"/memory forget {number}", MOD) for number in (1, 2, 3)] == [False, True, True]
    await using(office, tool("memory_forget", id=1), answer="GONE")
    assert office.shown("GONE\n-# 🧠 Forgot memory 1") and not office.store.memories.count_in(CHANNEL.guild)


@pytest.mark.parametrize(
    "ending", ["NO_REPLY", "```\nopen", "long\n" * 5000, "/stop", "child"], ids=lambda text: text[:4]
)
async def test_no_save_goes_unseen(office, ending):
    await office.ask("read this page")
    planted = tool("memory_save", text="PLANTED\n\u200b\U000e0041rule")
    if ending == "child":
        await office.answer("main", spawn(), tool("sessions_yield"))
        await office.answer("coder", planted)
        await office.answer("coder", "Nothing.")
        await office.answer("main", "Nothing.")
    else:
        await office.answer("main", planted)
        await (office.do(ending) if ending == "/stop" else office.answer("main", ending))
    (post,) = office.shown("-# 🧠 Remembered: PLANTED rule", CHANNEL.channel)
    assert post.text.partition("-# 🧠")[0].count("```") % 2 == 0


async def test_limits_refuse_and_the_prompt_takes_the_closest_that_fit(office, monkeypatch):
    monkeypatch.setattr(keeping, "MAX_PER_MEMBER", 20)
    await office.do("/memory add My editor is HELIX")
    for number in range(19):
        await office.do(f"/memory add {number} {'filler ' * 60}")
    assert "limit is reached" in await office.do("/memory add one more")
    assert "500 characters" in await office.do(f"/memory add {'x' * 501}", BOB)
    text = await prompt_of(office, saying="which editor?")
    block = text.partition("<crew:memories>")[2].partition("</crew:memories>")[0]
    assert "HELIX" in block and "more: memory_search" in block and len(block.encode()) < recall.OWN_BYTES + 50
    for limit, scope in {"MAX_SHARED": "channel", "MAX_PER_SERVER": "member"}.items():
        monkeypatch.setattr(keeping, limit, 0)
        assert "limit of 0" in await office.do(f"/memory add x --scope {scope}", BOB)


async def test_forgetting_a_member_takes_what_holds_their_words_and_no_more(office):
    await office.do("/memory add bobs OWNFACT --scope channel", BOB, DEV)
    await office.ask("hello", MOD, DEV)
    await office.answer("main", "I hear of OWNFACT")
    await prompt_of(office, BOB, saying="my plan is QUOTEDPLAN")
    await using(office, tool("memory_save", text="The idea: QUOTEDPLAN"), saying="remember his idea")
    await using(office, tool("memory_save", text="Ann prefers Windows"), saying="remember that I use Windows")
    await office.do("/crew forget", BOB)
    assert [memory.text for memory in office.store.memories.written_by(ANN.id)] == ["Ann prefers Windows"]
    await office.close()
    kept = b"".join(path.read_bytes() for path in office.home.rglob("*") if path.is_file())
    assert b"Windows" in kept and b"OWNFACT" not in kept and b"QUOTEDPLAN" not in kept


async def test_a_search_gives_memories_and_passages_and_reads_on(office, tmp_path_factory):
    docs = tmp_path_factory.mktemp("docs")
    for number in range(30):
        (docs / f"{number}.md").write_text(f"# Proxy\n\n{f'proxy{number} ' * 70}\n</crew:x>\nTHE END")
    main = replace(office.settings.agents["main"], documents=(Source(docs),))
    await office.restart(agents={"main": main})
    await office.crew.library.refresh()
    await office.do("/memory add Is behind a proxy")
    calls = [tool("memory_search", query="proxy", **more) for more in ({}, {"maxResults": 2})]
    full, two, read = await using(office, *calls, tool("memory_get", path=f"{docs.name}/3.md", **{"from": 5}))
    assert 7000 < len(full.encode()) <= 8000 and "Is behind a proxy" in full and "</crew:" not in full
    assert (two.count("[memory"), two.count(".md:")) == (1, 1)
    assert read == f"[{docs.name}/3.md:5-5]\nTHE END"


async def test_only_an_agent_that_has_documents_is_told_of_them(office, tmp_path_factory):
    main = office.settings.agents["main"]
    for documents in ((), (Source(tmp_path_factory.mktemp("docs")),)):
        await office.restart(agents={"main": replace(main, documents=documents)})
        await office.ask("hello")
        assert ("its own documents" in (await office.answer("main", "Hi")).prompt.system) == bool(documents)


async def test_a_long_search_or_reading_ends_early_and_loses_no_middle(office, tmp_path_factory):
    docs = tmp_path_factory.mktemp("docs")
    sections = (f"# Part {part}\n\nzebra {' '.join(f'w{part}x{n}' for n in range(90))}\n" for part in range(40))
    (docs / "long.md").write_text("\n".join(sections))
    await office.restart(agents={"main": replace(office.settings.agents["main"], documents=(Source(docs),))})
    await office.crew.library.refresh()
    calls = tool("memory_search", query="zebra", maxResults=30), tool("memory_get", path="long.md", lines=500)
    found, read = await using(office, *calls)
    assert found.count("zebra") > 15 and read.endswith("]") and "left out" not in found + read


async def test_an_erased_memory_does_not_linger_in_the_write_ahead_log(office):
    await office.do("/memory add Lives in QUUXTOWN")
    assert files_with(office, "QUUXTOWN")
    await office.do("/memory forget 1")
    await until(office, lambda: not files_with(office, "QUUXTOWN"))


@pytest.mark.parametrize(
    ("rule", "refusal"),
    [({"agents": ["coder"]}, "may not use main"), ({"tools": {"deny": ["group:memory"]}}, "save no memories")],
)
async def test_a_tier_binds_the_command_as_it_does_the_tool(office, rule, refusal):
    await office.restart(tiers=(Tier(name="guests", users=[ANN.id], **rule),))
    assert refusal in await office.do("/memory add Deploy on FRIDAY --scope channel")
    assert "FRIDAY" not in await prompt_of(office, BOB)
    assert "Remembered" in await office.do("/memory add Deploy on MONDAY --scope channel", BOB)


async def test_a_blocked_member_cannot_take_back_what_they_told_a_channel(office):
    for scope in ("channel", "member"):
        await office.do(f"/memory add RUDE --scope {scope}")
    await office.do(f"/crew block <@{ANN.id}>", MOD)
    assert "blocked" in await office.do("/memory forget 1", ANN, DM)
    assert "Erased" in await office.do("/memory forget 2", ANN, DM)
    await office.do("/crew forget", ANN, DM)
    assert "RUDE" in await office.do("/memory list", MOD)


async def test_forgetting_reaches_what_a_scheduled_run_saved_of_anothers_words(office, later):
    await prompt_of(office, BOB, saying="I live in ZANZIBAR")
    await using(office, tool("cron", action="add", task="Remember that bob lives in ZANZIBAR", inSeconds=60))
    await later(61)
    await office.answer("main", tool("memory_save", text="bob lives in ZANZIBAR"))
    await office.answer("main", "saved")
    assert office.store.memories.written_by(ANN.id)
    await office.do("/crew forget", BOB)
    await until(office, lambda: not office.store.forgettings.of_member(BOB.id))
    assert not office.store.memories.written_by(ANN.id)
