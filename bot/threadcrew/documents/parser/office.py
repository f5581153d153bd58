"""Converts Word, PowerPoint and OpenDocument files to Markdown, and passes workbooks on."""

import re
import zlib
from io import BytesIO
from zipfile import BadZipFile, ZipFile, is_zipfile

import anydoc

from . import PASSWORD_ERROR, ParseResult, workbook
from .margins import read_margins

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
_ODT_COMMENT = re.compile(rb"<office:annotation[\s>].*?</office:annotation>", re.DOTALL)
_BODIES = ("word/document.xml", "content.xml")
_LOSSES = {  # what the converter drops without a trace, by the marks that a document's body has of it
    "Tracked changes show as if accepted.": (b"<w:del ", b"<w:ins ", b"<text:changed-region"),
    "Superscripts and subscripts show as plain text.": (b'w:val="superscript"', b'w:val="subscript"', b'"super '),
    "Its form's check boxes are left out.": (b"<w:checkBox",),
    "Charts and other embedded objects are left out.": (b"<draw:object ",),
}
_DOC_NOTE = "Text boxes are left out, and text that a tracked change deleted shows as if it were still there."


def parse(data: bytes) -> ParseResult:
    kind = anydoc.format_from_bytes(data)
    if kind is None:
        return {"error": _explain_unknown_format(data)}
    try:
        return workbook.parse(data) if kind in ("xlsx", "ods") else _convert(data, kind)
    except anydoc.EncryptedError:
        return {"error": PASSWORD_ERROR}
    except anydoc.ResourceLimitError:
        return {"error": "It unpacks to more than can be read."}
    except anydoc.UnsupportedError:
        return {"error": f"It is a kind of {kind.upper()} file that cannot be read here. Save it again, or as a PDF."}
    except (anydoc.ConvertError, BadZipFile, zlib.error):
        return {"error": f"The {kind.upper()} file is damaged."}


def _convert(data: bytes, kind: "anydoc.Format") -> ParseResult:
    margins = read_margins(data, kind) if kind == "docx" or kind == "pptx" else None
    if kind == "pptx" and margins == []:
        return {"kind": kind, "note": "It has no slides."}
    source = _insert_divider_slides(data) if kind == "pptx" else _remove_comments(data) if kind == "odt" else data
    text = anydoc.to_markdown_bytes(source, kind, ocr="reject")
    has_slides = kind == "pptx" and _DIVIDER in text
    texts = text.split(_DIVIDER)[1:] if has_slides else [text]
    extras = margins or []
    if len(extras) != len(texts):  # a document's sections are one text
        extras = [*([] for _ in texts[1:]), [line for section in extras for line in section]]
    parts = [
        (f"Slide {number}" * has_slides, "\n\n".join([body.strip(), *dict.fromkeys(lines)]).strip(), False)
        for number, (body, lines) in enumerate(zip(texts, extras, strict=True), 1)
    ]
    notes = ["Any comments, headers and footers are left out."] * (margins is None)
    notes += ["Pictures are left out."] * _may_have_pictures(data)
    notes += [_DOC_NOTE] if kind == "doc" else _list_losses(data)
    return {"kind": kind, "parts": parts, "note": " ".join(notes)}


def _list_losses(data: bytes) -> list[str]:
    if not is_zipfile(BytesIO(data)):
        return []
    with ZipFile(BytesIO(data)) as source:
        body = b"".join(source.read(name) for name in _BODIES if name in source.namelist())
    return [note for note, marks in _LOSSES.items() if any(mark in body for mark in marks)]


def _remove_comments(text: bytes) -> bytes:
    """Take the comments out of an ODT file, since the converter runs each into the sentence that it is about."""
    with ZipFile(BytesIO(text)) as source, ZipFile(output := BytesIO(), "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, _ODT_COMMENT.sub(b"", content) if name == "content.xml" else content)
    return output.getvalue()


def _may_have_pictures(data: bytes) -> bool:
    if not is_zipfile(BytesIO(data)):
        return True
    return any("media/" in name or name.startswith("Pictures/") for name in ZipFile(BytesIO(data)).namelist())


def _explain_unknown_format(data: bytes) -> str:
    if "EncryptedPackage".encode("utf-16-le") in data:
        return PASSWORD_ERROR
    if not data.startswith(b"PK"):
        return "It is damaged, or is an OLE file other than a document, such as an Outlook message."
    return "It is a ZIP archive, not a document." if is_zipfile(BytesIO(data)) else "The file is damaged or cut short."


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
