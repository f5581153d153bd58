"""What the rig records of a REST request and of an interaction."""

import json
import time
from dataclasses import dataclass, field
from typing import Any

from .api import Json
from .posts import Post


@dataclass
class Call:
    method: str
    path: str
    query: dict[str, Any]  # text, or a list for a name that Discord takes as an array
    body: Any
    files: dict[str, bytes]
    bot: str | None
    at: float = field(default_factory=time.monotonic)
    status: int = 0
    error: str = ""
    user_agent: str = ""

    @property
    def text(self) -> str:
        return json.dumps(self.body, ensure_ascii=False)


@dataclass
class Interaction:
    data: Json
    probe: bool = False  # the rig's own round trip: it meets no fault and is left out of `rest.calls`
    at: float = field(default_factory=time.monotonic)
    acknowledged_at: float | None = None
    original: Post | None = None
    posts: list[Post] = field(default_factory=list)
    modal: Json | None = None
    choices: list[Json] | None = None

    @property
    def acknowledged(self) -> bool:
        return self.acknowledged_at is not None

    @property
    def user(self) -> Json:
        return self.data.get("member", self.data)["user"]

    @property
    def text(self) -> str:
        return "\n".join(post.text for post in self.posts)
