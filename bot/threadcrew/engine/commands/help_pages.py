"""`/help` and `/agents`, which tell a member what they can do here."""

from threadcrew.config.settings import Agent
from threadcrew.core.chat.commands import EXPIRED_BUTTON
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Unavailable
from threadcrew.core.formatting import escape_markdown, format_usd, inline_code
from threadcrew.core.i18n import N_, _, localize
from threadcrew.core.policy.permit import Permit, is_model_listed
from threadcrew.core.records import RunKind
from threadcrew.engine.policy import admission, budget, permissions
from threadcrew.engine.runs import threads
from threadcrew.engine.text import wording

from .declaration import Invocation, command, text_reply

_MAX_SESSIONS = 20


@command(
    "help",
    N_("How to use the crew"),
    exempt="read",
)
async def handle_help(ctx: Invocation) -> Reply:
    """Show what this member can use here. One who may ask nothing is told why, and what is still open to them."""
    try:
        admission.require_unblocked(ctx.crew, ctx.place, ctx.member)
    except Unavailable as why:
        sections = [localize(why), _describe_stopping()]
    else:
        sections = [_describe_asking(ctx), _describe_steering(ctx), _describe_stopping(), *_describe_features(ctx)]
    sections.append(_("**Your data**\n`/crew usage`, `export`, `optout`, `forget`"))
    if ctx.member.moderator:
        sections.append(
            _(
                "**Moderate**\n"
                "`/subagents list` or `kill` with `scope: server` or `member`\n"
                "`/crew pause`, `resume`, `block`, `blocked`, `unblock`, `limit`, `log`, `report`\n"
                "Long-press a message → Apps → `Kill this run`"
            )
        )
    footer = _("-# Name a run by number (`#3`), name, label or `last`. Commands also work typed as plain text.")
    return text_reply("\n\n".join(filter(None, sections)) + f"\n{footer}")


@command(
    "agents",
    N_("The agents, and who answers here"),
    exempt="read",
)
async def handle_agents(ctx: Invocation) -> Reply:
    permit = permissions.get_permit(ctx.crew, ctx.place, ctx.member)
    lines = [
        _describe_binding(ctx) or _describe_route(permit),
        *_describe_allowance(ctx, permit),
        "\n" + _("**Agents**"),
    ]
    allowed = permit.allowed_agents()
    for agent in permit.settings.agents.values():
        details = wording.format_subtext(
            _describe_model(permit, agent), "" if agent in allowed else _("not available here")
        )
        name = "" if agent.name == agent.id else f"**{escape_markdown(agent.name, 40)}** "
        lines += f"{name}`@{agent.id}` {escape_markdown(agent.description)}".rstrip(), details
    children = _describe_open_sessions(ctx)[-_MAX_SESSIONS:]
    return text_reply("\n".join([*lines, "\n" + _("**Runs**"), *children] if children else lines))


@command(
    button=EXPIRED_BUTTON,
    exempt="read",
)
async def handle_expired_button(ctx: Invocation) -> Reply:
    return text_reply(_("That button is no longer in use."))


def _describe_asking(ctx: Invocation) -> str:
    permit = permissions.get_permit(ctx.crew, ctx.place, ctx.member)
    here, lines = permit.route.agent, [_("**Ask**")]
    if binding := _describe_binding(ctx):
        lines.append(binding)
    elif not permit.explain_denial(here):
        lines.append(_("Mention the bot to talk to this channel's agent. `/new` starts the conversation afresh."))
    if allowed := permit.allowed_agents():
        example = next((agent for agent in allowed if agent is not here), here)
        lines.append(
            _(
                "`@{agent} task` gets that agent's answer as a reply.\n"
                "`/subagents spawn` starts a run: a task in the background. Reply to its result to go on from it.",
                agent=example.id,
            )
        )
    return "\n".join([*lines, _("`/agents` shows who is here.")])


def _describe_steering(ctx: Invocation) -> str:
    if not permissions.get_permit(ctx.crew, ctx.place, ctx.member).allowed_agents():
        return ""
    focus = "\n" + _("`/focus`, `/unfocus` bind a thread to a run") if ctx.place.guild else ""
    return _("**Steer**\n`/subagents send`, `steer`, `retry`") + focus


def _describe_stopping() -> str:
    return _(
        "**Watch and stop**\n"
        "`/subagents list`, `info`, `log`\n"
        "`/subagents kill` one run, or `all`\n"
        "`/stop` all of yours here"
    )


def _describe_features(ctx: Invocation) -> list[str]:
    sections = (feature.help for feature in ctx.crew.features if feature.help)
    return [localize(each) if isinstance(each, str) else each(ctx.crew, ctx.place, ctx.member) for each in sections]


def _describe_binding(ctx: Invocation) -> str:
    bound = threads.find_bound_session(ctx.crew, ctx.place)
    return _("You are talking to **{agent}**: this thread is bound to its run.", agent=bound.agent) if bound else ""


def _describe_route(permit: Permit) -> str:
    routed = permit.route
    if objection := permit.explain_denial(routed.agent):
        return _(
            "The agent here is **{agent}**: {why}. {objection}",
            agent=routed.agent.id,
            why=routed.why,
            objection=objection,
        )
    return _("You are talking to **{agent}**: {why}.", agent=routed.agent.id, why=routed.why)


def _describe_model(permit: Permit, agent: Agent) -> str:
    if agent.acp:
        return _("external")
    usual = permit.default_model(agent, depth=1)
    within = [
        name for name in usual.names if permit.tier.models is None or is_model_listed(permit.model_patterns, name)
    ]
    return (
        inline_code(within[0])
        if within
        else _("{usual}, which your tier may not use", usual=inline_code(usual.primary))
    )


def _describe_open_sessions(ctx: Invocation) -> list[str]:
    store = ctx.crew.store
    runs = (*store.runs.live(ctx.scope), *store.runs.recent(ctx.scope, 50))
    latest = {run.session: run for run in reversed(runs) if run.kind is not RunKind.TURN}
    children = []
    for run in sorted(latest.values(), key=lambda run: run.created_at):
        session = store.sessions[run.session]
        if run.status.live or not session.closed:
            thread = f" <#{session.thread}>" if session.thread else ""
            ctx.quoted.extend(run.sources)
            children.append(f"{wording.format_headline(run)}{thread}\n-# {wording.format_task(run, 40)}")
    return children


def _describe_allowance(ctx: Invocation, permit: Permit) -> list[str]:
    """Describe the member's tier, and what the day's limits leave them or why they may ask nothing."""
    parts = [_("Your tier is **{name}**.", name=escape_markdown(permit.tier.name))] if permit.tier.name else []
    if permit.tier.models and permit.model_patterns:
        parts.append(_("It may use: {names}.", names=", ".join(map(inline_code, permit.model_patterns))))
    try:
        admission.require_unblocked(ctx.crew, ctx.place, ctx.member)
    except Unavailable as why:
        return [" ".join([*parts, localize(why)])]
    if spend_limits := budget.list_daily_limits(ctx.crew, permit, ctx.place.guild):
        parts.append(
            _(
                "{usd} is left for you today.",
                usd=format_usd(max(0, min(spend_limit.limit - spend_limit.spent for spend_limit in spend_limits))),
            )
        )
    return [" ".join(parts)] if parts else []
