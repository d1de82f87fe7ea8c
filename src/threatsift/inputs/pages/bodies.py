"""From the bytes that a server sent, or a file holds, to a page's text."""

import re
import zlib
from collections.abc import Callable

import webencodings

from threatsift._util.markup import MAX_PAGE_BYTES
from threatsift.errors import InputError

# Browsers look no further for a page's own label.
_LABELLED_BYTES = 1024
_CHARSET = re.compile(r"""charset\s*+=[\s"']*+([\w.:-]+)""", re.I | re.A)
# The HTML Standard reads these differently in a <meta>: a label that could be read as ASCII is not in UTF-16.
_IN_META = {"utf-16le": "utf-8", "utf-16be": "utf-8", "x-user-defined": "windows-1252"}
# Without one of these, the start of a page names no encoding but UTF-8, and need not be parsed.
_MAY_NAME_ANOTHER = re.compile(rb"""charset(?!=["']?utf-8["'\s/>])|&#""")
_MOST_CODINGS = 3
_TOO_LARGE = f"too large (larger than {MAX_PAGE_BYTES >> 20} MB)"


def decode_body(body: bytes, content_type: str | None = None) -> str:
    """Return a page's text. As in a browser, a byte-order mark beats the header, which beats the page's own label."""
    if len(body) > MAX_PAGE_BYTES:
        raise InputError(_TOO_LARGE)
    text: str = webencodings.decode(body, _read_charset(content_type) or _find_own_encoding(body) or "utf-8")[0]
    return text


def _read_charset(content_type: str | None) -> str | None:
    label = _CHARSET.search(content_type or "")
    encoding = label and webencodings.lookup(label[1])
    return encoding.name if encoding else None


def _find_own_encoding(body: bytes) -> str | None:
    if not _MAY_NAME_ANOTHER.search(body[:_LABELLED_BYTES].lower()):
        return None
    from selectolax.lexbor import LexborHTMLParser

    for meta in LexborHTMLParser(body[:_LABELLED_BYTES].decode("latin-1")).tags("meta"):
        said = meta.attributes
        is_header = (said.get("http-equiv") or "").lower() == "content-type"
        name = _read_charset(f"charset={said.get('charset')}") or (is_header and _read_charset(said.get("content")))
        if name:
            return _IN_META.get(name, name)
    return None


def decompress(body: bytes, content_encoding: str) -> bytes:
    """Undo a `Content-Encoding`, expanding little further than the largest page. A cut body gives its start."""
    codings = [name for name in content_encoding.lower().replace(",", " ").split() if name != "identity"]
    if len(codings) > _MOST_CODINGS or not all(name in _CODINGS for name in codings):
        raise InputError(f"unsupported compression ({content_encoding[:20]})")
    for name in reversed(codings):
        if not body or len(body) > MAX_PAGE_BYTES:
            break
        body = _CODINGS[name](body)
        if not body:
            raise InputError(f"corrupt compression (nothing can be read as {name})")
    return body


def _inflate(body: bytes) -> bytes:
    for wbits in (47, -15):  # with a gzip or zlib header, or bare, as some servers send deflate
        try:
            return zlib.decompressobj(wbits).decompress(body, MAX_PAGE_BYTES + 1)
        except zlib.error:
            continue
    return b""


def _decompress_brotli(body: bytes) -> bytes:
    import brotli

    try:
        return bytes(brotli.Decompressor().process(body, output_buffer_limit=MAX_PAGE_BYTES + 1))
    except brotli.error:
        return b""


def _decompress_zstd(body: bytes) -> bytes:
    import zstandard

    try:
        return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(MAX_PAGE_BYTES + 1)
    except zstandard.ZstdError:
        return b""


_CODINGS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": _inflate,
    "x-gzip": _inflate,
    "deflate": _inflate,
    "br": _decompress_brotli,
    "zstd": _decompress_zstd,
}
