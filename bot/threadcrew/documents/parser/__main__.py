"""The parser process's entry point. Its arguments are seconds, bytes of memory, the job, and for `draw` the pages."""

import json
import os
import resource
import sys
from contextlib import suppress
from importlib import import_module

from . import ParseResult

MAX_CHARACTERS = 12_000_000  # all of any text file that the bot takes


def main(seconds: str, memory: str, job: str, *pages: str) -> None:
    os.nice(5)
    # The bot keeps the time too, but may die first.
    for limit, value in ((resource.RLIMIT_CPU, seconds), (resource.RLIMIT_AS, memory), (resource.RLIMIT_CORE, "0")):
        with suppress(ValueError):  # the system's own limit is lower, or it has none of this kind
            resource.setrlimit(limit, (int(float(value)), resource.getrlimit(limit)[1]))
    data = sys.stdin.buffer.read()
    if job == "draw":
        parsed = import_module(".pdf", __package__).render_pages(data, map(int, pages))
    else:
        parsed = import_module(f".{job}", __package__).parse(data)
    sys.stdout.buffer.write(json.dumps(_truncate_text(parsed), ensure_ascii=False).encode(errors="replace"))


def _truncate_text(parsed: ParseResult) -> ParseResult:
    remaining = MAX_CHARACTERS
    for index, (label, text, scanned) in enumerate(parts := parsed.get("parts", [])):
        if len(text) > remaining:
            parts[index:] = [(label, text[:remaining], scanned)]
            cut = f"Only its first {MAX_CHARACTERS:,} characters were read{label and f', ending in {label}'}."
            parsed["note"] = f"{parsed.get('note', '')} {cut}".strip()
            break
        remaining -= len(text)
    return parsed


main(*sys.argv[1:])
