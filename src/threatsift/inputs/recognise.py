"""Opening a source as the kind of input that its content shows it to be."""

import codecs
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from threatsift._util.defanging import refanged
from threatsift.errors import InputError, UnknownFormatError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.pages import saved, urls
from threatsift.inputs.sources import Source, is_repository
from threatsift.inputs.streams import HEAD_BYTES, Stream, open_stream
from threatsift.records.settings import Settings

CAPTURE_FORMATS = {
    b"\xd4\xc3\xb2\xa1": "pcap",
    b"\xa1\xb2\xc3\xd4": "pcap",
    b"\x4d\x3c\xb2\xa1": "pcap",
    b"\xa1\xb2\x3c\x4d": "pcap",
    b"\x0a\x0d\x0d\x0a": "pcapng",
}
_MAX_LIST_BYTES = 64 << 20
_ADVICE = {
    b"\xff\xfe": "is UTF-16 text; save it as UTF-8",
    b"\xfe\xff": "is UTF-16 text; save it as UTF-8",
    b"PK\x03\x04": "is a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "is an Office document; save the sheet as CSV",
    b"BZh": "is compressed with bzip2; decompress it, or pipe it in with bzcat",
    b"\xfd7zXZ": "is compressed with xz; decompress it, or pipe it in with xzcat",
    b"\x0c\xa5": "is a binary nfdump file; export it with `nfdump -r FILE -o csv`",
}


@contextmanager
def open_reader(source: Source, settings: Settings, counts: ReadCounts) -> Iterator[Reader]:
    # Readers are imported when an input needs them: each costs start-up time.
    with ExitStack() as resources:
        if source.is_url:
            if not settings.fetch and refanged(source.name) != source.name:
                raise InputError("is a defanged URL, and is fetched only with --fetch")
            yield urls.Urls([(1, refanged(source.name))], "url", settings, counts)
        elif is_repository(source.path):
            from threatsift.inputs.commits.repository import Repository

            yield Repository(Path(source.path), settings.range, counts, resources)
        else:
            stream = resources.enter_context(open_stream(source.path, counts.on_bytes))
            yield _binary(stream, counts) or _text(stream, source, settings, counts, resources)


def _binary(stream: Stream, counts: ReadCounts) -> Reader | None:
    magic = stream.peek(5)
    if magic[:4] in CAPTURE_FORMATS:
        from threatsift.inputs.captures import Capture

        return Capture(stream, CAPTURE_FORMATS[magic[:4]], counts)
    return saved.Warc(stream, counts) if magic == b"WARC/" else None


def _text(stream: Stream, source: Source, settings: Settings, counts: ReadCounts, resources: ExitStack) -> Reader:
    if saved.is_page(head := stream.peek(HEAD_BYTES), source.name):
        return saved.PageFile(stream, source.name, counts)
    if not head:
        raise UnknownFormatError("is empty")
    for prefix, advice in _ADVICE.items():
        if head.startswith(prefix):
            raise UnknownFormatError(advice)
    if head.startswith(codecs.BOM_UTF8):
        stream.skip(3)
        head = head[3:]
    from threatsift.inputs.commits.patch_files import PatchFile, is_patch

    if not head.startswith(b"PAR1") and is_patch(head):
        return PatchFile(stream, source.name, counts)
    if urls.is_url_list(head):
        if not settings.fetch or source.folder:
            raise UnknownFormatError("is a list of URLs, which is fetched only if it is named and --fetch is given")
        if len(listing := stream.read(_MAX_LIST_BYTES + 1)) > _MAX_LIST_BYTES:
            raise InputError(f"is a list of URLs longer than {_MAX_LIST_BYTES >> 20} MB")
        return urls.Urls(urls.listed_urls(listing.decode(errors="replace")), "url-list", settings, counts)
    return table_reader(stream, settings, counts, resources)


def table_reader(stream: Stream, settings: Settings, counts: ReadCounts, resources: ExitStack) -> Reader:
    from threatsift.inputs.commits.tables import CommitTable
    from threatsift.inputs.logs.dialects import find_dialect
    from threatsift.inputs.logs.reading import FlowLog
    from threatsift.inputs.table_reader import TableReader
    from threatsift.inputs.tables.opening import open_table

    table = open_table(stream, counts, resources)
    if table is None:
        raise UnknownFormatError("is of an unknown format: not a capture, table, patch or page")
    if saved.PageTable.fits(table):
        return saved.PageTable(table)
    if CommitTable.fits(table):
        return CommitTable(table)
    dialect = find_dialect(table, settings)
    return TableReader(table, FlowLog(table, dialect) if dialect else None, settings)
