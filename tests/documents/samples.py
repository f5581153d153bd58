"""Builds the smallest file of each kind that its reader takes."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from PIL import Image

SCAN = object()
_X = "http://schemas.openxmlformats.org"
_R = f"{_X}/officeDocument/2006/relationships"


def picture(kind, size=(8, 8), **options):
    Image.new("RGB", size, "red").save(output := BytesIO(), kind, **options)
    return output.getvalue()


def pdf(*pages):
    """Build a PDF. Each page is its text, or `SCAN`."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]
    kids = []
    for page in pages:
        if page is SCAN:
            content = "600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 80> EI"
        else:
            content = "BT /F 9 Tf 11 TL 20 780 Td " + " ".join(f"({line}) '" for line in page.splitlines()) + " ET"
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
        resources = "/MediaBox[0 0 600 800]/Resources<</Font<</F 3 0 R>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R{resources}/Contents {len(objects)} 0 R>>")
        kids.append(f"{len(objects)} 0 R")
    objects[1] = f"<</Type/Pages/Count {len(kids)}/Kids[{' '.join(kids)}]>>"
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def annotated_pdf(*annotations):
    """Build a page that says "Amount:", with annotations that have these entries. Widgets are the form's fields."""
    listed = [f"{6 + number} 0 R" for number in range(len(annotations))]
    fields = " ".join(ref for ref, entries in zip(listed, annotations, strict=True) if "/Widget" in entries)
    form = f"/AcroForm<</Fields[{fields}]/NeedAppearances true/DR<</Font<</F 3 0 R>>>>>>"
    objects = "".join(
        f"{number} 0 obj\n<</Type/Annot/F 4/Rect[70 760 270 780]/DA(/F 9 Tf 0 g){entries}>>\nendobj\n"
        for number, entries in enumerate(annotations, 6)
    )
    page = pdf("Amount:").decode().replace("/Type/Catalog", f"/Type/Catalog{form}")
    page = page.replace("/Type/Page/", f"/Annots[{' '.join(listed)}]/Type/Page/")
    return page.replace("trailer", f"{objects}trailer").encode()


def docx(text):
    body = f'<document xmlns="{_X}/wordprocessingml/2006/main"><body><p><r><t>{text}</t></r></p></body></document>'
    return _package("word/document.xml", body)


def marked_up_docx(runs):
    """Build a document whose one paragraph has this XML."""
    body = f'<w:document xmlns:w="{_X}/wordprocessingml/2006/main"><w:body><w:p>{runs}</w:p></w:body></w:document>'
    return _package("word/document.xml", body)


def open_document(kind, body):
    """Build an OpenDocument `text` or `spreadsheet` with this XML."""
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "text", "table")
    )
    content = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {spaces}>{content}</office:document-content>",
        }
    )


def reviewed_docx(text, comment, header, footer):
    space = f'xmlns:w="{_X}/wordprocessingml/2006/main" xmlns:r="{_R}"'
    run, end = (
        "<w:r><w:t>{}</w:t></w:r>".format,
        '<w:commentRangeEnd w:id="7"/><w:r><w:commentReference w:id="7"/></w:r>',
    )
    margins = '<w:headerReference w:type="default" r:id="header"/><w:footerReference w:type="default" r:id="footer"/>'
    body = f'<w:p><w:commentRangeStart w:id="7"/>{run(text)}{end}</w:p><w:sectPr>{margins}</w:sectPr>'
    remark = f'<w:comment w:id="7" w:author="Ed"><w:p>{run(comment)}</w:p></w:comment>'
    parts = {
        "comments": f"<w:comments {space}>{remark}</w:comments>",
        "header": f"<w:hdr {space}><w:p>{run(header)}</w:p></w:hdr>",
        "footer": f"<w:ftr {space}><w:p>{run(footer)}</w:p></w:ftr>",
    }
    return _add_parts(
        _package("word/document.xml", f"<w:document {space}><w:body>{body}</w:body></w:document>"),
        "word/document.xml",
        parts,
    )


