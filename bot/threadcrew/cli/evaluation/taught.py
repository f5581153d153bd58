"""Makes a case of each taught pair: its question is posted at a help desk, and the answer must cite its link."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from threadcrew.config.sections.discord import Account, ChannelRule, GuildRule, Helpdesk
from threadcrew.config.settings import Settings
from threadcrew.core.chat.people import Member
from threadcrew.core.policy.permit import build_permit
from threadcrew.core.records import Run
from threadcrew.features.teaching.tables import TaughtPair, TaughtPairs
from threadcrew.store.inspection import open_inspector
from threadcrew.store.store import open_store
from threadcrew.terminal.scrollback import Room
from threadcrew.terminal.surface import ACCOUNT, GUILD, channel_id_of, place_of

_DESK = ChannelRule.model_construct(helpdesk=Helpdesk.model_construct(escalate_to="0"))


@dataclass(frozen=True, slots=True)
class TaughtCase:
    """One taught question, to be asked with all of its server's pairs to choose from."""

    pair: TaughtPair
    pairs: Sequence[TaughtPair]
    agent: str  # the one that answers where it was taught

    @property
    def name(self) -> str:
        return f"taught answer {self.pair.id}"  # names are saved, and the question may be erased

    @property
    def say(self) -> list[str]:
        return [f"Question: {self.pair.question}"]  # so that one which starts with `/` is no command

    async def prepare(self, settings: Settings) -> Settings:
        """Put the pairs in the scratch home, and return settings in which the agent's channel is a help desk."""
        room = Room(channel_id_of(self.agent), self.agent)
        async with open_store(settings.home) as store:
            with store.transaction():
                for pair in self.pairs:
                    store[TaughtPairs].add(replace(pair, guild=GUILD, place=place_of(room), sources=()))
        guild = GuildRule.model_construct(require_mention=False, channels={room.id: _DESK, "*": ChannelRule()})
        accounts = {ACCOUNT: Account.model_construct(guilds={GUILD: guild})}
        return replace(settings, accounts=accounts, default_agent=self.agent)

    async def find_unmet(self, settings: Settings, runs: Sequence[Run]) -> list[str]:
        """Say what is wrong, once the case's runs have ended."""
        if any(self.pair.link in run.result for run in runs):
            return []
        async with open_inspector(settings.home) as database:
            shown = [message for run in runs if database for message in await database.transcript("id", run.id)]
        was_found = any(self.pair.link in message.text for message in shown)
        return [f"{self.pair.link} was found, and not cited." if was_found else f"{self.pair.link} was not found."]


async def read_taught_cases(settings: Settings) -> list[TaughtCase]:
    """Return a case for each pair in the bot's home that no block hides, the oldest first."""
    async with open_inspector(settings.home) as database:
        if database is None:
            return []
        taught = await database.read_all(TaughtPair, "taught ORDER BY id")
        blocked = {guild: (await database.server(guild)).blocked for guild in {pair.guild for pair in taught}}
    pairs = [pair for pair in taught if not pair.is_from(blocked[pair.guild])]
    servers: dict[str, list[TaughtPair]] = {}
    for pair in pairs:
        servers.setdefault(pair.guild, []).append(pair)
    return [TaughtCase(pair, servers[pair.guild], _find_agent(settings, pair)) for pair in pairs]


def _find_agent(settings: Settings, pair: TaughtPair) -> str:
    if pair.place.account not in settings.accounts:
        return settings.default_agent
    return build_permit(settings, pair.place, Member(id="", name="")).route.agent.id
