"""Decodes text that is not UTF-8, by guessing its encoding."""

from charset_normalizer import from_bytes

from . import BINARY_ERROR, ParseResult

# Left to choose among all, the library takes most cp1252 text for a rarer Latin code page.
_USUAL = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp932", "euc_jp", "gb18030", "big5", "cp949"),
    *("cp1251", "cp1252", "cp1253", "cp1255", "cp1256", "cp874", "cp850", "cp866", "koi8_r"),
]
_TOLERATED_MESS = 1.5  # a short table is mostly punctuation, and a coloured log mostly escape codes
_WITHOUT_A_MARK = ["utf_16_le", "utf_16_be"]  # most bytes pass for these, but their line ends have zeros


def parse(data: bytes) -> ParseResult:
    excluded = _WITHOUT_A_MARK if len(data) < 32 or b"\0" not in data else None
    match = from_bytes(data, cp_isolation=_USUAL, cp_exclusion=excluded, threshold=_TOLERATED_MESS).best()
    if match is None or "\0" in (text := str(match)):
        return {"error": BINARY_ERROR}
    return {
        "parts": [("", text.removeprefix("\ufeff").replace("\r\n", "\n"), False)],
        "note": f"It is not UTF-8. It was decoded as {match.encoding}, which is a guess: some letters may be wrong.",
    }
