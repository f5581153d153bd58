"""`/subagents`, and the commands that go with it."""

from typing import Literal

import discord
from discord import app_commands
from discord.ext import commands

from threadcrew.core.incoming import Command, SpawnOptions
from threadcrew.discord.client import CrewBot
from threadcrew.discord.interactions import Interaction, choices, perform

Scope = Literal["here", "server"]
TARGET = "A run's number, name or label, or last"


class Subagents(commands.GroupCog, group_name="subagents", group_description="Start, watch and stop background runs"):
    @app_commands.command(description="Start an agent on a task in the background")
    @app_commands.describe(
        agent="Who does it",
        task="What to do",
        model="Another model than the agent's own",
        thinking="How hard the model thinks",
        thread="Give it a thread, where you can follow up",
        name="A handle to use as a target",
        context="fork gives it this channel's conversation",
        timeout="Seconds that it may run; 0 for no limit",
    )
    @app_commands.autocomplete(
        agent=choices("spawn", "agent"), model=choices("spawn", "model"), thinking=choices("spawn", "thinking")
    )
    async def spawn(
        self,
        interaction: Interaction,
        agent: str,
        task: str,
        model: str | None = None,
        thinking: str | None = None,
        thread: bool = False,
        name: str | None = None,
        context: Literal["isolated", "fork"] = "isolated",
        timeout: app_commands.Range[int, 0] | None = None,
    ) -> None:
        options = SpawnOptions(
            agent=agent,
            task=task,
            model=model,
            thinking=thinking,
            thread=thread,
            name=name,
            context=context,
            timeout=timeout,
        )
        await perform(interaction, Command("spawn", spawn=options))

    @app_commands.command(name="list", description="Active and recent runs")
    @app_commands.describe(scope="This channel, or the whole server")
    async def list_runs(self, interaction: Interaction, scope: Scope = "here") -> None:
        await perform(interaction, Command("list", server_wide=scope == "server"))

    @app_commands.command(description="A run's ids, model, usage and thread")
    @app_commands.describe(target=TARGET)
    @app_commands.autocomplete(target=choices("info"))
    async def info(self, interaction: Interaction, target: str | None = None) -> None:
        await perform(interaction, Command("info", target))

    @app_commands.command(description="The end of a run's transcript")
    @app_commands.describe(target=TARGET, limit="How many entries", tools="Show tool calls and their results")
    @app_commands.autocomplete(target=choices("log"))
    async def log(
        self,
        interaction: Interaction,
        target: str | None = None,
        limit: app_commands.Range[int, 1] | None = None,
        tools: bool = False,
    ) -> None:
        await perform(interaction, Command("log", target, number=limit, tools=tools))

    @app_commands.command(description="Give a run a message for its next step")
    @app_commands.describe(message="What to tell it", target=TARGET)
    @app_commands.autocomplete(target=choices("send"))
    async def send(self, interaction: Interaction, message: str, target: str | None = None) -> None:
        await perform(interaction, Command("send", target, message))

    @app_commands.command(description="Interrupt a run with new instructions")
    @app_commands.describe(message="What to tell it", target=TARGET)
    @app_commands.autocomplete(target=choices("steer"))
    async def steer(self, interaction: Interaction, message: str, target: str | None = None) -> None:
        await perform(interaction, Command("steer", target, message))

    @app_commands.command(description="End runs and all their descendants")
    @app_commands.describe(
        target=f"{TARGET}; or all", member="Moderators: this member's runs", scope="This channel, or the whole server"
    )
    @app_commands.autocomplete(target=choices("kill"))
    async def kill(
        self,
        interaction: Interaction,
        target: str | None = None,
        member: discord.User | None = None,
        scope: Scope = "here",
    ) -> None:
        whose = str(member.id) if member else None
        await perform(interaction, Command("kill", target, member=whose, server_wide=scope == "server"))

    @app_commands.command(description="Continue a run that did not finish")
    @app_commands.describe(target=TARGET)
    @app_commands.autocomplete(target=choices("retry"))
    async def retry(self, interaction: Interaction, target: str | None = None) -> None:
        await perform(interaction, Command("retry", target))


class Basics(commands.Cog):
    @app_commands.command(description="The agents, and who answers here")
    async def agents(self, interaction: Interaction) -> None:
        await perform(interaction, Command("agents"))

    @app_commands.command(description="Stop your turn and your runs here")
    async def stop(self, interaction: Interaction) -> None:
        await perform(interaction, Command("stop"))

    @app_commands.command(description="Start a fresh session here")
    async def new(self, interaction: Interaction) -> None:
        await perform(interaction, Command("new"))

    @app_commands.command(description="How to use the crew")
    async def help(self, interaction: Interaction) -> None:
        await perform(interaction, Command("help"))


async def setup(bot: CrewBot) -> None:
    await bot.add_cog(Subagents())
    await bot.add_cog(Basics())
