"""Schedules, against what Discord says of their owners."""


async def test_a_timeout_or_a_mute_keeps_reminders_out_of_the_channel(crew):
    crew.guild.members[crew.member]["communication_disabled_until"] = "2999-01-01T00:00:00+00:00"
    crew.overwrite(crew.general, crew.other, deny=["send_messages"])
    await crew.start()
    for user in (crew.member, crew.other):
        await crew.command(user, crew.general, "schedule add", task="TAUNT", when="in 1 second", remind=True)
        assert "TAUNT" in (await crew.once("may not write", crew.guild.dm_with(user))).text
    assert not crew.shown("-# Reminder")
