"""`repos`."""

import re
from typing import Literal, Self

from pydantic import (
    model_validator,
)

from ..values import ApiKey, DiscordId, is_unset
from .base import Section

BRANCH_PREFIX = "threadcrew/"  # of every branch that the bot pushes


class Publish(Section):
    token: ApiKey
    roles: tuple[DiscordId, ...] | None = None
    users: tuple[DiscordId, ...] | None = None
    forge: Literal["github", "gitea", "forgejo"] | None = None


class Repo(Section):
    url: str
    token: ApiKey | None = None
    setup: str | None = None
    roles: tuple[DiscordId, ...] | None = None
    users: tuple[DiscordId, ...] | None = None
    publish: Publish | None = None

    @model_validator(mode="after")
    def _can_be_published_to(self) -> Self:
        if self.publish and not (is_unset(self.url) or re.fullmatch(r"https?://[^/]+(/[^/?#]+){2,}/?", self.url, re.I)):
            raise ValueError("publish needs a url such as https://host/owner/name.git")
        return self
