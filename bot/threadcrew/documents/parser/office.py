"""Converts Word, Excel, PowerPoint and OpenDocument files to Markdown, by sheet or slide."""

import re
from html import unescape
from io import BytesIO
from zipfile import ZipFile, is_zipfile

import anydoc

from . import BINARY_ERROR, PASSWORD_ERROR, ParseResult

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


def parse(data: bytes) -> ParseResult:
    kind = anydoc.format_from_bytes(data)
    if kind is None:
        return {
            "error": PASSWORD_ERROR if "EncryptedPackage".encode("utf-16-le") in data else _unknown_format_error(data)
        }
    try:
        text = anydoc.to_markdown_bytes(_insert_divider_slides(data) if kind == "pptx" else data, kind, ocr="reject")
    except anydoc.EncryptedError:
        return {"error": PASSWORD_ERROR}
    except anydoc.ResourceLimitError:
        return {"error": "It unpacks to more than can be read."}
    except anydoc.ConvertError:
        return {"error": f"The {kind.upper()} file is damaged."}
    parts = [("", text)]
    if kind == "pptx" and _DIVIDER in text:
        parts = [(f"Slide {number}", slide) for number, slide in enumerate(text.split(_DIVIDER)[1:], 1)]
    elif kind in ("xlsx", "ods"):
        parts = _split_sheets(text) or [(f"Sheet {_single_sheet_name(data)}".strip(), text)]
    return {"kind": kind, "parts": [(label, text.strip(), False) for label, text in parts]}


def _unknown_format_error(data: bytes) -> str:
    return (
        "The file is damaged or cut short."
        if data.startswith(b"PK") and not is_zipfile(BytesIO(data))
        else BINARY_ERROR
    )


def _insert_divider_slides(deck: bytes) -> bytes:
    """Put a marker slide before each slide of a deck, since the converter runs slides together."""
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


def _split_sheets(text: str) -> list[tuple[str, str]]:
    _, *pieces = re.split(r"^## (.*)$", text, flags=re.MULTILINE)
    names = (re.sub(r"\\(\W|_)", r"\1", name) for name in pieces[::2])
    return [(f"Sheet {name}", table) for name, table in zip(names, pieces[1::2], strict=True)]


def _single_sheet_name(data: bytes) -> str:
    """Return the name of a workbook's only sheet, or "". The converter names sheets only where there are several."""
    if not is_zipfile(BytesIO(data)) or "xl/workbook.xml" not in (book := ZipFile(BytesIO(data))).namelist():
        return ""
    names = re.findall(r'<(?:\w+:)?sheet\s[^>]*?\bname="([^"]*)"', book.read("xl/workbook.xml").decode())
    return unescape(names[0]) if len(names) == 1 else ""
