"""The text, links, embedded files and QR codes of a PDF."""

import io
import math
import re
from collections.abc import Iterator
from typing import Any

from threatsift.errors import InputError
from threatsift.inputs.mail.documents import Extract
from threatsift.inputs.mail.documents.pictures import find_codes

MAX_PAGES, DRAWN_PAGES = 2000, 100
# An A4 page is drawn at about 145 dots an inch, at which a code of 2 cm can be read.
_DRAWN_PIXELS = 2_000_000
_URI = re.compile(rb"/(?:URI|F)\s*+(?:\(((?:[^\\)]|\\.){1,8192}+)\)|<((?:[\dA-Fa-f]{2}){1,8192}+)>|(\d+) 0 R)", re.S)
_STRING_OBJECT = re.compile(rb"\n(\d+) 0 obj\s*+\(((?:[^\\)]|\\.){1,8192}+)\)", re.S)
_ACTIONS = {
    rb"/S\s*/JavaScript\b": "holds JavaScript, which is not read",
    rb"/S\s*/Launch\b": "starts another file when it is clicked",
    rb"/XFA\s*[\[\d]": "is an XFA form, which is not read",
    rb"/Subtype\s*/FileAttachment\b": "has a file pinned to a page, which is not read",
}


def is_pdf(data: bytes) -> bool:
    """Return whether a viewer would open it as a PDF. They allow some bytes before the header."""
    return b"%PDF-" in data[:1024]


def read_pdf(data: bytes) -> Extract:
    """Read the text and links of every page, and draw the pages to find QR codes, however they were made."""
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise InputError("is a PDF that needs a password") from None
        return Extract(urls=list(_find_urls(data)), unread="is a damaged PDF")
    with document:
        # A saved copy has every object in the open: not encrypted, not compressed, and in one spelling.
        document.save(copy := io.BytesIO(), flags=pypdfium2.raw.FPDF_REMOVE_SECURITY)
        objects = copy.getvalue()
        extract = Extract(urls=list(_find_urls(objects)), files=list(_find_files(document)))
        extract.unread = next((problem for action, problem in _ACTIONS.items() if re.search(action, objects)), None)
        if len(document) > DRAWN_PAGES:
            extract.unread = f"has more than {DRAWN_PAGES} pages, and only so many are searched for QR codes"
        texts = []
        for number in range(min(len(document), MAX_PAGES)):
            page = document[number]
            texts.append(page.get_textpage().get_text_bounded())
            if number < DRAWN_PAGES:
                scale = math.sqrt(_DRAWN_PIXELS / max(1, page.get_width() * page.get_height()))
                extract.codes += find_codes(page.render(scale, grayscale=True).to_pil())
            page.close()
        extract.text = "\n".join(texts)
        return extract


def _find_urls(objects: bytes) -> Iterator[str]:
    """Yield the targets of all actions: those of links, of buttons and forms, and of opening the file."""
    strings = dict(_STRING_OBJECT.findall(objects))
    for literal, hexadecimal, reference in _URI.findall(objects):
        url = bytes.fromhex(hexadecimal.decode()) or re.sub(
            rb"\\([\\()])", rb"\1", literal or strings.get(reference, b"")
        )
        if url:
            yield url.decode("utf-16" if url.startswith(b"\xfe\xff") else "utf-8", "replace")


def _find_files(document: Any) -> Iterator[tuple[str, bytes]]:
    for number in range(document.count_attachments()):
        attachment = document.get_attachment(number)
        yield attachment.get_name(), bytes(attachment.get_data())
