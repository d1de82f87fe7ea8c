"""Opening a source as the kind of input that its content shows it to be."""

import codecs
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from threatsift.errors import InputError, UnknownFormatError
from threatsift.inputs.interface import Input, ReadOptions
from threatsift.inputs.pages import saved, urls
from threatsift.inputs.sources import Source, is_repository
from threatsift.inputs.streams import HEAD_BYTES, Stream, open_stream
from threatsift.inputs.tally import Tally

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
def open_input(source: Source, options: ReadOptions, tally: Tally) -> Iterator[Input]:
    # Readers are imported when an input needs them: each costs start-up time.
    with ExitStack() as resources:
        if source.is_url:
            if not options.fetch and urls.refanged(source.name) != source.name:
                raise InputError("is a defanged URL, and is fetched only with --fetch")
            yield urls.Urls([(1, urls.refanged(source.name))], "url", options, tally)
        elif is_repository(source.path):
            from threatsift.inputs.commits.repository import Repository

            yield Repository(Path(source.path), options.range, tally, resources)
        else:
            stream = resources.enter_context(open_stream(source.path, tally.on_bytes))
            yield _binary(stream, tally) or _text(stream, source, options, tally, resources)


def _binary(stream: Stream, tally: Tally) -> Input | None:
    magic = stream.peek(5)
    if magic[:4] in CAPTURE_FORMATS:
        from threatsift.inputs.captures import Capture

        return Capture(stream, CAPTURE_FORMATS[magic[:4]], tally)
    return saved.Warc(stream, tally) if magic == b"WARC/" else None


def _text(stream: Stream, source: Source, options: ReadOptions, tally: Tally, resources: ExitStack) -> Input:
    if saved.is_page(head := stream.peek(HEAD_BYTES), source.name):
        return saved.PageFile(stream, source.name, tally)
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
        return PatchFile(stream, source.name, tally)
    if urls.is_url_list(head):
        if not options.fetch or source.folder:
            raise UnknownFormatError("is a list of URLs, which is fetched only if it is named and --fetch is given")
        if len(listing := stream.read(_MAX_LIST_BYTES + 1)) > _MAX_LIST_BYTES:
            raise InputError(f"is a list of URLs longer than {_MAX_LIST_BYTES >> 20} MB")
        return urls.Urls(urls.listed_urls(listing.decode(errors="replace")), "url-list", options, tally)
    return table_input(stream, options, tally, resources)


def table_input(stream: Stream, options: ReadOptions, tally: Tally, resources: ExitStack) -> Input:
    from threatsift.inputs.commits.tables import CommitTable
    from threatsift.inputs.flow_logs.reading import FlowLog, find_dialect
    from threatsift.inputs.table_input import TableInput
    from threatsift.inputs.tables.opening import open_table

    table = open_table(stream, tally, resources)
    if table is None:
        raise UnknownFormatError("is of an unknown format: not a capture, table, patch or page")
    if saved.PageTable.fits(table):
        return saved.PageTable(table)
    if CommitTable.fits(table):
        return CommitTable(table)
    dialect = find_dialect(table, options)
    return TableInput(table, FlowLog(table, dialect) if dialect else None, options)
