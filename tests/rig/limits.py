"""The rules that Discord documents for a message's body."""

import re

from .api import COMPONENTS_V2, ApiError, Json
from .posts import walk


def check(condition: object, what: str) -> None:
    if not condition:
        raise ApiError(400, 50035, f"Invalid Form Body: {what}")


def check_message(body: Json, files: dict[str, bytes]) -> None:
    content, embeds = body.get("content") or "", body.get("embeds") or []
    components = list(walk(body.get("components")))
    if not (content.strip() or embeds or components or files):
        raise ApiError(400, 50006, "Cannot send an empty message")
    if any(len(data) > 10 << 20 for data in files.values()):
        raise ApiError(413, 40005, "Request entity too large")
    check(len(content) <= 2000, "content over 2000 characters")
    check(len(str(body.get("nonce") or "")) <= 25, "nonce over 25 characters")
    check(len(embeds) <= 10 and len(files) <= 10, "over 10 embeds or files")
    check(sum(map(_embed_length, embeds)) <= 6000, "embeds over 6000 characters")
    check(len(components) <= 40, "over 40 components")
    check(sum(len(c.get("content", "")) for c in components) <= 4000, "component text over 4000")
    check(all(len(c.get("custom_id") or "") <= 100 for c in components), "custom_id over 100")
    check(all(len(c.get("label") or "") <= 80 for c in components), "label over 80")
    ids = [c["custom_id"] for c in components if c.get("custom_id")]
    check(len(ids) == len(set(ids)), "custom_id used twice")
    check(all(len(c.get("components", [])) <= 5 for c in components if c["type"] == 1), "over 5 buttons in a row")
    for row in (c["components"] for c in components if c["type"] == 1):
        for menu in (c for c in row if c["type"] == 3):
            options = menu["options"]
            check(len(row) == 1, "a select menu shares its row")
            check(1 <= len(options) == len({o["value"] for o in options}) <= 25, "not 1 to 25 distinct options")
            texts = [o.get(key) or "" for o in options for key in ("label", "value", "description")]
            check(all(len(text) <= 100 for text in texts), "an option's text over 100")
    if (body.get("flags") or 0) & COMPONENTS_V2:
        check(not content and not embeds, "content or embeds beside Components V2")
    else:
        check(len(body.get("components") or []) <= 5, "over 5 rows")


def check_webhook_name(name: str) -> None:
    check(1 <= len(name) <= 80 and not re.search("clyde|discord", name, re.I), "webhook name")


def pings(body: Json, default: tuple[str, ...]) -> set[str]:
    """Who a message notifies: user ids, role ids and "everyone", after allowed_mentions."""
    text = " ".join([body.get("content") or "", *(c.get("content", "") for c in walk(body.get("components")))])
    allowed = body.get("allowed_mentions")
    parse = default if allowed is None else allowed.get("parse") or []
    listed = {str(who) for key in ("users", "roles") for who in (allowed or {}).get(key) or []}
    found = {who for who in re.findall(r"<@!?(\d+)>", text) if "users" in parse or who in listed}
    found |= {who for who in re.findall(r"<@&(\d+)>", text) if "roles" in parse or who in listed}
    if "everyone" in parse and re.search(r"@(everyone|here)", text):
        found.add("everyone")
    return found


def _embed_length(embed: Json) -> int:
    fields = embed.get("fields") or []
    check(len(fields) <= 25, "over 25 embed fields")
    parts = [
        (embed.get("title"), 256),
        (embed.get("description"), 4096),
        ((embed.get("footer") or {}).get("text"), 2048),
        ((embed.get("author") or {}).get("name"), 256),
        *((f["name"], 256) for f in fields),
        *((f["value"], 1024) for f in fields),
    ]
    check(all(len(text or "") <= limit for text, limit in parts), "embed part too long")
    return sum(len(text or "") for text, _ in parts)
