"""Finds the passages that answer a query best: BM25 over any of its words, with neighbouring text weighed in."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing

from .index import POSITION_BITS
from .words import TOKENIZER, indexed, terms

HEADING_WEIGHT = 2.0
NEIGHBOUR_WEIGHT = 0.15
DOCUMENT_WEIGHT = 0.25
PAIR_WEIGHT = 0.3
_SCORED = 4000  # about how many passages one search scores, which is what takes its time
_READ = 80_000  # occurrences of its words that it looks at
_KEPT = 400
_REREAD = 100
_LEAST_WORDS, _MOST_WORDS = 3, 24  # of a query, the rarest
_STEM = 5  # letters


def ranked(index: sqlite3.Connection, query: str, sources: Sequence[str]) -> list[int]:
    """Ids of passages from those sources, the best first."""
    words, pairs = terms(query)
    if not words:
        return []
    index.execute("PRAGMA temp_store=MEMORY")
    index.execute("CREATE TEMP TABLE candidates (id INTEGER PRIMARY KEY)")
    (total,) = index.execute("SELECT count(*) FROM words_docsize").fetchone()
    counts = _telling(index, words, total)
    _gather(index, counts, sources)
    scores = _scores(index, list(counts))
    _favour_pairs(index, scores, pairs[:_MOST_WORDS])
    best: dict[int, float] = {}
    for passage, score in scores.items():
        best[passage >> POSITION_BITS] = max(score, best.get(passage >> POSITION_BITS, 0))

    def weighed(passage: int) -> float:
        around = scores.get(passage - 1, 0) + scores.get(passage + 1, 0)
        return scores[passage] + NEIGHBOUR_WEIGHT * around + DOCUMENT_WEIGHT * best[passage >> POSITION_BITS]

    return sorted(scores, key=weighed, reverse=True)


def ranked_texts(query: str, texts: Sequence[tuple[str, str]]) -> list[int]:
    """Positions of those of a few headed texts that match, the best first. They are indexed for this search alone."""
    words, _ = terms(query)
    if not (words and texts):
        return []
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute(f"CREATE VIRTUAL TABLE words USING fts5(heading, text, content='', tokenize=\"{TOKENIZER}\")")
        rows = ((position, indexed(heading), indexed(text)) for position, (heading, text) in enumerate(texts))
        index.executemany("INSERT INTO words (rowid, heading, text) VALUES (?, ?, ?)", rows)
        return [row[0] for row in index.execute("SELECT rowid FROM words(?) ORDER BY rank", (" OR ".join(words),))]


def _telling(index: sqlite3.Connection, words: list[str], total: int) -> dict[str, int]:
    """How many passages have each word, from the fewest up. Words that are everywhere cost much and tell little."""
    everywhere = max(_SCORED, total // 4)
    counted = "SELECT count(*) FROM (SELECT 1 FROM words(?) LIMIT ?)"
    counts = {word: index.execute(counted, (word, everywhere)).fetchone()[0] for word in words}
    found = sorted(filter(counts.get, words), key=counts.__getitem__)[:_MOST_WORDS]
    while len(found) > _LEAST_WORDS and (
        counts[found[-1]] == everywhere or sum(map(counts.__getitem__, found)) > _READ
    ):
        found.pop()
    return {word: counts[word] for word in found}


def _favour_pairs(index: sqlite3.Connection, scores: dict[int, float], pairs: list[tuple[str, str]]) -> None:
    """Words that stand together as in the query. FTS5's phrases would take as long again as the search itself."""
    patterns = [re.compile(rf"{first[:_STEM]}[^\W_]{{0,20}}[\W_]{{1,5}}{second[:_STEM]}") for first, second in pairs]
    for passage in list(scores)[: _REREAD if pairs else 0]:
        (text,) = index.execute("SELECT heading || ' ' || text FROM passages WHERE id = ?", (passage,)).fetchone()
        text = text.lower()
        scores[passage] *= 1 + PAIR_WEIGHT * sum(bool(pattern.search(text)) for pattern in patterns) / len(patterns)


def _gather(index: sqlite3.Connection, counts: dict[str, int], sources: Sequence[str]) -> None:
    """The candidates are the passages with the rarest words. Common words count, but bring none of their own."""
    marks = ", ".join("?" * len(sources))
    (others,) = index.execute(
        f"SELECT EXISTS (SELECT 1 FROM documents WHERE source NOT IN ({marks}))", sources
    ).fetchone()
    theirs = f"WHERE rowid >> {POSITION_BITS} IN (SELECT id FROM documents WHERE source IN ({marks}))" if others else ""
    room = _SCORED

    def take(match: str) -> None:
        nonlocal room
        statement = f"INSERT OR IGNORE INTO candidates SELECT rowid FROM words(?) {theirs} LIMIT ?"
        room -= index.execute(statement, (match, *(sources if others else ()), room)).rowcount

    common = list(counts)
    while common and counts[common[0]] <= room:
        take(common.pop(0))
    if common and room > _SCORED // 2:  # little but common words: where they meet, then headings, then anywhere
        for match in (" AND ".join(common), f"heading: ({' OR '.join(common[:2])})", common[0]):
            take(match)


def _scores(index: sqlite3.Connection, wanted: list[str]) -> dict[int, float]:
    statement = f"""SELECT rowid, -bm25(words, {HEADING_WEIGHT}, 1) AS score FROM words(?) WHERE +rowid IN candidates
        ORDER BY score DESC LIMIT {_KEPT}"""
    return dict(index.execute(statement, (" OR ".join(wanted),))) if wanted else {}
