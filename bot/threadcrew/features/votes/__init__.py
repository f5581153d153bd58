"""Records each answer, takes a 👍 or 👎 on it as a vote, and reports how the crew did."""

from threadcrew.features import Manifest

MANIFEST = Manifest(tables=("votes", "answers", "periods", "daily_feedback"))
