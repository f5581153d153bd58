"""Converts an image to a type and size that every provider takes."""

from base64 import b64encode
from io import BytesIO

from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from . import ParseResult

MAX_SIDE = 2000  # Anthropic's limit for a request with many images
MAX_BYTES = 5 * 2**20 * 3 // 4  # the smallest cap among providers, which applies after base64
_LOSSLESS_BYTES = 2**20
_ACCEPTED_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


def parse(data: bytes) -> ParseResult:
    try:
        image = _open_image(data)
        size, moves = image.size, getattr(image, "is_animated", False)
        image.draft(None, (MAX_SIDE, MAX_SIDE))
        image.load()
    except Image.DecompressionBombError:
        return {"error": "The image has too many pixels to open."}
    except (UnidentifiedImageError, OSError, SyntaxError):
        if data[4:8] == b"ftyp" and b"avif" not in data[8:64]:
            return {"error": "It is a HEIC photo, a format that cannot be opened here. Send it as a JPEG or PNG."}
        return {"error": "The image is damaged, or is a rare variant of its format. Send it as a JPEG or PNG."}
    unchecked = image.format == "PNG" and image.info  # a provider may refuse what `_open_image` overlooks
    if (
        image.format in _ACCEPTED_FORMATS
        and max(size) <= MAX_SIDE
        and len(data) <= MAX_BYTES
        and not (moves or unchecked)
    ):
        return {"pictures": [(Image.MIME[image.format], b64encode(data).decode())]}
    notes = [f"It was scaled down from {size[0]}×{size[1]} pixels."] * (max(size) > MAX_SIDE)
    notes += ["Only its first frame is shown."] * (moves and image.format != "MPO")
    return {"pictures": [encode_image(image)], "note": " ".join(notes)}


def _open_image(data: bytes) -> Image.Image:
    """Open an image, overlooking a wrong checksum on a PNG's metadata as viewers do.

    Missing pixels are still an error.
    """
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    image = Image.open(BytesIO(data), formats=(*_ACCEPTED_FORMATS, "BMP", "TIFF", "AVIF"))
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    return image


def encode_image(image: Image.Image) -> tuple[str, str]:
    """Scale an image down and return its media type and base64.

    It is a PNG where that is small, which keeps a screenshot's text sharp.
    """
    image = image if image.mode in ("RGB", "L", "I;16") else image.convert("RGBA")
    image.thumbnail((MAX_SIDE, MAX_SIDE), reducing_gap=None)  # its shortcut does not take 16 bits
    image = ImageOps.exif_transpose(image)
    image.save(output := BytesIO(), "PNG", compress_level=3)
    if output.tell() <= _LOSSLESS_BYTES:
        return "image/png", b64encode(output.getvalue()).decode()
    opaque = Image.new("RGB", image.size, "white")
    opaque.paste(image, mask=image if image.mode == "RGBA" else None)
    opaque.save(output := BytesIO(), "JPEG", quality=80)
    return "image/jpeg", b64encode(output.getvalue()).decode()
