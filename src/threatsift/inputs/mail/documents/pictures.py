"""QR codes in pictures."""

import io
from typing import TYPE_CHECKING

from threatsift.errors import InputError
from threatsift.inputs.mail.documents import Extract

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 80_000_000
# Pillow knows many more, and hands PostScript to an interpreter.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "ICO")
# However small a frame is, it takes as long as one of this many pixels.
_LEAST_FRAME_PIXELS = 360_000
# A photo is decoded at no more than twice this size, which is enough for a code that a phone could scan off a screen.
_PHOTO_SIDE = 1500
# A code with one pixel for each module is enlarged by the mail program, and must be for the decoder too.
_SMALL_SIDE, _ENLARGEMENT = 200, 3


def read_picture(data: bytes) -> Extract:
    """Find the QR codes in each frame of a picture."""
    from PIL import Image, ImageSequence

    try:
        picture = Image.open(io.BytesIO(data), formats=_FORMATS)
        picture.draft("L", (_PHOTO_SIDE, _PHOTO_SIDE))
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        codes: list[str] = []
        pixels = 0
        for frame in ImageSequence.Iterator(picture):
            pixels += max(frame.width * frame.height, _LEAST_FRAME_PIXELS)
            if pixels > MAX_PIXELS:
                return Extract(codes=codes, unread="has too many frames to search them all for QR codes")
            codes += find_codes(frame)
        return Extract(codes=codes)
    except Image.DecompressionBombError:
        raise InputError(f"has more than {MAX_PIXELS:,} pixels") from None
    except OSError:
        raise InputError("is a damaged picture") from None


def find_codes(picture: "Image") -> list[str]:
    """Return what the QR codes in a picture say. A transparent one is laid on white, as a mail program does."""
    import zxingcpp
    from PIL import Image

    grey = picture.convert("LA" if picture.has_transparency_data else "L")
    if grey.mode == "LA":
        paper = Image.new("L", grey.size, 255)
        paper.paste(grey, mask=grey)
        grey = paper
    if max(grey.size) < _SMALL_SIDE:
        grey = grey.resize((grey.width * _ENLARGEMENT, grey.height * _ENLARGEMENT), Image.Resampling.NEAREST)
    return [code.text for code in zxingcpp.read_barcodes(grey, formats=zxingcpp.BarcodeFormat.QRCode)]
