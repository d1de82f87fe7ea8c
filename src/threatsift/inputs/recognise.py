"""Opening a source as the kind of input that its content shows it to be."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from threatsift.errors import IndicatorListError, InputError, UnknownFormatError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.indicators.recognising import ADVICE, is_indicator_list
from threatsift.inputs.interface import Reader
from threatsift.inputs.logs.nfdump import nfcapd
from threatsift.inputs.lookalikes import CAPTURE_FORMATS, is_cut_capture, is_meant_as_log, is_tar
from threatsift.inputs.mail import recognising as mail
from threatsift.inputs.pages import saved
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import HEAD_BYTES, Stream, convert_to_utf8
from threatsift.records.settings import Settings

_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"
_EVTX_MAGIC = b"ElfFile\0"
_SHOWN_BYTES = 8192
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")
# Formats that may hold traffic, and are not read.
_ADVICE = {
    b"7z\xbc\xaf\x27\x1c": "is a 7z archive; unpack it first",
    b"Rar!\x1a\x07": "is a RAR archive; unpack it first",
    b"MSCF\0\0\0\0": "is a cabinet archive; unpack it first",
    b"\x04\x22\x4d\x18": "is compressed with LZ4; pipe it in with lz4cat",
    b"LZIP\x01": "is compressed with lzip; pipe it in with `lzip -dc`",
    b"\x89LZO\0": "is compressed with lzop; pipe it in with `lzop -dc`",
    b"\x1f\x9d": "is compressed with compress; pipe it in with zcat",
    b"\x78\x9f\x3e\x22": "is a winmail.dat, which is not read; unpack it with tnef, or save the message as .msg",
    b"snoop\0\0\0": "is a snoop capture; convert it with editcap",
    b"GMBU": "is a Network Monitor capture; convert it with editcap",
    b"\x0c\xa5": "is an nfdump file of a layout that is not known; export it with `nfdump -r FILE -o csv`",
}


@contextmanager
def open_reader(source: Source, settings: Settings, counts: ReadCounts) -> Iterator[Reader]:
    """Open a source, and yield the reader of the kind of input that it is."""
    # Readers are imported when an input needs them: each costs start-up time.
    with ExitStack() as resources:
        if source.is_url:
            from threatsift.inputs.pages.urls import Urls

            yield Urls.of_argument(source.name, settings, counts)
        elif source.is_repository:
            from threatsift.inputs.commits.repository import Repository

            yield Repository(Path(source.path), settings.range, counts, resources)
        else:
            stream = resources.enter_context(source.open(counts.on_bytes))
            counts.written_s = source.find_date()
            if nfcapd.is_nfcapd(stream.peek(4)):
                stream = nfcapd.export_flows(stream, resources)
            try:
                reader = _open_binary(stream, source, settings, counts, resources) or _open_text(
                    stream, source, settings, counts, resources
                )
            except UnknownFormatError:
                stream.raise_damage()
                raise
            yield reader


def _open_binary(
    stream: Stream, source: Source, settings: Settings, counts: ReadCounts, resources: ExitStack
) -> Reader | None:
    magic = stream.peek(8)
    if magic[:4] in CAPTURE_FORMATS and settings.exports is not False:
        from threatsift.inputs.flow_export.recognising import begins_with_export

        if settings.exports or begins_with_export(stream, CAPTURE_FORMATS[magic[:4]]):
            from threatsift.inputs.flow_export.captures import ExportCapture

            return ExportCapture(stream, CAPTURE_FORMATS[magic[:4]], counts, settings)
    if magic[:4] in CAPTURE_FORMATS:
        from threatsift.inputs.captures import Capture

        return Capture(stream, CAPTURE_FORMATS[magic[:4]], counts)
    if is_tar(stream.peek(512)):
        from threatsift.inputs.containers.tars import Tar

        return Tar(stream, source)
    if magic.startswith(_ZIP_MAGICS):
        from threatsift.inputs.containers.zips import Zip

        return Zip(stream, source, resources)
    if magic == _EVTX_MAGIC:
        from threatsift.inputs.logs.described.recognising import open_evtx

        return open_evtx(stream, settings, counts, resources)
    if magic.startswith(b"WARC/"):
        return saved.Warc(stream, counts)
    if magic.startswith(_OFFICE_MAGIC):
        from threatsift.inputs.mail.limits import MAX_MESSAGE_BYTES

        # Such a file may keep its directory at its end.
        if mail.is_outlook_message(stream.peek(MAX_MESSAGE_BYTES), source.name):
            from threatsift.inputs.mail.reader import MailFile

            return MailFile(stream, source.name, counts)
        raise UnknownFormatError("is an Office document; save the sheet as CSV")
    for prefix, advice in _ADVICE.items():
        if magic.startswith(prefix):
            raise InputError(advice)
    head = b"" if magic.startswith(b"PAR1") else stream.peek(HEAD_BYTES)
    if b"\0" in head and is_cut_capture(head):
        raise InputError("holds packets but no pcap or pcapng header; if a capture was split, join the pieces with cat")
    if source.content and source.name.endswith(("/.git/HEAD", "!.git/HEAD")) and not source.in_checkout:
        raise InputError("is part of a git repository, whose history is read only once it is unpacked")
    return None


def _open_text(stream: Stream, source: Source, settings: Settings, counts: ReadCounts, resources: ExitStack) -> Reader:
    # A message comes first, since its body may be HTML.
    head = stream.peek(HEAD_BYTES)
    text = mail.convert_to_utf8(head)
    if mail.is_message(text) and not mail.is_patch_series(text):
        from threatsift.inputs.mail.reader import MailFile
        from threatsift.inputs.mail.saved_pages import SavedPage

        return (SavedPage if mail.is_saved_page(text, source.name) else MailFile)(
            convert_to_utf8(stream), source.name, counts
        )
    # A page keeps its bytes, since it may name its own encoding.
    if saved.is_page(head, source.name):
        return saved.PageFile(stream, source.name, counts)
    stream.skip_zeros()  # logrotate's copytruncate leaves them where the earlier lines were
    stream = convert_to_utf8(stream)
    head = stream.peek(HEAD_BYTES)
    try:
        reader = _open_decoded(stream, head, source, settings, counts, resources)
    except InputError as error:
        if is_indicator_list(head):
            raise IndicatorListError(ADVICE) from None
        if type(error) is UnknownFormatError and is_meant_as_log(source.name, head, (), source.in_checkout):
            raise InputError(f"looks like a log, but {error}") from None
        raise
    may_be_a_feed = reader.table and (reader.offer().problem or "urls" in reader.offer().kinds)
    if may_be_a_feed and not settings.models and "url" not in settings.detectors and is_indicator_list(head):
        raise IndicatorListError(ADVICE)
    if reader.table and source.folder:
        reader.must_be_read = is_meant_as_log(source.name, head, reader.table.columns, source.in_checkout)
    return reader


def _open_decoded(
    stream: Stream, head: bytes, source: Source, settings: Settings, counts: ReadCounts, resources: ExitStack
) -> Reader:
    if not head:
        raise UnknownFormatError("is empty")
    from threatsift.inputs.commits.patch_files import PatchFile, is_patch

    if not head.startswith(b"PAR1") and is_patch(head):
        return PatchFile(stream, source.name, counts)
    from threatsift.inputs.pages.urls import Urls, is_url_list

    # What is found in a folder or an archive may have been put there to be fetched.
    settings = replace(settings, fetch=settings.fetch and not source.folder)
    if is_url_list(head, not source.folder, settings.fetch):
        return Urls.of_list(stream, settings, counts)
    return choose_table_reader(stream, settings, counts, resources)


def choose_table_reader(stream: Stream, settings: Settings, counts: ReadCounts, resources: ExitStack) -> Reader:
    """Open a log or a table with the first reader that knows its lines or its columns."""
    from threatsift.inputs.commits.tables import CommitTable
    from threatsift.inputs.logs.described.description import load_bundled
    from threatsift.inputs.logs.described.recognising import find_table_log, load_own, point_to_option
    from threatsift.inputs.logs.opening import find_plain_log, find_vendor_log, open_log
    from threatsift.inputs.pages.url_tables import UrlTable
    from threatsift.inputs.table_reader import TableReader

    head = stream.peek(_SHOWN_BYTES)
    table = open_log(stream, settings, counts, resources)
    if isinstance(table, Reader):
        return table
    if table is None:
        advice = point_to_option(head, settings)
        raise UnknownFormatError(f"is of an unknown format: not a capture, table, patch or page{advice}")
    described = find_table_log(table, settings, load_own(settings.log_format))
    if described:
        return described
    if saved.PageTable.fits(table):
        return saved.PageTable(table)
    if CommitTable.fits(table):
        return CommitTable(table)
    log = find_vendor_log(table, settings)
    described = None if log else find_table_log(table, settings, load_bundled())
    if described:
        return described
    log = log or find_plain_log(table, settings)
    if not log and UrlTable.fits(table):
        return UrlTable(table, settings)
    return TableReader(table, log, settings, point_to_option(head, settings))
