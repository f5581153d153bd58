"""Ranks passages for a query: BM25 over any of its words, with neighbouring text weighed in."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing

from .index import POSITION_BITS
from .tokenizer import TOKENIZER, prepare_for_index, query_terms

HEADING_WEIGHT = 2.0
NEIGHBOUR_WEIGHT = 0.15
DOCUMENT_WEIGHT = 0.25
PAIR_WEIGHT = 0.3
_MAX_CANDIDATES = 4000  # about how many passages one search scores, which is what takes its time
_MAX_OCCURRENCES = 80_000  # occurrences of its words that it looks at
_MAX_RANKED = 400
_MAX_BOOSTED = 100
_LEAST_WORDS, _MOST_WORDS = 3, 24  # of a query, the rarest
_STEM = 5  # letters


def rank_passages(index: sqlite3.Connection, query: str, roots: Sequence[str]) -> list[int]:
    """Return the ids of the matching passages from those roots, the best first."""
    words, pairs = query_terms(query)
    if not words:
        return []
    index.execute("PRAGMA temp_store=MEMORY")
    index.execute("CREATE TEMP TABLE candidates (id INTEGER PRIMARY KEY)")
    (total,) = index.execute("SELECT count(*) FROM words_docsize").fetchone()
    counts = _count_rare_words(index, words, total)
    _select_candidates(index, counts, roots)
    scores = _score_candidates(index, list(counts))
    _boost_adjacent_words(index, scores, pairs[:_MOST_WORDS])
    best: dict[int, float] = {}
    for passage, score in scores.items():
        best[passage >> POSITION_BITS] = max(score, best.get(passage >> POSITION_BITS, 0))

    def weighed(passage: int) -> float:
        around = scores.get(passage - 1, 0) + scores.get(passage + 1, 0)
        return scores[passage] + NEIGHBOUR_WEIGHT * around + DOCUMENT_WEIGHT * best[passage >> POSITION_BITS]

    return sorted(scores, key=weighed, reverse=True)


def rank_texts(query: str, texts: Sequence[tuple[str, str]]) -> list[int]:
    """Return the positions of the matching `(heading, text)` pairs, the best first.

    They are indexed for this search alone.
    """
    words, _ = query_terms(query)
    if not (words and texts):
        return []
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute(f"CREATE VIRTUAL TABLE words USING fts5(heading, text, content='', tokenize=\"{TOKENIZER}\")")
        rows = (
            (position, prepare_for_index(heading), prepare_for_index(text))
            for position, (heading, text) in enumerate(texts)
        )
        index.executemany("INSERT INTO words (rowid, heading, text) VALUES (?, ?, ?)", rows)
        return [row[0] for row in index.execute("SELECT rowid FROM words(?) ORDER BY rank", (" OR ".join(words),))]


def _count_rare_words(index: sqlite3.Connection, words: list[str], total: int) -> dict[str, int]:
    """Count the passages that have each word, from the fewest up.

    Words that are everywhere are dropped: they cost much and tell little.
    """
    everywhere = max(_MAX_CANDIDATES, total // 4)
    counted = "SELECT count(*) FROM (SELECT 1 FROM words(?) LIMIT ?)"
    counts = {word: index.execute(counted, (word, everywhere)).fetchone()[0] for word in words}
    found = sorted(filter(counts.get, words), key=counts.__getitem__)[:_MOST_WORDS]
    while len(found) > _LEAST_WORDS and (
        counts[found[-1]] == everywhere or sum(map(counts.__getitem__, found)) > _MAX_OCCURRENCES
    ):
        found.pop()
    return {word: counts[word] for word in found}


def _boost_adjacent_words(index: sqlite3.Connection, scores: dict[int, float], pairs: list[tuple[str, str]]) -> None:
    """Raise the score of passages in which words stand together as in the query.

    FTS5's phrases would take as long again as the search itself.
    """
    patterns = [re.compile(rf"{first[:_STEM]}[^\W_]{{0,20}}[\W_]{{1,5}}{second[:_STEM]}") for first, second in pairs]
    for passage in list(scores)[: _MAX_BOOSTED if pairs else 0]:
        (text,) = index.execute("SELECT heading || ' ' || text FROM passages WHERE id = ?", (passage,)).fetchone()
        text = text.lower()
        scores[passage] *= 1 + PAIR_WEIGHT * sum(bool(pattern.search(text)) for pattern in patterns) / len(patterns)


def _select_candidates(index: sqlite3.Connection, counts: dict[str, int], roots: Sequence[str]) -> None:
    """Fill `candidates` with the passages that have the rarest words.

    Common words count, but bring no candidates of their own.
    """
    marks = ", ".join("?" * len(roots))
    (others,) = index.execute(f"SELECT EXISTS (SELECT 1 FROM documents WHERE root NOT IN ({marks}))", roots).fetchone()
    theirs = f"WHERE rowid >> {POSITION_BITS} IN (SELECT id FROM documents WHERE root IN ({marks}))" if others else ""
    remaining = _MAX_CANDIDATES

    def take(match: str) -> None:
        nonlocal remaining
        statement = f"INSERT OR IGNORE INTO candidates SELECT rowid FROM words(?) {theirs} LIMIT ?"
        remaining -= index.execute(statement, (match, *(roots if others else ()), remaining)).rowcount

    common = list(counts)
    while common and counts[common[0]] <= remaining:
        take(common.pop(0))
    if (
        common and remaining > _MAX_CANDIDATES // 2
    ):  # little but common words: where they meet, then headings, then anywhere
        for match in (" AND ".join(common), f"heading: ({' OR '.join(common[:2])})", common[0]):
            take(match)


def _score_candidates(index: sqlite3.Connection, wanted: list[str]) -> dict[int, float]:
    statement = f"""SELECT rowid, -bm25(words, {HEADING_WEIGHT}, 1) AS score FROM words(?) WHERE +rowid IN candidates
        ORDER BY score DESC LIMIT {_MAX_RANKED}"""
    return dict(index.execute(statement, (" OR ".join(wanted),))) if wanted else {}
