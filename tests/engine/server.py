"""The people and places behind the office's wall. Every place is open to everyone until a test says otherwise."""

from dataclasses import replace

from tests.core.settings import CHANNEL, DM, THREAD
from threadcrew.core.audience import READ_HISTORY, VIEW, Audience, Overwrite


class Directory:
    def __init__(self, *members):
        self.members = {member.id: member for member in members}
        self.known = {place.channel: place for place in (CHANNEL, THREAD, DM)}
        self.roles, self.invited, self.only, self.lookups = {}, {}, {}, 0

    def restrict(self, channel, *members):
        """Hide a channel from all but these members."""
        self.only[channel] = members

    async def member(self, account, guild, member):
        self.lookups += 1
        return self.members.get(member)

    async def place(self, account, channel):
        return self.known.get(channel)

    async def places(self, account, guild):
        return [place for place in self.known.values() if place.guild and guild in ("", place.guild)]

    def role_names(self, place):
        return self.roles

    def audience(self, place):
        only = self.only.get(place.parent or place.channel)
        return Audience(
            place=place,
            roles={place.guild: VIEW | READ_HISTORY},
            role_overwrites={} if only is None else {place.guild: Overwrite(deny=VIEW)},
            member_overwrites={member: Overwrite(allow=VIEW) for member in only or ()},
        )

    async def with_invited(self, thread, asker):
        self.lookups += 1
        return replace(thread, invited=frozenset(self.invited.get(thread.place.channel, ())), all_invited_known=True)
