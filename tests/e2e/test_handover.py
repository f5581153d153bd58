"""One account's agent hands work to another's by mentioning it."""

import pytest

from tests.rig import Fault, Stream, carrying, steps


@pytest.fixture
def critic(crew):
    """The reviewer's own account."""
    bot, token = crew.add_bot("critic")
    crew.discord["allowBots"] = "mentions"
    crew.discord["accounts"] = {"lead": {"token": crew.discord.pop("token")}, "critic": {"token": token}}
    crew.config["bindings"] = [
        {"agentId": agent, "match": {"accountId": account}}
        for agent, account in (("main", "lead"), ("reviewer", "critic"))
    ]
    return bot


async def test_the_finished_message_is_read_once_and_the_draft_never(crew, critic):
    stream = Stream(f"<@{critic}> please compare these")
    await crew.start(main=steps(stream), reviewer=lambda _: "CHECKED")
    crew.ask(crew.member, crew.general, "go")
    await crew.sees("please compare these")
    await crew.quiet()
    assert not crew.model.of("reviewer")
    stream.end(" plans: APPLE and PLUM.")
    await crew.once("CHECKED")
    (prompt,) = crew.model.of("reviewer")
    assert prompt.fresh.endswith("please compare these plans: APPLE and PLUM.")


@pytest.mark.parametrize("reads_messages", [True, False])
async def test_a_post_of_several_messages_is_read_whole_and_once(crew, critic, reads_messages):
    crew.state.applications[critic].message_content = reads_messages
    text = "\n\n".join(["START", "a " * 900, f"<@{critic}> MIDDLE", "b " * 900, f"<@{critic}> " + "c " * 500 + "END"])
    await crew.start(main=steps(text), reviewer=lambda _: "CHECKED")
    crew.rest.faults.append(Fault(carrying("c END"), "lose_reply"))
    crew.ask(crew.member, crew.general, "go")
    await crew.once("CHECKED")
    (prompt,) = crew.model.of("reviewer")
    assert [prompt.fresh.count(word) for word in ("START", "MIDDLE", "c END")] == [1, 1, 1]


async def test_two_accounts_that_mention_each_other_stop_after_five_turns(crew, critic):
    await crew.start(main=lambda _: f"<@{critic}> PING", reviewer=lambda _: f"<@{crew.bot}> PONG")
    crew.ask(crew.member, crew.general, "go")
    await crew.until(lambda: len(crew.shown("PONG")) == 3)
    await crew.quiet()
    assert len(crew.model.prompts) == 1 + 5


async def test_code_a_closed_channel_and_stopped_work_hand_nothing_over(crew, critic):
    crew.overwrite(crew.dev, critic, deny=["view_channel"])
    stream = Stream(f"<@{critic}> HALF")
    await crew.start(main=lambda p: f"`<@{critic}>` CODE" if "quote" in p.fresh else f"<@{critic}> HIDDEN")
    crew.scripts |= {"coder": lambda _: stream, "reviewer": lambda _: "CHECKED"}
    crew.ask(crew.member, crew.general, "quote it")
    crew.ask(crew.member, crew.dev, "go")
    await crew.sees("CODE")
    await crew.sees("HIDDEN")
    await crew.command(crew.member, crew.general, "subagents spawn", agent="coder", task=f"tell <@{critic}>")
    await crew.calls("coder")
    await crew.quiet()
    crew.say(crew.member, crew.general, "/subagents kill 1")
    await crew.sees("Work so far")
    await crew.quiet()
    assert not crew.model.of("reviewer")


async def test_a_stranger_bots_suppressed_mention_counts(crew, critic):
    relay = crew.guild.add_user("relay", bot=True)
    await crew.start(reviewer=lambda _: "CHECKED")
    crew.say(relay, crew.general, f"<@{critic}> look", mentions=[])
    await crew.once("CHECKED")


async def test_forgetting_a_member_reaches_what_was_handed_over(crew, critic):
    crew.discord["historyLimit"] = 0  # or the second agent would read the member's own message too
    await crew.start(main=steps("noted", f"<@{critic}> the plan is ZEBRA"), reviewer=lambda _: "CHECKED")
    crew.ask(crew.member, crew.general, "the plan is ZEBRA")
    await crew.sees("noted")
    crew.ask(crew.member, crew.general, "pass it on")
    await crew.once("CHECKED")
    await crew.command(crew.member, crew.general, "crew forget")
    await crew.quiet()
    assert not crew.query("SELECT 1 FROM transcript WHERE message || parts LIKE '%ZEBRA%'")
