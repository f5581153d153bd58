"""Images, brought to a type and size that every provider takes."""

from base64 import b64encode
from io import BytesIO

from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from . import Parsed

MAX_SIDE = 2000  # Anthropic's limit for a request with many images
MAX_BYTES = 5 * 2**20 * 3 // 4  # the smallest cap among providers, which applies after base64
_LOSSLESS_BYTES = 2**20
_TAKEN = ("PNG", "JPEG", "GIF", "WEBP")


def parse(data: bytes) -> Parsed:
    try:
        image = _opened(data)
        size, moves = image.size, getattr(image, "is_animated", False)
        image.draft(None, (MAX_SIDE, MAX_SIDE))
        image.load()
    except Image.DecompressionBombError:
        return {"error": "The image has too many pixels to open."}
    except (UnidentifiedImageError, OSError, SyntaxError):
        return {"error": "The image is damaged, or is not a PNG, JPEG, GIF, WebP, AVIF, BMP or TIFF."}
    unchecked = image.format == "PNG" and image.info  # a provider may refuse what `_opened` overlooks
    if image.format in _TAKEN and max(size) <= MAX_SIDE and len(data) <= MAX_BYTES and not (moves or unchecked):
        return {"pictures": [(Image.MIME[image.format], b64encode(data).decode())]}
    notes = [f"It was scaled down from {size[0]}×{size[1]} pixels."] * (max(size) > MAX_SIDE)
    notes += ["Only its first frame is shown."] * (moves and image.format != "MPO")
    return {"pictures": [encoded(image)], "note": " ".join(notes)}


def _opened(data: bytes) -> Image.Image:
    """As viewers do, it overlooks a wrong checksum on a PNG's metadata. Missing pixels are still an error."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    image = Image.open(BytesIO(data), formats=(*_TAKEN, "BMP", "TIFF", "AVIF"))
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    return image


def encoded(image: Image.Image) -> tuple[str, str]:
    """As PNG where that is small, which keeps a screenshot's text sharp."""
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
