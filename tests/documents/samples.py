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


def docx(text):
    body = f'<document xmlns="{_X}/wordprocessingml/2006/main"><body><p><r><t>{text}</t></r></p></body></document>'
    return _package("word/document.xml", body)


def xlsx(**sheets):
    space = f'xmlns="{_X}/spreadsheetml/2006/main" xmlns:r="{_R}"'
    listed = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>' for n, name in enumerate(sheets, 1))
    rows = (f'<row r="1"><c r="A1" t="inlineStr"><is><t>{cell}</t></is></c></row>' for cell in sheets.values())
    parts = [f"<worksheet {space}><sheetData>{row}</sheetData></worksheet>" for row in rows]
    return _package("xl/workbook.xml", f"<workbook {space}><sheets>{listed}</sheets></workbook>", "worksheet", parts)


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


def _package(main, content, kind="", parts=()):
    folder, name = main.split("/")
    files = {f"{folder}/{kind}{n}.xml": part for n, part in enumerate(parts, 1)}
    links = _links(kind, [path.split("/")[1] for path in files])
    files |= {main: content, f"{folder}/_rels/{name}.rels": links, "_rels/.rels": _links("officeDocument", [main])}
    return zipped(files | {"[Content_Types].xml": f'<Types xmlns="{_X}/package/2006/content-types"/>'})


def _links(kind, targets):
    links = "".join(f'<Relationship Id="r{n}" Type="{_R}/{kind}" Target="{to}"/>' for n, to in enumerate(targets, 1))
    return f'<Relationships xmlns="{_X}/package/2006/relationships">{links}</Relationships>'
