"""The members, places and history of the fake surface. Every place is open to everyone until a test says otherwise."""

from collections import defaultdict
from dataclasses import replace

from tests.core.settings import CHANNEL, DM, THREAD
from threadcrew.core.errors import Refusal
from threadcrew.core.policy.audience_rule import READ_HISTORY, SEND, SEND_IN_THREADS, VIEW, Audience, Overwrite
from threadcrew.core.surface import ChannelInfo


class FakeDirectory:
    def __init__(self, *members):
        self.members = {member.id: member for member in members}
        self.known = {place.channel: place for place in (CHANNEL, THREAD, DM)}
        self._noted = set(self.known)
        self.roles, self.invited, self.only, self.lookups = {}, {}, {}, 0
        self.without_history = set()

    def note_place(self, place):
        """Know a place in which someone speaks, unless a test has removed it."""
        if place.channel not in self._noted:
            self._noted.add(place.channel)
            self.known.setdefault(place.channel, place)

    def restrict(self, channel, *members):
        """Hide a channel from all but these members."""
        self.only[channel] = members

    async def fetch_member(self, account, guild, member):
        self.lookups += 1
        return self.members.get(member)

    async def fetch_place(self, account, channel):
        return self.known.get(channel)

    async def list_places(self, account, guild):
        return [place for place in self.known.values() if place.guild and guild in ("", place.guild)]

    def list_servers(self, account):
        return [place for place in self.known.values() if place.guild]

    def link(self, place, message):
        return f"https://discord.com/channels/{place.guild}/{place.channel}/{message}"

    def id_at(self, seconds):
        raise NotImplementedError("the harness's ids do not tell the time")

    async def wait_for_server(self, account, guild):
        pass

    server_locale = "en-US"

    def get_guild(self, place):
        return self.known.get(place.channel, place).guild

    def get_locale(self, place):
        return self.server_locale if place.guild else ""

    def role_names(self, place):
        return self.roles

    def can_post(self, place):
        return True

    def get_audience(self, place):
        only = self.only.get(place.parent or place.channel)
        return Audience(
            place=place,
            roles={place.guild: VIEW | READ_HISTORY | SEND | SEND_IN_THREADS},
            role_overwrites={} if only is None else {place.guild: Overwrite(deny=VIEW)},
            member_overwrites={
                member: Overwrite(
                    allow=VIEW if member in (only or ()) else 0,
                    deny=READ_HISTORY if member in self.without_history else 0,
                )
                for member in {*(only or ()), *self.without_history}
            },
        )

    async def fetch_invited(self, thread, asker):
        self.lookups += 1
        return replace(thread, invited=frozenset(self.invited.get(thread.place.channel, ())), all_invited_known=True)


class FakeReader:
    """The messages of each channel, kept once a test sets `keeps`. It has no index, as the terminal has none."""

    def __init__(self):
        self.said, self.described, self.fetches, self.keeps = defaultdict(list), defaultdict(ChannelInfo), 0, False

    def add(self, channel, quote):
        if self.keeps:
            self.said[channel].append(quote)

    async def fetch_info(self, place):
        return self.described[place.channel]

    async def fetch_opening(self, thread):
        return next(iter(self.said[thread.channel]), None)

    async def fetch_message(self, place, message):
        return next((quote for quote in self.said[place.channel] if quote.id == message), None)

    async def fetch_before(self, place, message, limit):
        self.fetches += 1
        return [q for q in reversed(self.said[place.channel]) if not message or int(q.id) < int(message)][:limit]

    async def fetch_after(self, place, message, limit):
        return [quote for quote in self.said[place.channel] if int(quote.id) > int(message)][:limit]

    async def search(self, place, search):
        raise Refusal("There is no index.")
