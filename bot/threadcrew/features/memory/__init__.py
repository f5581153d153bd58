"""What agents remember of members, channels and servers, and their tools for searching the documents."""

from threadcrew.features import Manifest

MANIFEST = Manifest(
    is_used=lambda settings: any(agent.memory_group is not None for agent in settings.agents.values()),
    tables=("memories",),
    tools=("memory_save", "memory_search", "memory_get", "memory_forget", "group:memory"),
)
