"""Attachments written for the tests: QR codes, PDFs and Office files."""

import io

import zxingcpp
from PIL import Image

from tests.synthetic.mails import zipped


def qr_picture(text, scale=4):
    code = zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.QRCode)
    return Image.fromarray(zxingcpp.write_barcode_to_image(code, scale=scale)).convert("L")


def saved(picture, format="PNG", **options):
    picture.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def pdf(text="", annotation="", catalog="", drawing="", pages=1):
    """Every page shows the text and the drawing, and has the annotation. The viewer rebuilds the missing index."""
    content = f"{drawing} BT /F1 12 Tf 72 720 Td ({text}) Tj ET"
    font = "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    page = f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 3 0 R/Resources{font}/Annots[{annotation}]>>"
    kids = " ".join(f"{4 + number} 0 R" for number in range(pages))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {pages}>>",
        f"<</Length {len(content)}>>stream\n{content}\nendstream",
        *[page] * pages,
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n".encode()


def pdf_link(url, subtype="Link"):
    return f"<</Type/Annot/Subtype/{subtype}/Rect[0 0 99 99]/A<</S/URI/URI({url})>>>>"


def drawn_code(text):
    """A QR code as filled squares, so that the file holds no picture."""
    code = qr_picture(text, scale=1)
    dark = [(x, y) for x in range(code.width) for y in range(code.height) if not code.getpixel((x, y))]
    return " ".join(f"{100 + 3 * x} {400 - 3 * y} 3 3 re" for x, y in dark) + " f"


def docx(body="", target=None, others=()):
    links = (
        f'<Relationship Type="http://schemas.example/hyperlink" Target="{target}" TargetMode="External"/>'
        if target
        else ""
    )
    return zipped(
        {
            "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"/>',
            "_rels/.rels": '<Relationships><Relationship Target="word/document.xml"/></Relationships>',
            "word/_rels/document.xml.rels": f"<Relationships>{links}</Relationships>",
            "word/document.xml": f'<w:document xmlns:w="http://schemas.example/main"><w:p>{body}</w:p></w:document>',
            **dict(others),
        }
    )
