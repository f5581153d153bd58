"""`/crew`, and `Kill this run` in a message's menu. Discord cannot guard subcommands, so the engine does."""

import discord
from discord import app_commands
from discord.ext import commands

from threadcrew.core.incoming import Command
from threadcrew.discord.client import CrewBot
from threadcrew.discord.interactions import Interaction, choices, perform


class Moderation(commands.GroupCog, group_name="crew", group_description="Usage, data and moderation"):
    @app_commands.command(description="Moderators: stop all work in this server and refuse more")
    async def pause(self, interaction: Interaction) -> None:
        await perform(interaction, Command("pause"))

    @app_commands.command(description="Moderators: take work again")
    async def resume(self, interaction: Interaction) -> None:
        await perform(interaction, Command("resume"))

    @app_commands.command(description="Moderators: kill a member's runs and refuse their requests")
    @app_commands.describe(member="Whom to block")
    async def block(self, interaction: Interaction, member: discord.User) -> None:
        await perform(interaction, Command("block", member=str(member.id)))

    @app_commands.command(description="Moderators: lift a block")
    @app_commands.describe(member="Whom to unblock")
    async def unblock(self, interaction: Interaction, member: discord.User) -> None:
        await perform(interaction, Command("unblock", member=str(member.id)))

    @app_commands.command(description="Moderators: show the limits, or lower one for this server")
    @app_commands.describe(name="Which limit", value="Its new value; leave out to restore the operator's")
    @app_commands.autocomplete(name=choices("limit", "limit"))
    async def limit(self, interaction: Interaction, name: str | None = None, value: float | None = None) -> None:
        await perform(interaction, Command("limit", name, number=value))

    @app_commands.command(description="Spend by member, agent and day")
    @app_commands.describe(member="Moderators: this member's alone")
    async def usage(self, interaction: Interaction, member: discord.User | None = None) -> None:
        await perform(interaction, Command("usage", member=str(member.id) if member else None))

    @app_commands.command(description="Moderators: send starts, kills, limits and failures to a channel")
    @app_commands.describe(channel="Where; this channel if left out", off="Stop logging to this server's channel")
    async def log(
        self, interaction: Interaction, channel: discord.TextChannel | None = None, off: bool = False
    ) -> None:
        await perform(interaction, Command("logto", str(channel.id) if channel else None, "off" if off else ""))

    @app_commands.command(description="Erase every session that you took part in, with its files")
    @app_commands.describe(member="Moderators: this member's instead")
    async def forget(self, interaction: Interaction, member: discord.User | None = None) -> None:
        await perform(interaction, Command("forget", member=str(member.id) if member else None))


async def kill_this_run(interaction: Interaction, message: discord.Message) -> None:
    await perform(interaction, Command("kill", message=str(message.id)))


async def setup(bot: CrewBot) -> None:
    await bot.add_cog(Moderation())
    bot.tree.add_command(app_commands.ContextMenu(name="Kill this run", callback=kill_this_run))
