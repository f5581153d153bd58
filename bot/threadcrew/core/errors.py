"""The exceptions that callers must handle. Each message is fit to show to a member or a model."""

from threadcrew.core.i18n import N_

from .i18n import ENGLISH, localize


class Explained(Exception):
    """An error with a marked message. `str` gives its English, for models and the log; `localize` is for members."""

    def __str__(self) -> str:
        return localize(self.args[0], ENGLISH) if self.args else ""


class Refusal(Explained):
    """Nothing was done, because of what was asked: the message gives the cause and the valid choices."""


class Forbidden(Refusal):
    """Nothing was done, because of who asked or what the operator allows."""


class Unavailable(Forbidden):
    """The bot takes no more work from this member just now. Asking again and again earns no more notices."""


class Busy(Unavailable):
    """A limit on concurrent work is reached. There will be room once other work has ended."""


class OverBudget(Unavailable):
    """A limit on the day's spend is used up."""


class LimitReached(Explained):
    """A budget is used up. A `shared` one ends the whole request; any other ends one run.

    A `daily` one is spent by other requests too. With `kept_back`, some of it may be left for a write-up.
    """

    def __init__(self, message: str, *, shared: bool = False, daily: bool = False, kept_back: bool = False) -> None:
        super().__init__(message)
        self.shared, self.daily, self.kept_back = shared, daily, kept_back


class RunFailed(Explained):
    """The run cannot go on. Details that are not for members belong in the log."""


class Outage(RunFailed):
    """The provider serves nobody just now: it is down or busy, or refuses the bot's key or credit."""


class ProviderRejected(RunFailed):
    """The provider refused the request in words that name no cause that we know."""


class ContextOverflow(RunFailed):
    """The provider refused the prompt as too long."""


class Suspended(BaseException):
    """This task no longer owns its run: the run waits, has ended or has a newer owner.

    Like cancellation it must pass every `except Exception` on its way out.
    """


class PromptOutdated(BaseException):
    """Since a prompt was built, the settings have changed or words in it were erased. It is built again."""


class WriteFailed(BaseException):
    """A transaction could not be written, and was undone. No tool or provider may mistake it for its own failure."""

    cause = N_("The bot cannot write to its disk.")
    retry_seconds = 5.0
    is_brief = False  # whether it passes without an operator, and so is worth a member's wait


class DiskFull(WriteFailed):
    cause = N_("The bot's disk is full.")


class WritesPending(WriteFailed):
    """Earlier writes are still in the queue, and go first."""

    cause = N_("The bot is catching up on its writes.")
    retry_seconds = 0.1
    is_brief = True


class DatabaseLocked(WriteFailed):
    cause = N_("Another program has locked the bot's database.")
    retry_seconds = 0.1
    is_brief = True


class DatabaseRebuilding(DatabaseLocked):
    cause = N_("The bot is rebuilding its database after an erasure.")