def reviewed_pptx(text, comment, footer):
    """Build a deck whose second slide has a comment and a footer."""
    shape = '</a:t></a:r></a:p></txBody></sp><sp><nvSpPr><nvPr><ph type="ftr"/></nvPr></nvSpPr><txBody><a:p><a:r><a:t>'
    comments = (
        f'<cmLst xmlns="{_X}/presentationml/2006/main"><cm authorId="0" idx="1"><text>{comment}</text></cm></cmLst>'
    )
    return _add_parts(pptx("first", text + shape + footer), "ppt/slide2.xml", {"comments": comments})


def xlsx(hidden=(), **sheets):
    """Build a workbook. A sheet is one cell's text, or the XML inside its worksheet. Style 1 is a Chinese date."""
    space = f'xmlns="{_X}/spreadsheetml/2006/main" xmlns:r="{_R}"'
    listed = "".join(
        f'<sheet name="{name}" sheetId="{n}" r:id="r{n}" state="{"hidden" if name in hidden else "visible"}"/>'
        for n, name in enumerate(sheets, 1)
    )
    contents = (sheet if sheet.startswith("<") else sheet_data([[sheet]]) for sheet in sheets.values())
    parts = [f"<worksheet {space}>{content}</worksheet>" for content in contents]
    book = f"<workbook {space}><sheets>{listed}</sheets></workbook>"
    formats = "".join(f'<xf numFmtId="{number}"/>' for number in (0, 31, 46))
    styles = f"<styleSheet {space}><cellXfs>{formats}</cellXfs></styleSheet>"
    package = _package("xl/workbook.xml", book, "worksheet", parts, subfolder="worksheets/")
    return _add_parts(package, "xl/workbook.xml", {"styles": styles})


def sheet_data(rows, hidden=()):
    """Return the XML of rows. A cell is text, a number, or a pair of its attributes and its value."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return "<c {}><v>{}</v></c>".format(*value) if isinstance(value, tuple) else f"<c><v>{value}</v></c>"

    lines = (
        f'<row r="{n}" hidden="{int(n in hidden)}">{"".join(map(cell, row))}</row>' for n, row in enumerate(rows, 1)
    )
    return f"<sheetData>{''.join(lines)}</sheetData>"


def pptx(*slides):
    space = f'xmlns="{_X}/presentationml/2006/main" xmlns:a="{_X}/drawingml/2006/main" xmlns:r="{_R}"'
    listed = "".join(f'<sldId id="{256 + n}" r:id="r{n + 1}"/>' for n in range(len(slides)))
    shapes = (f"<sp><txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></txBody></sp>" for text in slides)
    parts = [f"<sld {space}><cSld><spTree>{shape}</spTree></cSld></sld>" for shape in shapes]
    deck = f"<presentation {space}><sldIdLst>{listed}</sldIdLst></presentation>"
    return _package("ppt/presentation.xml", deck, "slide", parts)


def zipped(files):
    with ZipFile(output := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return output.getvalue()


def _package(main, content, kind="", parts=(), subfolder=""):
    folder, name = main.split("/")
    files = {f"{folder}/{subfolder}{kind}{n}.xml": part for n, part in enumerate(parts, 1)}
    links = _links(kind, [path.partition("/")[2] for path in files])
    files |= {main: content, f"{folder}/_rels/{name}.rels": links, "_rels/.rels": _links("officeDocument", [main])}
    return zipped(files | {"[Content_Types].xml": f'<Types xmlns="{_X}/package/2006/content-types"/>'})


def _add_parts(package, owner, parts):
    """Add parts beside the part `owner`, each linked from it with its name as the link's id and type."""
    folder, name = owner.split("/")
    with ZipFile(BytesIO(package)) as source:
        files = {path: source.read(path).decode() for path in source.namelist()}
    links = "".join(f'<Relationship Id="{kind}" Type="{_R}/{kind}" Target="{kind}.xml"/>' for kind in parts)
    path, end = f"{folder}/_rels/{name}.rels", "</Relationships>"
    files[path] = files.get(path, _links("", [])).replace(end, links + end)
    return zipped(files | {f"{folder}/{kind}.xml": part for kind, part in parts.items()})


def _links(kind, targets):
    links = "".join(f'<Relationship Id="r{n}" Type="{_R}/{kind}" Target="{to}"/>' for n, to in enumerate(targets, 1))
    return f'<Relationships xmlns="{_X}/package/2006/relationships">{links}</Relationships>'
