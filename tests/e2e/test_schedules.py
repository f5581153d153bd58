"""Schedules, against what Discord says of their owners."""

from tests.rig import Gate


async def test_a_timeout_or_a_mute_keeps_reminders_out_of_the_channel(crew):
    crew.guild.members[crew.member]["communication_disabled_until"] = "2999-01-01T00:00:00+00:00"
    crew.overwrite(crew.general, crew.other, deny=["send_messages"])
    await crew.start()
    for user in (crew.member, crew.other):
        await crew.command(user, crew.general, "schedule add", task="TAUNT", when="in 1 second", remind=True)
        assert "TAUNT" in (await crew.once("may not write", crew.guild.dm_with(user))).text
    assert not crew.shown("-# Reminder")


async def test_forgetting_reaches_a_session_that_was_shown_a_schedules_confirmation(crew):
    await crew.start(coder=lambda prompt: "ANSWER")
    await crew.command(crew.member, crew.general, "schedule add", task="PRIVATE", when="in 2 hours", remind=True)
    crew.say(crew.other, crew.general, "@coder hello")
    await crew.once("ANSWER", crew.general)
    assert "PRIVATE" in str(crew.query("SELECT * FROM transcript"))
    await crew.command(crew.member, crew.general, "crew forget")
    await crew.quiet()
    assert "PRIVATE" not in str(crew.query("SELECT * FROM transcript"))


async def test_a_schedule_starts_nothing_in_a_thread_that_has_been_locked(crew):
    thread = crew.guild.add_thread(crew.general, "spam", crew.member)
    await crew.start()
    await crew.command(crew.member, thread, "schedule add", task="job", when="every 2 hours")
    crew.update_thread(thread, locked=True, archived=True)
    await crew.quiet()
    assert "may not write" in (await crew.command(crew.member, crew.general, "schedule run", id="1")).text


async def test_schedules_memories_and_outcomes_outlast_the_name_of_their_account(crew):
    await crew.start(main=lambda prompt: f"KNOWN {'TEA' in prompt.everything}", coder=Gate("NEVER"))
    await crew.command(crew.member, crew.general, "memory add", text="Likes TEA")
    await crew.command(crew.member, crew.general, "schedule add", task="job", when="every 2 hours")
    crew.say(crew.other, crew.dev, "@coder job")
    await crew.calls("coder")
    crew.discord["accounts"] = {"lead": {"token": crew.discord.pop("token")}}
    await crew.restart()
    await crew.sees("no longer in the config", crew.dev)
    assert "TEA" in (await crew.command(crew.member, crew.general, "memory list")).text
    await crew.command(crew.member, crew.general, "schedule run", id="1")
    await crew.sees("KNOWN True", crew.general)
