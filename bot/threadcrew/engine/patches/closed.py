"""A channel's session is everyone's, so a member who may not read its checkouts goes on there without its files."""

from dataclasses import dataclass
from typing import NoReturn

from threadcrew.core.errors import Forbidden
from threadcrew.core.files.workdir import Diff


@dataclass(frozen=True, slots=True)
class ClosedWorkdir:
    description: str  # the open one's, to keep the cached prefix
    why: str

    def describe(self) -> str:
        return self.description

    async def patches(self) -> dict[str, Diff]:
        return {}

    async def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Forbidden(self.why)

    read = look = search = keep = write = execute = checkout = _refuse
