"""How often a search finds what public labelled sets say that it should.

docs/memory.md names their repositories; for locomo, unpack its data/locomo10.zip. Recall is the share of a question's
labelled evidence that a search gives, averaged over the questions. The ranking's weights were fitted to no set.
"""

import argparse
import asyncio
import csv
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from threadcrew.config.settings import DocumentRoot
from threadcrew.search import indexer, retrieval
from threadcrew.search.ranking import rank_texts
from threadcrew.search.retrieval import Hit

from .figures import Figures, median_ms, report

Question = tuple[str, Callable[[list[Hit]], float]]  # with the share of its evidence that some passages hold


def aws(repository: Path, scratch: Path) -> Iterator[tuple[Path, list[Question]]]:
    """Found: a passage of the labelled page."""
    with (repository / "QA_true.csv").open(encoding="utf-8-sig") as table:
        rows = [(row["Question"], Path(row["Document_True"].strip())) for row in csv.DictReader(table)]

    def on(page: Path) -> Callable[[list[Hit]], float]:
        return lambda hits: any(f"/{page.parts[0]}/" in hit.path and Path(hit.path).name == page.name for hit in hits)

    yield repository / "documents", [(question, on(page)) for question, page in rows]


def ord_qa(repository: Path, scratch: Path) -> Iterator[tuple[Path, list[Question]]]:
    """The manual's sections are joined into its pages again. Found: a passage that starts in a labelled section."""
    sections = {}
    for page in json.loads((repository / "benchmark/openroad_documentation.json").read_text()):
        text, name = "", f"{page['source']}.md"
        for section in page["knowledge"]:
            label, _, content = section["content"].partition("\n")
            first = text.count("\n") + 1
            text += content.strip() + "\n\n"
            sections[label.removeprefix("id:")] = (f"{scratch.name}/{name}", range(first, text.count("\n") + 1))
        (scratch / name).write_text(text)

    def within(labels: list[str]) -> Callable[[list[Hit]], float]:
        wanted = [sections[label] for label in labels]
        return lambda hits: statistics.mean(
            any(hit.path == path and hit.first in lines for hit in hits) for path, lines in wanted
        )

    rows = map(json.loads, (repository / "benchmark/ORD-QA.jsonl").read_text().splitlines())
    yield scratch, [(row["question"], within(row["reference"])) for row in rows]


def cmrc(repository: Path, scratch: Path) -> Iterator[tuple[Path, list[Question]]]:
    """Found: a passage of the right article that holds the answer."""
    questions: list[Question] = []
    for article in json.loads((repository / "data/cmrc2018_dev.json").read_text()):
        name = f"{article['context_id']}.md"
        (scratch / name).write_text(f"# {article['title']}\n\n{article['context_text']}\n")
        questions += [(qa["query_text"], _holding([str(qa["answers"][0])], f"/{name}")) for qa in article["qas"]]
    yield scratch, questions


def locomo(conversations: Path, scratch: Path) -> Iterator[tuple[Path, list[Question]]]:
    """Each conversation is a folder, with a file for each day. Found: the labelled turns."""
    for name, turns, questions in _conversations(conversations):
        (folder := scratch / name).mkdir()
        for day, text in turns.values():
            with (folder / f"{day}.md").open("a") as file:
                file.write(f"{text}\n\n")
        yield folder, [(question, _holding([turns[turn][1][:200] for turn in said])) for question, said in questions]


def locomo_as_memories(conversations: Path) -> Figures:
    """Each turn is one memory, with its date."""
    shares = []
    for _, turns, questions in _conversations(conversations):
        names = list(turns)
        for question, said in questions:
            found = {names[position] for position in rank_texts(question, list(turns.values()))[:10]}
            shares.append(statistics.mean(turn in found for turn in said))
    return {"questions": len(shares), "recall_at_10": 100 * statistics.mean(shares)}


def _conversations(folder: Path) -> Iterator[tuple[str, dict[str, tuple[str, str]], list[tuple[str, list[str]]]]]:
    for path in sorted(folder.rglob("*.json")):
        talk, turns = json.loads(path.read_text()), {}
        for key in (key for key in talk if f"{key}_date_time" in talk):
            day = str(datetime.strptime(talk[f"{key}_date_time"].partition(" on ")[2], "%d %B, %Y").date())
            turns |= {turn["dia_id"]: (day, f"{turn['speaker']}: {turn['text'].strip()}") for turn in talk[key]}
        answerable = (qa for qa in talk["qa"] if qa["category"] != 5)
        labelled = ((qa["question"], [turn for turn in qa["evidence"] if turn in turns]) for qa in answerable)
        yield path.stem, turns, [(question, said) for question, said in labelled if said]


def _holding(texts: list[str], path: str = "") -> Callable[[list[Hit]], float]:
    return lambda hits: statistics.mean(
        any(hit.path.endswith(path) and text in hit.text for hit in hits) for text in texts
    )


SETS = {"aws": aws, "ord-qa": ord_qa, "cmrc": cmrc, "locomo": locomo}


def measure(name: str, data: Path, home: Path, scratch: Path) -> Figures:
    shares: dict[str, list[float]] = {"recall_at_1": [], "recall_at_10": [], "recall_in_8_kb": []}
    seconds = []
    for folder, questions in SETS[name](data, scratch):
        roots = [DocumentRoot(folder)]
        asyncio.run(indexer.update_index(home, roots))
        for question, share in questions:
            began = time.perf_counter()
            default = retrieval.search_documents(home, roots, question, None)
            seconds.append(time.perf_counter() - began)
            ten = retrieval.search_documents(home, roots, question, 10)
            for figures, hits in zip(shares.values(), (ten[:1], ten, default), strict=True):
                figures.append(float(share(hits)))
    recall = {key: 100 * statistics.mean(values) for key, values in shares.items()}
    return {"questions": len(seconds), **recall, "search_ms": median_ms(seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=[*SETS, "locomo-memories"])
    parser.add_argument("data", type=lambda path: Path(path).resolve(), help="the set's folder")
    options = parser.parse_args()
    if options.set == "locomo-memories":
        return report(locomo_as_memories(options.data))
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as scratch:
        return report(measure(options.set, options.data, Path(home), Path(scratch)))


if __name__ == "__main__":
    main()
