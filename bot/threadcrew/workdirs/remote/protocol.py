"""The messages between the bot and a worker. They all enter Temporal's history, so they must hold no secret."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import Any

from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import FileExists, FileTooLarge

PIECE_BYTES = 384_000  # in base64, under the half megabyte at which Temporal warns of a large payload
PLACE, SERVE = "place", "serve"  # the activities
MISSING_EXTRA = (
    "workers.temporal needs the workers extra. In threadcrew's folder, run `uv sync --extra workers --inexact` or "
    "`pip install '.[workers]'`."
)


@dataclass(frozen=True)
class WorkerCall:
    """One operation on a working directory. Data that is larger than a piece takes several calls."""

    directory: str
    operation: str
    arguments: dict[str, Any] = field(default_factory=dict)
    cwd: str | None = None
    network: bool = False
    rules: dict[str, Any] = field(default_factory=dict)  # the rest of the agent's `sandbox`
    member: str = ""  # tells members apart, and names none
    bot: str = ""  # differs after each restart
    transfer: str = ""  # names the data that takes more than one piece
    offset: int = 0
    piece: str = ""


@dataclass(frozen=True)
class WorkerReply:
    """A worker's answer to one call: a value with the first piece of any data, or a refusal."""

    value: Any = None
    refusal: str | None = None
    programs: str = ""  # what the worker has installed
    exists: bool = False  # the refusal is a `FileExists`
    too_large: bool = False  # or a `FileTooLarge`
    size: int = 0  # of all the data, whose first piece this holds
    piece: str = ""

    def raise_refusal(self) -> None:
        if self.refusal is not None:
            raise (FileExists if self.exists else FileTooLarge if self.too_large else Refusal)(self.refusal)


def worker_queue(shared_queue: str, worker: str) -> str:
    return f"{shared_queue}@{worker}"


def encode_piece(data: bytes, offset: int = 0) -> str:
    return b64encode(data[offset : offset + PIECE_BYTES]).decode()


def decode_piece(piece: str) -> bytes:
    return b64decode(piece)
