"""Runs `searcher` within bounds."""

import asyncio
import os
import pickle
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from threadcrew.core.agent.tool_output import NOTES_BYTES
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import FileQuery

from . import process
from .files import Files

SECONDS = 10
MEGABYTES = 512
REFUSED = 2  # the searcher's exit code


async def search(files: Files, wanted: FileQuery) -> str:
    files = replace(files, linked=partial(dict, await asyncio.to_thread(files.linked)))  # so that it can be pickled
    argv = [sys.executable, "-P", "-m", f"{__package__}.searcher", pickle.dumps((files, wanted)).hex()]
    path = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path if folder)
    env = process.environment() | {"PYTHONPATH": path, "PYTHONUTF8": "1", "PYTHONWARNINGS": "ignore"}
    limits = process.Limits(MEGABYTES)
    result = await process.run(argv, env=env, timeout=SECONDS, keep=wanted.size + NOTES_BYTES, limits=limits)
    if result.exit_code == 0:
        return result.output.rstrip("\n")
    if result.exit_code == REFUSED:
        raise Refusal(result.output.strip())
    advice = "Use a simpler pattern, or a narrower path."
    if result.exit_code is not None:
        raise Refusal(f"The search was too much for this machine. {advice}")
    if not result.output:
        raise Refusal(f"The search was stopped after {SECONDS} s, with no match so far. {advice}")
    return f"{result.output}[Stopped after {SECONDS} s, so there may be more. {advice}]"
