"""Extracts a PDF's text by page, with its form fields and notes, and renders its pages as pictures."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import pypdfium2 as pdfium  # type: ignore[import-untyped]
import pypdfium2.raw as raw  # type: ignore[import-untyped]

from . import PASSWORD_ERROR, ParseResult

MAX_PAGES = 5000
_STAMP_CHARACTERS = 100  # a scanner may add a line of its own, such as a date or a page number
_RENDERED_SIDE = 1600
_OPEN_ERRORS = {
    raw.FPDF_ERR_PASSWORD: PASSWORD_ERROR,
    raw.FPDF_ERR_SECURITY: "It is encrypted with a certificate or a rights manager.",
    raw.FPDF_ERR_SUCCESS: "The PDF has no pages.",
}


class _Page(NamedTuple):
    text: str
    scanned: bool = False
    has_picture: bool = False


def parse(data: bytes) -> ParseResult:
    try:
        document = _open_pdf(data)
    except pdfium.PdfiumError as error:
        return {"error": _OPEN_ERRORS.get(error.err_code, "The PDF is damaged.")}
    pages = [_read_page(document, index) for index in range(min(len(document), MAX_PAGES))]
    notes = {
        f"Only {MAX_PAGES:,} of its {len(document):,} pages were read.": len(document) > MAX_PAGES,
        "Pictures beside its text are left out.": any(page.has_picture and not page.scanned for page in pages),
        "It is an XFA form, whose fields are left out.": document.get_formtype() == raw.FORMTYPE_XFA_FULL,
        "The files embedded in it are left out.": document.count_attachments() > 0,
    }
    return {
        "parts": [(f"Page {number}", page.text, page.scanned) for number, page in enumerate(pages, 1)],
        "note": " ".join(note for note, applies in notes.items() if applies),
    }


def render_pages(data: bytes, numbers: Iterable[int]) -> ParseResult:
    from .image import encode_image

    document = _open_pdf(data)
    pages = (document[number - 1] for number in numbers)
    return {
        "pictures": [encode_image(page.render(scale=_RENDERED_SIDE / max(page.get_size())).to_pil()) for page in pages]
    }


def _open_pdf(data: bytes) -> pdfium.PdfDocument:
    document = pdfium.PdfDocument(data)
    document.init_forms()
    return document


def _read_page(document: pdfium.PdfDocument, index: int) -> _Page:
    try:
        with closing(document[index]) as page:
            text = _extract_text(page)
            has_picture = next(page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]), None) is not None
            scanned = has_picture and len(text) <= _STAMP_CHARACTERS if text else raw.FPDFPage_CountObjects(page) > 0
            annotations = list(_list_annotations(document, page))
            # Flattening makes fields and text boxes part of the page, so that a value stands beside its label.
            flattened = annotations and raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS
        if flattened:
            with closing(document[index]) as page:
                text = _extract_text(page)
    except pdfium.PdfiumError:
        return _Page("(This page is damaged.)")
    lines = [text, *(f"{label}: {value}" for label, value in annotations)]
    return _Page("\n".join(filter(None, lines)), scanned, has_picture)


def _extract_text(page: pdfium.PdfPage) -> str:
    # PDFium marks a hyphen at the end of a line with a control character.
    text: str = page.get_textpage().get_text_bounded()
    return text.replace("\r\n", "\n").replace("\x02", "-").strip()


def _list_annotations(document: pdfium.PdfDocument, page: pdfium.PdfPage) -> Iterator[tuple[str, str]]:
    """Yield a label and the text of each filled field, text box and note on a page."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET:
            label, value = _read_field(document, annotation)
        else:
            author = _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"T")
            label = ("Text box" if kind == raw.FPDF_ANNOT_FREETEXT else "Note") + (author and f" by {author}")
            value = _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        raw.FPDFPage_CloseAnnot(annotation)
        if value and kind not in (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK):  # a pop-up repeats its note
            yield label, value


def _read_field(document: pdfium.PdfDocument, widget: object) -> tuple[str, str]:
    if not (form := document.formenv):  # a tool that merged or split the file dropped its list of fields
        name, value = (_read_string(raw.FPDFAnnot_GetStringValue, widget, key) for key in (b"T", b"V"))
        return f"Field {name}", value
    name = _read_string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    name = name or _read_string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    value = _read_string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        unchecked = "not checked" if kind == raw.FPDF_FORMFIELD_CHECKBOX else ""
        value = f"checked ({value})" if raw.FPDFAnnot_IsChecked(form, widget) else unchecked
    return f"Field {name}", value


def _read_string(getter: Callable[..., int], *arguments: object) -> str:
    """Call one of PDFium's getters of UTF-16 text, first for the size and then for the text."""
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())
