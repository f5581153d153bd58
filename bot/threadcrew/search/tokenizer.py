"""Normalizes texts and queries so that FTS5's tokenizer finds in them what people look for.

The tokenizer splits at punctuation and stems English. What it cannot do is done here: accents, scripts without spaces,
the two scripts of Chinese, identifiers and dates.
"""

import re
import unicodedata
from functools import cache
from itertools import pairwise

TOKENIZER = "porter unicode61 remove_diacritics 0 categories 'L* N* Co M*'"
MAX_QUERY_CHARACTERS = 2000
MAX_TERMS = 64

_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe00-\ufe0f\u00ad\u200c\u200d]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_HAN = "\u3005\u3400-\u9fff\U00020000-\U0003134f"
# Thai, Lao, Burmese, Khmer, kana, Han, and Hangul, whose words carry their particles.
# They are compiled on first use, which takes long enough to show in the time to start.
_UNSPACED = f"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc{_HAN}\uac00-\ud7a3]+"
_WORD_ALONE = f"[{_HAN}\uac00-\ud7a3]"
_MARKUP = re.compile(r"\\(?=[^\w\s])|(?<=\])\([^()\s]{1,500}\)|</?(?:a|img|div|span|p|br|t[dhr])\b[^<>]{0,500}>")
_IDENTIFIER = re.compile(
    r"(?<![\w-])(?:--?[a-zA-Z][\w-]*+|[a-zA-Z](?:\+\+|#)|(?:[^\W_]++[-_]++|\d++\.(?=\d))++[^\W_]++|[A-Z]*+[a-z\d]++[A-Z]\w*+"
    r"|[A-Z]{2,}+[a-z]{2}\w*+)",
    re.ASCII,
)
_WORD = re.compile(r"[^\W_]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_JOINED = str.maketrans({"-": "", "_": "", ".": "x", "+": "plus", "#": "sharp"})
_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])-0?(\d\d?)")
_MONTHS = "january february march april may june july august september october november december"
_STOP_WORDS = """a about after all also am an and any anyone are as at be because been before being but by can could d
did didn do does doesn doing don for from get got had has have having he hello her here hers hey hi him his how i if in
into is isn it its just know ll m many me much my need of on or our please re s shall she should so some someone such t
tell than thanks that the their them then there these they this those to us ve very want was way we were what when where
whether which while who whom whose why will with would you your"""
_STOP = frozenset(_STOP_WORDS.split())


def prepare_for_index(text: str) -> str:
    """Return a text in the form that the tokenizer is given."""
    words, whole = _normalize(_MARKUP.sub("", text))
    if not words.isascii():
        words = re.sub(_UNSPACED, lambda run: f" {' '.join([*run[0], *_bigrams(run[0])])} ", words)
    return " ".join([words, *whole])


def query_terms(query: str, most: int | None = MAX_TERMS) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the words to look for, and the pairs that stand together.

    Each word is quoted for MATCH, so that no query is read as syntax.
    """
    text, whole = _normalize(query[:MAX_QUERY_CHARACTERS])
    unspaced = [
        piece for run in re.findall(_UNSPACED, text) for piece in (*_bigrams(run), *re.findall(_WORD_ALONE, run))
    ]
    spaced = re.sub(_UNSPACED, " ", text)
    words = "".join(letter if unicodedata.category(letter)[0] in "LNM" else " " for letter in spaced).split()
    distinctive = (
        [*whole, *(word for word in words if word not in _STOP), *unspaced] or words or re.findall(_UNSPACED, text)
    )
    pairs = [pair for pair in dict.fromkeys(pairwise(words)) if _STOP.isdisjoint(pair)]
    return [f'"{term}"' for term in dict.fromkeys(distinctive)][:most], pairs


def _normalize(text: str) -> tuple[str, list[str]]:
    """Return the text in plain lower case with its identifiers split up, and each identifier as one word."""
    whole: list[str] = []

    def split(identifier: re.Match[str]) -> str:
        name = identifier[0]
        whole.append(joined := name.lower().translate(_JOINED))
        if name[0] == "-":
            whole.append(f"dash{joined}")
        elif date := _DATE.match(name):
            whole.extend((_MONTHS.split()[int(date[1]) - 1], date[2]))
        return _CAMEL_CASE_BOUNDARY.sub(" ", name)

    if text.isascii():
        return _IDENTIFIER.sub(split, text).lower(), whole
    bare = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    if re.search(f"[{_HAN}]", bare):
        bare = bare.translate(_load_simplified_forms())
    return _IDENTIFIER.sub(split, bare).casefold().translate(_PLAIN_LETTERS), whole


@cache
def _load_simplified_forms() -> dict[int, str]:
    """Load OpenCC's Simplified form of each Traditional character.

    Its converter goes by phrases, and so could spell a word one way in a query and another in a text.
    """
    from importlib.resources import files

    lines = (files("opencc") / "dictionary" / "TSCharacters.txt").read_text(encoding="utf-8").splitlines()
    forms = {old: new for old, new, *_ in map(str.split, lines)}
    return {ord(old): forms.get(new, new) for old, new in forms.items()}


def _bigrams(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]
