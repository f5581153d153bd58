"""The "Ask an agent" entry in a message's menu."""

from threadcrew.core.commands import Field, Form
from threadcrew.core.incoming import Heard
from threadcrew.core.mentions import MentionFinder
from threadcrew.core.posts import Reply
from threadcrew.core.text import excerpt

from .. import intake
from ..declaring.declaration import command
from ..declaring.invocation import Invocation, reply
from ..policy import admission

_SHOWN_CHARACTERS = 1000


@command(
    menu="Ask an agent",
    form=Form("Ask an agent", (Field("text", "Your question, or @agent and a task", required=False),)),
    check=lambda use: admission.check_may_ask(use.crew, use.place, use.member),
)
def ask(use: Invocation) -> Reply:
    """Does what a reply to that message would. The channel is shown the question, as it will be shown the answer."""
    crew, about, text = use.crew, use.command.message, use.command.text("text").strip() or intake.NO_TASK
    assert about
    heard = Heard(id=use.event, place=use.place, member=use.member, text=text, mentions_bot=True, reply_to=about)
    intake.act_on(crew, heard, MentionFinder(crew.settings.agents.values()).find(text, {}))
    link = crew.surface.reader.link(use.place, about.id)
    return reply(f"💬 {use.member.mention} asks about {link}\n>>> {excerpt(text, _SHOWN_CHARACTERS)}", private=False)
