"""The agents that apply when the config names none."""

from pathlib import Path

from .schema import AgentEntry
from .sections import Subagents

PERSONAS = Path(__file__).with_name("crew_personas")

CREW = {
    "main": AgentEntry(
        default=True,
        description="Answers questions and hands larger tasks to the others",
        subagents=Subagents(allow_agents=("coder", "researcher", "reviewer")),
    ),
    "coder": AgentEntry(aliases=("programmer",), description="Writes, runs and fixes code"),
    "researcher": AgentEntry(description="Finds and compares sources, and answers with links"),
    "reviewer": AgentEntry(
        aliases=("security-reviewer",), description="Reviews code and plans for bugs and security flaws"
    ),
}
