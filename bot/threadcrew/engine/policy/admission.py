"""Decides whether the bot takes a new request, or a new run, from a member just now."""

import shutil
from collections.abc import Iterator
from dataclasses import replace

from threadcrew.config.settings import Agent
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place
from threadcrew.core.errors import Busy, Forbidden, LimitReached, OverBudget, Refusal, Unavailable
from threadcrew.core.files.disk import MIN_FREE_BYTES, NEAR_BYTES
from threadcrew.core.i18n import N_, _, join, localize, ngettext
from threadcrew.core.policy import access, shares
from threadcrew.core.records import Request
from threadcrew.engine.crew import Crew
from threadcrew.engine.posts import audit_log

from . import budget, permissions

_DISK_FULL = N_("The bot's disk is nearly full, so it takes no new work. Its operator needs to free some space.")


def admit_request(
    crew: Crew,
    place: Place,
    member: Member,
    message: str | None = None,
    *,
    unattended: bool = False,
    unasked: bool = False,
) -> Request:
    """Check blocks, the rate, the disk and the day's budget, and store a new request. Raises `Refusal`.

    Work that one of the bot's accounts hands to another is requested by whoever asked the first.
    """
    request = Request(place=place, member=member, message=message, unattended=unattended, unasked=unasked)
    if member.bot and message and (earlier := find_handed_over(crew, message)):
        require_unblocked(crew, place, member)
        request = _continue_request(earlier, request)
        member = request.member
    require_may_ask(crew, place, member)
    if message and not unattended and (too_many := check_rate(crew, place, member, message)):
        raise too_many  # a command has been counted by dispatch
    if (free := shutil.disk_usage(crew.settings.home).free) < MIN_FREE_BYTES + NEAR_BYTES:
        crew.cleanup_needed.set()  # which deletes idle files, if it is time to
    if free < MIN_FREE_BYTES:
        raise Unavailable(_DISK_FULL)
    try:
        budget.require_daily_budget(
            crew, permissions.get_permit(crew, place, member), place.guild, unasked=request.unasked
        )
    except LimitReached as reached:
        if not unattended:  # a schedule or a webhook logs its own
            line = _("💸 Refused a request of {member}: {reached}", member=member.mention, reached=reached)
            audit_log.tally(
                crew, place, _("💸 Refused a request: {reached}", reached=reached), member=member.id, line=line
            )
        raise OverBudget(localize(reached)) from None
    return crew.store.requests.add(request)


def find_handed_over(crew: Crew, message: str) -> Request | None:
    """Return the request for which the bot posted this message, if it did."""
    envelope = crew.store.posts.find_by_message(message)
    run = crew.store.runs.get(envelope.run) if envelope else None
    return crew.store.requests.get(run.request) if run else None


def _continue_request(earlier: Request, request: Request) -> Request:
    """Return the request with the earlier one's member, and with what that has spent of a request's limits."""
    if earlier.closed:
        raise Forbidden(_("Part of this request was killed, so it may start nothing more."))
    if earlier.place.guild != request.place.guild:  # roles hold in one server only
        raise Forbidden(_("Work cannot be handed over from another server."))
    return replace(
        earlier, id=0, place=request.place, message=request.message, attachments=request.attachments, created_at=0
    )


def require_may_ask(crew: Crew, place: Place, member: Member) -> None:
    """Raise a `Refusal` if the member is blocked, or the bot cannot answer in this place."""
    require_unblocked(crew, place, member)
    if place.mute:
        raise Refusal(place.mute)


def require_unblocked(crew: Crew, place: Place, member: Member) -> None:
    """Raise `Unavailable` if the member is blocked or being erased, or a pause covers the request."""
    if blocked := check_block(crew, place, member):
        raise blocked
    if paused := check_pause(crew, place, member):
        raise paused
    if any(
        erasure.guild in (None, place.guild) and not erasure.rows_gone
        for erasure in crew.store.erasures.of_member(member.id)
    ):
        raise Unavailable(_("Your data is being erased, and this would go with it. Ask again in a moment."))


