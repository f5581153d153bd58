"""The first index of many pages, a search of them, replies meanwhile, and the memory that they cost at rest."""

import argparse
import asyncio
import itertools
import random
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from tests.rig import Tool
from threadcrew.config.settings import DocumentRoot
from threadcrew.search import retrieval

from .bench import Bench, bench_for
from .contenders import threadcrew
from .figures import Figures, median_ms, report

SEARCHES, VOCABULARY = 100, 50_000


class Writer:
    """Made-up words, as unevenly common as a language's (Zipf's law)."""

    def __init__(self) -> None:
        self._random = random.Random(1)
        self._words = ["".join(self._random.choices("aeioubdgklmnprstv", k=3 + n % 7)) for n in range(VOCABULARY)]
        self._weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))

    def words(self, count: int) -> str:
        return " ".join(self._random.choices(self._words, cum_weights=self._weights, k=count))

    def page(self) -> str:
        sections = (f"## {self.words(3)}\n\n{self.words(60)}.\n\n{self.words(60)}.\n" for _ in range(5))
        return "\n".join([f"# {self.words(4)}\n", *sections])


async def _at_rest(bench: Bench, queries: list[str]) -> float:
    """MiB, after the agent has searched."""
    world = bench.world
    for query in queries[:20]:
        search = Tool("memory_search", {"query": query})
        world.model.scripts["main"] = lambda prompt, call=search, q=query: f"FOUND {q}" if prompt.results else call
        world.ask(world.member, next(bench.rooms), "Look it up.")
        await world.sees(f"FOUND {query}", timeout=60)
    await bench.quiet()
    return bench.usage()[1]


async def measure(pages: int, folder: Path) -> Figures:
    writer = Writer()
    for number in range(pages):
        (folder / f"{number // 100}").mkdir(exist_ok=True)
        (folder / f"{number // 100}/page-{number}.md").write_text(writer.page())
    queries = [writer.words(8) for _ in range(SEARCHES)]
    async with bench_for("threadcrew") as bench:
        plain_start = await bench.start()
        plain_mib = await _at_rest(bench, queries)
    async with bench_for("threadcrew") as bench:
        memory = {"search": {"extraPaths": [str(folder)]}}
        bench.contender = replace(bench.contender, prepare=partial(threadcrew, memory=memory))
        began, start = time.monotonic(), await bench.start()
        home, bot, replies = bench.world.home / "data", psutil.Process(bench.world.process.pid), []
        while bot.children() or not (home / "index/documents.db").exists():
            replies.append(await bench.ping(next(bench.rooms)))
            await asyncio.sleep(0.5)
        indexed, searches = time.monotonic() - began, []
        for query in queries:
            began = time.monotonic()
            assert retrieval.search_documents(home, [DocumentRoot(folder)], query, None)
            searches.append(time.monotonic() - began)
        return {
            "pages": pages,
            "text_mib": sum(path.stat().st_size for path in folder.rglob("*.md")) / 2**20,
            "index_mib": (home / "index/documents.db").stat().st_size / 2**20,
            "first_index_s": indexed,
            "start_ms": {"without": plain_start * 1000, "with": start * 1000},
            "reply_while_indexing_ms": median_ms(replies or [0]),
            "search_ms": {"median": median_ms(searches), "slowest": max(searches) * 1000},
            "more_at_rest_mib": await _at_rest(bench, queries) - plain_mib,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=10_000)
    with tempfile.TemporaryDirectory() as folder:
        report(asyncio.run(measure(parser.parse_args().pages, Path(folder))))


if __name__ == "__main__":
    main()
