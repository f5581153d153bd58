"""Text that is not UTF-8."""

from charset_normalizer import from_bytes

from . import BINARY, Parsed

_WITHOUT_A_MARK = ["utf_16_le", "utf_16_be"]  # any few bytes pass for these


def parse(data: bytes) -> Parsed:
    match = from_bytes(data, cp_exclusion=_WITHOUT_A_MARK if len(data) < 32 else None).best()
    if match is None or "\0" in (text := str(match)):
        return {"error": BINARY}
    return {
        "parts": [("", text.removeprefix("\ufeff").replace("\r\n", "\n"), False)],
        "note": f"It is not UTF-8. It was decoded as {match.encoding}, which is a guess: some letters may be wrong.",
    }