def check_pause(crew: Crew, place: Place, member: Member | None = None) -> Unavailable | None:
    """Return the refusal if a moderator has paused the server, the channel, or the webhook that asks."""
    server = crew.store.servers.get_or_default(place.guild)
    if server.paused:
        return Unavailable(_("The crew is paused in this server. A moderator can start it again with `/crew resume`."))
    if member and member.party in server.paused_hooks:
        return Unavailable(_("A moderator has paused this webhook."))
    child = crew.store.sessions.find_by_thread(place.channel) if server.paused_channels else None
    for channel in (place.channel, place.parent, child.place.channel if child else ""):
        if channel in server.paused_channels:
            return Unavailable(
                _("The crew is paused in <#{channel}>. A moderator can lift that with `/crew resume`.", channel=channel)
            )
    return None


def check_block(crew: Crew, place: Place, member: Member) -> Unavailable | None:
    """Return the refusal if the member is blocked in the place's server."""
    if member.id in crew.store.servers.get_or_default(place.guild).blocked:
        return Unavailable(_("A moderator has blocked you from using the crew in this server."))
    return None


def check_rate(crew: Crew, place: Place, member: Member, event: str, *, count: bool = True) -> Unavailable | None:
    """Count a message or a command once, and return the refusal if it is one too many."""
    limit, limiter = permissions.get_permit(crew, place, member).limits.requests_per_minute, crew.rate_limiter
    if not limit:
        return None
    if free_at := limiter.count_request(member.id, limit, event) if count else limiter.find_reset(member.id, limit):
        reset = _("It resets <t:{at}:R>.", at=int(free_at) + 1)
        return Unavailable(
            ngettext(
                "You have reached the limit of {count} request a minute. {reset}",
                "You have reached the limit of {count} requests a minute. {reset}",
                int(limit),
                reset=reset,
            )
        )
    return None


def list_served_servers(crew: Crew) -> Iterator[str]:
    """Yield the id of each server that an account is in and serves."""
    for name, account in crew.settings.accounts.items():
        servers = crew.surface.directory.list_servers(name)
        yield from (place.guild for place in servers if access.find_guild_rule(account, place))


def require_room_for_turn(crew: Crew, request: Request) -> None:
    """Raise `Busy` if the channel's queue of turns is full.

    To a member with none queued, all of another's turns count as one, so that nobody can shut a channel.
    """
    limit = permissions.get_request_permit(crew, request).limits.queued_turns
    askers = crew.store.runs.members_of_queued_turns(request.place.channel)
    if limit and len(askers if request.member.id in askers else set(askers)) >= limit:
        raise _make_busy_error(
            ngettext(
                "The limit of {count} queued request in this channel is reached.",
                "The limit of {count} queued requests in this channel is reached.",
                int(limit),
            )
        )


def require_room_for_run(crew: Crew, request: Request, caller: Agent, requester_session: str) -> None:
    """Raise `Busy` if the member or the server has too many unfinished runs."""
    runs, member, guild = crew.store.runs, request.member.id, request.place.guild
    limits = permissions.get_request_permit(crew, request).limits
    limit = caller.subagents.max_children_per_agent
    unrelated = (
        member == AUTOMATION_ID and not crew.store.sessions[requester_session].depth
    )  # each is an event of its own
    if not unrelated and runs.count_live_of_member(member, requester_session) >= limit:
        raise _make_busy_error(
            ngettext(
                "The limit of {count} unfinished run for one member here is reached.",
                "The limit of {count} unfinished runs for one member here is reached.",
                int(limit),
            )
        )
    if (limit := limits.runs_per_member) and runs.count_live_of_party(request.member) >= limit:
        if member == AUTOMATION_ID:
            raise _make_busy_error(
                ngettext(
                    "The limit of {count} unfinished run for one webhook or job is reached.",
                    "The limit of {count} unfinished runs for one webhook or job is reached.",
                    int(limit),
                )
            )
        raise _make_busy_error(
            ngettext(
                "The limit of {count} unfinished run for one member is reached.",
                "The limit of {count} unfinished runs for one member is reached.",
                int(limit),
            )
        )
    if not (limit := limits.queued_runs):
        return
    is_busy_automation = member == AUTOMATION_ID and runs.count_live_of_party(request.member)
    if runs.count_queued(guild) >= (shares.get_open_part(limit) if is_busy_automation else limit):
        raise _make_busy_error(
            ngettext(
                "The limit of {count} queued run in this server is reached.",
                "The limit of {count} queued runs in this server is reached.",
                int(limit),
            )
        )


def _make_busy_error(reached: str) -> Busy:
    return Busy(join(" ", [reached, _("It resets as they end.")]))
