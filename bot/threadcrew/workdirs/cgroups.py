"""Finding the control group, if any, in which each command can have one of its own."""

import logging
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

log = logging.getLogger(__name__)

_OWN = "bot"


@cache
def delegated() -> Path | None:
    """Must first be called before we start any other process. It moves this one a level down."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                return prepare(Path("/sys/fs/cgroup", line.removeprefix("0::/")))
    return None


def prepare(group: Path) -> Path | None:
    """`group`, ready to limit the memory of groups below it, if it was handed to this process alone."""
    try:
        ours = _is_delegated(group) and (group / "cgroup.procs").read_text().split() == [str(os.getpid())]
        if not (ours and "memory" in (group / "cgroup.controllers").read_text().split()):
            return None
        # A group that limits those below it may hold no process itself.
        (group / _OWN).mkdir(exist_ok=True)
        (group / _OWN / "cgroup.procs").write_text(str(os.getpid()))
        (group / "cgroup.subtree_control").write_text("+memory")
    except OSError as error:
        log.warning("The cgroup %s cannot be used (%s), so commands' memory is watched instead", group, error.strerror)
        return None
    return group


def _is_delegated(group: Path) -> bool:
    """systemd marks the group of a unit that has `Delegate=`. Being able to write to one does not make it ours."""
    if sys.platform == "linux":
        for mark in ("user.delegate", "trusted.delegate"):
            with suppress(OSError):
                return os.getxattr(group, mark) == b"1"
    return False
