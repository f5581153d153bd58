"""Extracts a PDF's text by page, and renders its pages as pictures."""

from collections.abc import Iterable
from contextlib import closing

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from . import PASSWORD_ERROR, ParseResult

MAX_PAGES = 5000
_STAMP_CHARACTERS = 100  # a scanner may add a line of its own, such as a date or a page number
_RENDERED_SIDE = 1600


def parse(data: bytes) -> ParseResult:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        return {"error": PASSWORD_ERROR if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD else "The PDF is damaged."}
    parts = [(f"Page {index + 1}", *_read_page(document, index)) for index in range(min(len(document), MAX_PAGES))]
    cut = f"Only {MAX_PAGES:,} of its {len(document):,} pages were read."
    return {"parts": parts, "note": cut if len(document) > MAX_PAGES else ""}


def render_pages(data: bytes, numbers: Iterable[int]) -> ParseResult:
    from .image import encode_image

    document = pdfium.PdfDocument(data)
    pages = (document[number - 1] for number in numbers)
    return {
        "pictures": [encode_image(page.render(scale=_RENDERED_SIDE / max(page.get_size())).to_pil()) for page in pages]
    }


def _read_page(document: pdfium.PdfDocument, index: int) -> tuple[str, bool]:
    """Return a page's text, and whether the page is a scan."""
    try:
        with closing(document[index]) as page:
            # PDFium marks a hyphen at the end of a line with a control character.
            text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").replace("\x02", "-").strip()
            if len(text) > _STAMP_CHARACTERS:
                return text, False
            drawn = page.get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE] if text else None)
            return text, next(drawn, None) is not None
    except pdfium.PdfiumError:
        return "(This page is damaged.)", False
