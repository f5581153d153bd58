"""What an agent is told of where its commands run, so that it need not guess."""

import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

PROGRAMS = "python3 python pip uv node npm go cargo java ruby perl php gcc make git"


def network(allowed_hosts: Sequence[str], *, open_: bool) -> str:
    if allowed_hosts:
        return f"The network of exec reaches only {', '.join(allowed_hosts)}, through a preset HTTP proxy."
    return "exec has network access." if open_ else "exec has no network, so it cannot download or install."


def programs(search_path: str, visible: Callable[[Path], bool] = lambda path: True) -> str:
    present, absent = [], []
    for name in PROGRAMS.split():
        found = shutil.which(name, path=search_path)
        if found and visible(real := Path(found).resolve()):
            version = re.fullmatch(r"python(\d\.\d+)", real.name)
            present.append(f"{name} ({version[1]})" if version else name)
        else:
            absent.append(name)
    parts = {"Installed": present, "Not installed": absent}
    return " ".join(f"{label}: {', '.join(names)}." for label, names in parts.items() if names)
