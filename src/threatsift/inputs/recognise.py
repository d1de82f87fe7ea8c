"""Opening a source as the kind of input that its content shows it to be."""

import codecs
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from threatsift.errors import UnknownFormatError
from threatsift.inputs.interface import Input, ReadOptions, Tally
from threatsift.inputs.sources import is_repository
from threatsift.inputs.streams import HEAD_BYTES, Stream, open_stream

_CAPTURE_FORMATS = {
    b"\xd4\xc3\xb2\xa1": "pcap",
    b"\xa1\xb2\xc3\xd4": "pcap",
    b"\x4d\x3c\xb2\xa1": "pcap",
    b"\xa1\xb2\x3c\x4d": "pcap",
    b"\x0a\x0d\x0d\x0a": "pcapng",
}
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
def open_input(source: str, options: ReadOptions, tally: Tally) -> Iterator[Input]:
    with ExitStack() as resources:
        if is_repository(source):
            from threatsift.inputs.commits.repository import Repository

            yield Repository(Path(source), options.range, tally, resources)
        else:
            stream = resources.enter_context(open_stream(source, tally.on_bytes))
            yield _recognise(stream, source, options, tally, resources)


def _recognise(stream: Stream, name: str, options: ReadOptions, tally: Tally, resources: ExitStack) -> Input:
    # Readers are imported when an input needs them: each costs start-up time.
    magic = stream.peek(8)
    if not magic:
        raise UnknownFormatError("is empty")
    if magic[:4] in _CAPTURE_FORMATS:
        from threatsift.inputs.captures import Capture

        return Capture(stream, _CAPTURE_FORMATS[magic[:4]], tally)
    for prefix, advice in _ADVICE.items():
        if magic.startswith(prefix):
            raise UnknownFormatError(advice)

    from threatsift.inputs.commits.patch_files import PatchFile, is_patch

    if stream.peek(3) == codecs.BOM_UTF8:
        stream.skip(3)
    if not magic.startswith(b"PAR1") and is_patch(stream.peek(HEAD_BYTES)):
        return PatchFile(stream, name, tally)
    return _table(stream, options, tally, resources)


def _table(stream: Stream, options: ReadOptions, tally: Tally, resources: ExitStack) -> Input:
    from threatsift.inputs.commits.tables import CommitTable
    from threatsift.inputs.flow_logs.reading import FlowLog, find_dialect
    from threatsift.inputs.table_input import TableInput
    from threatsift.inputs.tables.opening import open_table

    table = open_table(stream, tally, resources)
    if table is None:
        raise UnknownFormatError("is of an unknown format: not a capture, table, patch or page")
    if CommitTable.fits(table):
        return CommitTable(table)
    dialect = find_dialect(table, options)
    return TableInput(table, FlowLog(table, dialect) if dialect else None, options)
