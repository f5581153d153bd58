"""The memory that reading a large workbook takes, and the time of a long PDF's first and later reads.

Each is measured at a tenth of its size too, to show how it grows. No bot is started.
"""

import argparse
import asyncio
import itertools
import random
import resource
import time
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from tests.documents import samples
from threadcrew.documents import reader
from threadcrew.tools.paging import cut_page

from .figures import Figures, median_ms, report

COLUMNS, LATER_READS = "ABCDEFGHIJKLMNOPQRST", 10


def build_workbook(mib: float) -> bytes:
    """Build a workbook of this size from small numbers, which put the most cells into it."""
    numbers, output = random.Random(1), BytesIO()
    with ZipFile(BytesIO(samples.xlsx(Data="<rows/>"))) as model, ZipFile(output, "w", ZIP_DEFLATED) as book:
        for name in model.namelist():
            start, marker, end = model.read(name).partition(b"<rows/>")
            with book.open(name, "w") as part:
                part.write(start)
                if marker:
                    part.write(b"<sheetData>")
                    for row in itertools.takewhile(lambda _: output.tell() < mib * 2**20 - 2**16, itertools.count(1)):
                        cells = "".join(
                            f'<c r="{column}{row}"><v>{numbers.randrange(100)}</v></c>' for column in COLUMNS
                        )
                        part.write(f'<row r="{row}">{cells}</row>'.encode())
                    part.write(b"</sheetData>" + end)
    return output.getvalue()


async def measure_workbook(mib: float) -> Figures:
    data = build_workbook(mib)
    began = time.monotonic()
    document = await reader.read_document("large.xlsx", data)
    return {
        "file_mib": len(data) / 2**20,
        "rows": document.text.count("\n") - 1,
        "read_s": time.monotonic() - began,
        "parser_peak_mib": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024,  # the largest so far
    }


async def measure_pdf(pages: int) -> Figures:
    data = samples.pdf(*(f"Line of page {page}, with a few more words to fill it.\n" * 50 for page in range(pages)))
    seconds = []
    for read in range(1 + LATER_READS):
        began = time.monotonic()
        cut_page((await reader.read_document("long.pdf", data)).text, 16_000, 1 + read * pages, numbered=True)
        seconds.append(time.monotonic() - began)
    return {"pages": pages, "first_read_ms": seconds[0] * 1000, "later_read_ms": median_ms(seconds[1:])}


async def measure(mib: float, pages: int) -> Figures:
    return {
        "workbook": [await measure_workbook(mib / 10), await measure_workbook(mib)],
        "pdf": [await measure_pdf(pages // 10), await measure_pdf(pages)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=float, default=10, help="the workbook's size")
    parser.add_argument("--pages", type=int, default=2000)
    arguments = parser.parse_args()
    report(asyncio.run(measure(arguments.mib, arguments.pages)))


if __name__ == "__main__":
    main()
