"""One declaration gives a slash command, its typed form, its button or menu, and the terminal's help for it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from threadcrew.core import access
from threadcrew.core.commands import Form, Option, Signature
from threadcrew.core.posts import Reply
from threadcrew.core.records import Run

from .invocation import Invocation

Handler = Callable[[Invocation], Reply | Awaitable[Reply]]


@dataclass(frozen=True, slots=True)
class Declaration:
    signature: Signature
    handler: Handler
    also_for: Callable[[Invocation], bool] | None
    check: Callable[[Invocation], object] | None
    stops: Callable[[Invocation], list[Run]] | None
    shows_without: str


def command(
    path: str = "",
    description: str = "",
    *options: Option,
    button: str = "",
    menu: str = "",
    form: Form | None = None,
    also_for: Callable[[Invocation], bool] | None = None,
    check: Callable[[Invocation], object] | None = None,
    stops: Callable[[Invocation], list[Run]] | None = None,
    shows_without: str = "",
) -> Callable[[Handler], Declaration]:
    """Decorates a handler in a module that `commands.registry` lists.

    A plain function is an action: it runs inside one transaction, and so cannot wait. An `async` one is a view: it
    runs outside any, and opens its own for whatever it changes. Either may raise `Refusal`.
    An action that only shows something when the option `shows_without` is left out then runs as a view.

    A `Button(label, button, target, text)` gives the options `target` and `text`. `also_for` admits people whom the
    allowlists do not. `check` raises before the `form` opens, so that nobody writes what would be refused.
    `stops` finds, with no write, the runs that the command kills: they are stopped past any limit or failed write.
    """
    signature = Signature(path=path, description=description, options=options, button=button, menu=menu, form=form)
    return lambda handler: Declaration(signature, handler, also_for, check, stops, shows_without)


def moderators(use: Invocation) -> bool:
    """For `also_for`: moderators, anywhere in a server that the bot serves."""
    account = use.crew.settings.accounts[use.place.account]
    return use.member.moderator and access.guild_rule(account, use.place) is not None
