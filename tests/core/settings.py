"""Settings and people for tests of the pure rules."""

from pathlib import Path

from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.models import ModelChoice, Provider
from threadcrew.config.sections.services import Hooks
from threadcrew.config.settings import Agent, Settings
from threadcrew.core.chat.people import Member, Place, PlaceKind

ANN = Member(id="1", name="ann", roles=("70", "71"))
CHANNEL = Place(account="default", channel="10", name="dev-talk", guild="5", guild_name="My Team")
THREAD = Place(
    account="default", channel="11", kind=PlaceKind.THREAD, name="side", guild="5", parent="10", parent_name="dev-talk"
)
DM = Place(account="default", channel="12", kind=PlaceKind.DM)
CI_HOOK = Hooks(mappings=[{"match": {"path": "ci"}, "secret": "s" * 32, "to": "channel:10", "messageTemplate": "x"}])


def agent(id, **fields):
    fields = {"name": id, "workspace": Path("/nonexistent"), "model": ModelChoice(primary="p/m"), **fields}
    return Agent(id=id, providers={"p": Provider(baseUrl="http://p.invalid")}, **fields)


def settings(*agents, **fields):
    fields = {"home": Path("/nonexistent"), "accounts": {"default": Account()}, **fields}
    return Settings(agents={each.id: each for each in agents}, default_agent=agents[0].id, **fields)
