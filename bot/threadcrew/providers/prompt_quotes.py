"""Hides what a provider's error quotes of the prompt, since no erasure reaches the log."""

import re

from .wire_format import ModelRequest

_QUOTE_BYTES = 12  # an error and a prompt share shorter phrases by chance
_WORD = re.compile(r"[A-Za-z0-9]+|[^\W_]")  # some scripts have no spaces, so each of their letters is a word
_NOT_LETTERS = re.compile(r"[\W_]+")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_BACKSLASHES = re.compile(r"\\{2,}")


def hide_quotes(detail: str, request: ModelRequest) -> str:
    """Replace each phrase that the request also holds with `[…]`. It reads the whole prompt, so call it on a thread.

    Only letters and digits are compared, as a server may escape, cut or reflow what it quotes.
    """
    texts = [request.system]
    for message in request.messages:
        texts += message.text, message.reasoning, *(call.arguments for call in message.calls)
    sent = {_keep_letters(_unescape(text)) for text in texts}
    names = {*map(_keep_letters, (request.endpoint.name, request.endpoint.spec.id, *(t.name for t in request.tools)))}
    prompt, detail = " ".join(sent), _unescape(detail)
    words, shown, position, first = list(_WORD.finditer(detail)), list[str](), 0, 0
    while first < len(words):
        phrase, end = "", first
        while end < len(words) and phrase + words[end][0] in prompt:
            phrase, end = phrase + words[end][0], end + 1
        if phrase and phrase not in names and (phrase in sent or len(phrase.encode()) >= _QUOTE_BYTES):
            shown += detail[position : words[first].start()], "[…]"
            position, first = words[end - 1].end(), end
        else:
            first += 1
    return "".join(shown) + detail[position:]


def _keep_letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text)


def _unescape(text: str) -> str:
    """Undo JSON's escapes, however often they were applied. Half a surrogate pair becomes a question mark."""
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", _BACKSLASHES.sub(r"\\", text))
    return plain.encode(errors="replace").decode()
