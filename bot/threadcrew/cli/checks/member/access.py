"""Whether the bot serves this member here, in which tier, and within which limits."""

from collections.abc import Iterator

from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.policy.access import find_guild_rule

from ..finding import Finding, Level, note
from .case import Case


def access(case: Case) -> Iterator[Finding]:
    member, place, grant = case.permit.member, case.place, case.permit.grant
    where = "in a DM" if place.kind is PlaceKind.DM else f"in #{place.name or place.channel}"
    verdict = f"{member.name} may {'' if grant else 'not '}use the bot {where}"
    yield _in_dm(case, verdict) if place.kind is PlaceKind.DM else _in_server(case, verdict)
    if not grant:
        return
    if place.guild:
        keys = [(*key, "requireMention") for _, key in reversed(case.place_rules())]
        default = ("channels", "discord", "guilds", place.guild, "requireMention")
        text = (
            "The bot answers when it, or an agent, is mentioned." if grant.require_mention else "It needs no mention."
        )
        yield case.yes(text, *keys, default)
    if member.bot:
        say = case.yes if case.account.allow_bots else case.no
        yield say(
            f"This is a bot, and allowBots is {str(case.account.allow_bots).lower()}.", case.of_account("allowBots")
        )
    if set(member.roles) & set(case.permit.settings.moderation.roles):
        yield case.yes("They moderate the crew.", ("moderation", "roles"))
    elif member.moderator:
        yield Finding(Level.OK, "They moderate the crew.", "Manage Messages or Timeout Members, on Discord")
    if case.audience and not case.audience.may_be_visible_to(member.id, member.roles):
        yield note("But Discord does not let them view the channel.", "the channel's permissions")
    if member.id in case.server.blocked:
        yield note("But a moderator has blocked them.", "/crew block")
    if case.server.paused:
        yield note("But the crew is paused in this server.", "/crew pause")


def _in_dm(case: Case, verdict: str) -> Finding:
    say, policy = case.yes if case.permit.grant else case.no, case.account.dm_policy
    if policy != "allowlist":
        return say(f"{verdict}: DMs are {policy}.", case.of_account("dmPolicy"))
    if case.permit.member.owner:
        return say(f"{verdict}: they own its application.", case.of_account("dmPolicy"))
    return say(f"{verdict}: they are {'' if case.permit.grant else 'not '}listed.", case.of_account("allowFrom"))


def _in_server(case: Case, verdict: str) -> Finding:
    granted, account, rules = case.permit.grant is not None, case.account, case.place_rules()
    say, policy = case.yes if granted else case.no, case.of_account("groupPolicy")
    if account.group_policy == "disabled" or (not rules and account.group_policy == "open"):
        return say(f"{verdict}: servers are {account.group_policy}.", policy)
    if not rules and not account.guilds:
        return say(f"{verdict}: no server is listed, and its owner is {'' if granted else 'not '}in this one.", policy)
    if (guild := find_guild_rule(account, case.place)) is None:
        return say(f"{verdict}: the server is not listed.", case.of_account("guilds"))
    if guild.channels and len(rules) == 1:
        return say(f"{verdict}: the channel is not listed.", (*rules[0][1], "channels"))
    if not getattr(rules[-1][0], "enabled", True):
        return say(f"{verdict}: the channel is switched off.", (*rules[-1][1], "enabled"))
    for rule, key in reversed(rules):
        if rule.users or rule.roles:
            by_id = bool(rule.users) and (not granted or not {"*", case.permit.member.id}.isdisjoint(rule.users or ()))
            why = f"{'they are' if by_id else 'a role of theirs is'} listed" if granted else "only others are listed"
            return say(f"{verdict}: {why}.", (*key, "users" if by_id else "roles"))
    return say(f"{verdict}: it is served, for everyone.", rules[-1][1])


def tier(case: Case) -> Iterator[Finding]:
    own, member = case.permit.tier, case.permit.member
    if not own.name:
        yield case.yes("No tier applies, so the shared rules do.", ("tiers",))
    elif own.users is None and own.roles is None:
        yield case.yes(f"{own.name}, which is for everyone that no earlier tier names.", case.of_tier("name"))
    elif {"*", member.id}.isdisjoint(own.users or ()):
        yield case.yes(f"{own.name}, by a role of theirs.", case.of_tier("roles"))
    else:
        yield case.yes(f"{own.name}, which names them.", case.of_tier("users"))


def limits(case: Case) -> Iterator[Finding]:
    """Those that have their default share one finding."""
    permit, defaults = case.permit, []
    for name, field in Limits.model_fields.items():
        if name in ("models", "usd_per_day_automated") or field.alias is None:
            continue
        value = getattr(permit.limits, name)
        text = f"{field.alias}: {f'{value:,.10g}' if value else 'off'}"
        if name == "usd_per_day" and permit.pool:
            text += ", in a pool of the tier's own"
        configured = permit.tier.limits if name in permit.tier.limits.model_fields_set else permit.settings.limits
        if value != getattr(configured, name):
            yield Finding(Level.OK, text, "lowered by a moderator, with /crew limit")
        elif name in configured.model_fields_set:
            yield case.yes(text, case.of_tier("limits", field.alias), ("limits", field.alias))
        else:
            defaults.append(text)
    if defaults:
        yield Finding(Level.OK, "\n".join(defaults), "the defaults of limits")
