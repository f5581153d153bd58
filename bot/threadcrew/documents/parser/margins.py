"""Reads what the Markdown converter skips in a Word or PowerPoint file: comments, headers and footers."""

from collections.abc import Iterator
from typing import Any, Literal

from office_oxide import Document, OfficeOxideError

_PLACEHOLDERS = {"hdr": "Header", "ftr": "Footer"}


def read_margins(data: bytes, kind: Literal["docx", "pptx"]) -> list[list[str]] | None:
    """Return labelled lines for each section of a document or slide of a deck, or None if they cannot be read."""
    try:
        sections = Document.from_bytes(data, kind).to_ir()["sections"]
    except OfficeOxideError:
        return None
    return [list(_list_margins(section, kind)) for section in sections]


def _list_margins(section: dict[str, Any], kind: str) -> Iterator[str]:
    if section.get("hidden"):
        yield "(This slide is hidden.)"
    labelled = [(key[-6:].title(), node) for key, node in section.items() if key.endswith(("header", "footer"))]
    nodes = list(_walk(section["elements"]))
    commented = _find_commented_text(nodes)
    for node in nodes:
        if role := _PLACEHOLDERS.get(node.get("placeholder_role", "")):
            labelled.append((role, node))
        elif node.get("type") == "endnote" and (kind == "pptx" or (node.get("marker") or "").startswith("Comment")):
            author = f" by {node['author']}" if node.get("author") else ""
            about = f' on "{quoted[:80]}"' if (quoted := commented.get(node.get("id"))) else ""
            labelled.append((f"Comment{author}{about}", node))
    yield from (f"{label}: {text}" for label, node in labelled if (text := _join_text(node)))


def _find_commented_text(nodes: list[dict[str, Any]]) -> dict[int | None, str]:
    """Return the first words that each comment is attached to, by the comment's id."""
    found: dict[int | None, str] = {}
    current = None
    for node in nodes:
        if node.get("type") == "comment_start":
            found[current := node.get("comment_id")] = ""
        elif node.get("type") == "comment_ref":
            current = None
        elif node.get("type") == "text" and current is not None and len(found[current]) < 80:
            found[current] += node["text"]
    return found


def _join_text(root: object) -> str:
    pieces = (node["text"] if node.get("type") == "text" else " " for node in _walk(root) if "type" in node)
    return " ".join("".join(pieces).split())


def _walk(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from _walk(child)
