"""With several accounts, a server shows `/crew` once, and has one log channel."""

from tests.rig import Failure
from tests.rig.permissions import BOT

SERVERS, DMS = 0, 1


def list_offering(crew, guild, *bots):
    """List the accounts whose `/crew` a server shows."""
    found = {bot: crew.rest.command(bot, "crew", guild.id) for bot in bots if bot in guild.members}
    return [bot for bot, command in found.items() if command and SERVERS in command.get("contexts", [SERVERS])]


async def test_crew_is_registered_by_the_first_account_that_serves_everyone_there(crew):
    first, (second, token) = crew.bot, crew.add_bot("second")
    alone, narrow = crew.add_guild("alone"), crew.add_guild("narrow")
    del alone.members[first]
    for guild in (alone, narrow):
        guild.invite_bot(second, BOT)
    channel = alone.add_channel("general")
    guilds = crew.discord.pop("guilds") | {alone.id: {}, narrow.id: {}}
    crew.discord["accounts"] = {
        "default": {"token": crew.discord.pop("token"), "guilds": guilds | {narrow.id: {"users": [crew.member]}}},
        "second": {"token": token, "guilds": guilds},
    }
    await crew.start()

    def offering():
        return [list_offering(crew, guild, first, second) for guild in (crew.guild, alone, narrow)]

    await crew.until(lambda: crew.rest.command(second, "subagents"))
    await crew.until(lambda: offering() == [[first], [second], [first, second]])
    assert crew.rest.command(second, "crew")["contexts"] == [DMS]

    crew.bot = second
    assert "/crew resume" in (await crew.command(alone.owner, channel, "crew pause")).text

    crew.gateway.dispatch("GUILD_DELETE", {"id": crew.guild.id}, only=first)
    await crew.until(lambda: crew.rest.commands[second, crew.guild.id])


async def test_an_account_that_is_left_alone_offers_crew_once(crew):
    first = crew.bot
    leftover = {"name": "crew", "type": 1}
    crew.rest.commands[first, ""][1, "crew"] = leftover | {"contexts": [DMS]}
    crew.rest.commands[first, crew.guild.id][1, "crew"] = leftover
    await crew.start()
    await crew.until(lambda: crew.rest.command(first, "subagents"))
    assert not crew.rest.commands[first, crew.guild.id] and list_offering(crew, crew.guild, first) == [first]


async def test_the_log_channel_is_written_by_an_account_that_can_post_there(crew):
    second, token = crew.add_bot("second")
    crew.discord["accounts"] = {"default": {"token": crew.discord.pop("token")}, "second": {"token": token}}
    for channel in (crew.staff, crew.dev):
        crew.overwrite(channel, crew.guild.id, deny=["view_channel"])
    crew.overwrite(crew.staff, crew.bot, allow=["view_channel"])
    await crew.start(main=lambda _: Failure(400))
    await crew.command(crew.moderator, crew.general, "crew log", channel=crew.staff)
    assert "cannot post" in (await crew.command(crew.moderator, crew.general, "crew log", channel=crew.dev)).text
    crew.say(crew.member, crew.general, f"<@{second}> hello")
    await crew.sees("failed for", crew.staff)
