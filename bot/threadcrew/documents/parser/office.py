"""Word, Excel and PowerPoint files and their kin, as Markdown by sheet or slide."""

import re
from html import unescape
from io import BytesIO
from zipfile import ZipFile, is_zipfile

import anydoc

from . import BINARY, LOCKED, Parsed

_DIVIDER = "threadcrewdivider"
_OFFICE = "http://schemas.openxmlformats.org"
_DIVIDER_SLIDE = (
    f'<sld xmlns="{_OFFICE}/presentationml/2006/main" xmlns:a="{_OFFICE}/drawingml/2006/main"><cSld><spTree><sp>'
    f"<txBody><a:p><a:r><a:t>{_DIVIDER}</a:t></a:r></a:p></txBody></sp></spTree></cSld></sld>"
)
_DIVIDER_LINK = (
    f'<Relationship Id="{_DIVIDER}" Target="{_DIVIDER}.xml" Type="{_OFFICE}/officeDocument/2006/relationships/slide"/>'
)
_SLIDE_ENTRY = re.compile(r"""(<(?:\w+:)?sldId\s[^>]*?\w:id=["'])[^"']*([^>]*/>)""")


def parse(data: bytes) -> Parsed:
    kind = anydoc.format_from_bytes(data)
    if kind is None:
        return {"error": LOCKED if "EncryptedPackage".encode("utf-16-le") in data else _unknown(data)}
    try:
        text = anydoc.to_markdown_bytes(_divided(data) if kind == "pptx" else data, kind, ocr="reject")
    except anydoc.EncryptedError:
        return {"error": LOCKED}
    except anydoc.ResourceLimitError:
        return {"error": "It unpacks to more than can be read."}
    except anydoc.ConvertError:
        return {"error": f"The {kind.upper()} file is damaged."}
    parts = [("", text)]
    if kind == "pptx" and _DIVIDER in text:
        parts = [(f"Slide {number}", slide) for number, slide in enumerate(text.split(_DIVIDER)[1:], 1)]
    elif kind in ("xlsx", "ods"):
        parts = _sheets(text) or [(f"Sheet {_only_sheet(data)}".strip(), text)]
    return {"kind": kind, "parts": [(label, text.strip(), False) for label, text in parts]}


def _unknown(data: bytes) -> str:
    return "The file is damaged or cut short." if data.startswith(b"PK") and not is_zipfile(BytesIO(data)) else BINARY


def _divided(deck: bytes) -> bytes:
    """The converter runs slides together, so each is preceded by one whose text marks the place."""
    with ZipFile(BytesIO(deck)) as source, ZipFile(output := BytesIO(), "w") as copy:
        for name in source.namelist():
            content = b"" if name.startswith("ppt/media/") else source.read(name)
            if name == "ppt/presentation.xml":
                content = _SLIDE_ENTRY.sub(rf"\g<1>{_DIVIDER}\2\g<0>", content.decode()).encode()
            elif name == "ppt/_rels/presentation.xml.rels":
                content = content.replace(b"</Relationships>", f"{_DIVIDER_LINK}</Relationships>".encode())
            copy.writestr(name, content)
        copy.writestr(f"ppt/{_DIVIDER}.xml", _DIVIDER_SLIDE)
    return output.getvalue()


def _sheets(text: str) -> list[tuple[str, str]]:
    _, *pieces = re.split(r"^## (.*)$", text, flags=re.MULTILINE)
    names = (re.sub(r"\\(\W|_)", r"\1", name) for name in pieces[::2])
    return [(f"Sheet {name}", table) for name, table in zip(names, pieces[1::2], strict=True)]


def _only_sheet(data: bytes) -> str:
    """The converter names sheets only where there are several."""
    if not is_zipfile(BytesIO(data)) or "xl/workbook.xml" not in (book := ZipFile(BytesIO(data))).namelist():
        return ""
    names = re.findall(r'<(?:\w+:)?sheet\s[^>]*?\bname="([^"]*)"', book.read("xl/workbook.xml").decode())
    return unescape(names[0]) if len(names) == 1 else ""
