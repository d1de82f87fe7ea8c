"""What is done with each fuzzed input. Any exception is a find, since bad input must become a report."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import tarfile
import tempfile
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from random import Random
from unittest.mock import patch

import polars as pl

import threatsift
from tests.detectors.page.test_scripts import ENCODINGS
from tests.fuzzing import plain_kernels, seeds
from tests.fuzzing.seeds import CUT, FROM_SERVER, IS_UDP, LATER, NEXT, ON_PORT_53
from tests.support import ROOT
from tests.synthetic import event_logs, exports, frames, mails, repositories
from tests.traffic.protocols.streams import ACK, batches, datagram, segment
from tests.traffic.protocols.test_quic import initial
from threatsift._util.markup import find_excess
from threatsift.detectors.page.attacks.concealment import find_redirect
from threatsift.detectors.page.attacks.rules import find_behaviours
from threatsift.detectors.page.attacks.seen import Seen
from threatsift.detectors.page.parsing.document import parse_with_scripts
from threatsift.detectors.page.parsing.loads import find_rare_loads
from threatsift.detectors.page.parsing.structure import read_structure
from threatsift.detectors.patch.advisories import references
from threatsift.detectors.patch.advisories.versions import Releases
from threatsift.detectors.patch.advisories.words import Query
from threatsift.errors import InputError, UsageError
from threatsift.inputs.advisories.files import read_advisories
from threatsift.inputs.commits.git import Git
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.indicators.loading import read_list
from threatsift.inputs.logs.described.recognising import load_own
from threatsift.inputs.logs.zeek import log as zeek_log
from threatsift.inputs.logs.zeek.regular import read_regular_flows
from threatsift.inputs.logs.zeek.tsv import CONN_HEADER
from threatsift.inputs.mail.reader import MailFile
from threatsift.inputs.mail.saved_pages import SavedPage
from threatsift.inputs.members import read_each
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.source_trees.debian import apply_series
from threatsift.inputs.source_trees.trees import read_archive
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import Stream
from threatsift.output.wording.mark_text import describe_mark
from threatsift.records.batches import EventBatch, PacketBatch
from threatsift.records.needs import Needs
from threatsift.records.pages import Page
from threatsift.records.settings import Settings
from threatsift.server.scanning.jobs import Job
from threatsift.server.scanning.judging import judge_jobs
from threatsift.traffic.events import SCHEMAS
from threatsift.traffic.flows import slices as windows
from threatsift.traffic.flows.meter import FlowMeter
from threatsift.traffic.flows.pairing import Pairer
from threatsift.traffic.protocols import decoder, streams
from threatsift.triage.allow_list import AllowList

_SCRATCH = tempfile.TemporaryDirectory(prefix="threatsift-fuzz-")
INPUT = Path(_SCRATCH.name) / "input"
LINK_TYPES = (1, 0, 9, 51, 101, 113, 239, 276)
_IRREGULAR = "left to the general reader"
_VARIANTS = 300
_EDGES = (b"", b"\0", b"\1", b"\x7f", b"\x80", b"\xc0", b"\xff", b"\n", bytes(2), b"\xff" * 2, b"\xff" * 4, b"\xff" * 8)


@contextmanager
def raising_faults():
    """The product turns even its own faults into reports, which would hide them from the fuzzer."""

    def raise_again(error):
        raise error

    with (
        patch("threatsift.inputs.open_source.describe_fault", raise_again),
        patch("threatsift.server.scanning.judging.describe_fault", raise_again),
    ):
        yield


def _all_batches(opened):
    return opened.read_batches(Needs.of(*opened.offer().kinds))


def with_variants(data):
    """The input, and changed copies to read in the same batch. Compiled, hundreds cost little more than one."""
    yield data
    random = Random(data)
    for _ in range(0 if plain_kernels.is_installed() or not data else _VARIANTS):
        changed = bytearray(data)
        for _ in range(random.randint(1, 3)):
            at, start = random.randrange(len(data)), random.randrange(len(data))
            near = bytes([(data[at] + random.randint(-8, 8)) % 256])
            new = random.choice([near, random.randbytes(1), random.choice(_EDGES), data[start : start + 8]])
            changed[at : at + random.choice([len(new)] * 5 + [0, 8, len(data)])] = new
        yield bytes(changed)


def read_capture(data):
    INPUT.write_bytes(data)
    meter = FlowMeter(max_flows=4)
    with OpenSource(Source(str(INPUT)), Settings()) as opened:
        if opened.reader and opened.reader.format in ("pcap", "pcapng"):
            for batch in opened.read_batches(Needs.of("packets")):
                assert isinstance(batch, PacketBatch)
                windows.slice_packets(batch.packets)
                list(meter.update(batch.packets))


def decode_frame(data):
    link_type = LINK_TYPES[data[0] % len(LINK_TYPES)] if data else 1
    read_capture(frames.pcap([data[1:], *with_variants(data[1:])], link_type))


def _conversation(data, client_port):
    """The time and the frame of each packet that `seeds.packet` has written."""
    time, sent = 1, {}
    for flags, shift, *payload in (part for part in data.split(NEXT) if len(part) >= 2):
        payload, port, from_server = bytes(payload), 53 if flags & ON_PORT_53 else 8000, flags & FROM_SERVER
        at = sent.get((port, from_server), 0) + (shift ^ 128) - 128
        sent[port, from_server] = at + len(payload)
        if flags & IS_UDP:
            frame = datagram(payload, *(port, client_port)[:: 1 if from_server else -1])
        else:
            frame = segment(payload, at, port, from_server, ACK | flags & 7, client_port)
        time += 40 if flags & LATER else 0.01
        yield time, frame[: -5 if flags & CUT else None]


def events_in(conversations):
    timed = [packet for port, each in enumerate(conversations, 40_000) for packet in _conversation(each, port)]
    times, packets = [time for time, _ in timed], [frame for _, frame in timed]
    # A small table overflows, and is quick to look through.
    with patch.object(decoder, "create_streams", lambda size: streams.create_streams(streams.WAYS)):
        found = batches(packets, ["dns", "http", "tls"], times_s=times)
    return [batch for batch in found if isinstance(batch, EventBatch)]


def decode_conversation(data):
    assert all(batch.events.schema == pl.Schema(SCHEMAS[batch.kind]) for batch in events_in(with_variants(data)))


def decode_quic_frames(data):
    """As the frames of a packet that decrypts, and as a datagram of its own."""
    batches([initial(data[:1400]), datagram(b"\xc0\0\0\0\1" + data[:1400], 50_001, 443)], ["tls"])


def decode_windows(data):
    """Each packet begins with the byte that picks its port."""
    packets = []
    for client_port, variant in enumerate(islice(with_variants(data), 20), 40_000):
        sent = Counter()
        for part in filter(None, variant.split(NEXT)):
            (port, from_server), payload = seeds.WINDOWS_PORTS[part[0] % len(seeds.WINDOWS_PORTS)], part[1:]
            if port in (67, 137, 138):
                packets.append(datagram(payload, port, port))
            else:
                packets.append(segment(payload, sent[port, from_server], port, from_server, client_port=client_port))
                sent[port, from_server] += len(payload)
    found = batches(packets, ["smb", "rpc", "kerberos", "ntlm", "leases", "downloads"])
    assert all(each.events.schema == pl.Schema(SCHEMAS[each.kind]) for each in found if isinstance(each, EventBatch))


def collect(data):
    datagrams = [
        frames.ethernet(frames.ipv4(frames.udp(_with_length(payload), dport=2055), src=exporter))
        for exporter, each in enumerate(with_variants(data), 0x0A000001)
        for payload in each.split(NEXT)
    ]
    INPUT.write_bytes(frames.pcap(datagrams, times_s=[exports.EXPORT_S] * len(datagrams)))
    with OpenSource(Source(str(INPUT)), Settings(exports=True)) as opened:
        for batch in _all_batches(opened):
            if not plain_kernels.is_installed():  # slow, and no guide to the fuzzer
                windows.slice_flows(Pairer().update(batch.flows), 1)


def _with_length(payload):
    """Few changes to an IPFIX message would leave its length right."""
    return payload[:2] + len(payload).to_bytes(2) + payload[4:] if payload.startswith(b"\0\x0a") else payload


def read_input(data, **options):
    """Through the readers, and no detector."""
    INPUT.write_bytes(data)
    assert list(read_each(Source(str(INPUT)), partial(OpenSource, settings=Settings(**options)), _read_whole))


def _read_whole(opened):
    list(_all_batches(opened))
    yield opened.report()


def read_own_format(data):
    """A description as `--log-format` takes it, and then a log."""
    description, _, log = data.partition(NEXT)
    path = INPUT.with_name("format.toml")
    path.write_bytes(description)
    load_own.cache_clear()
    with suppress(UsageError):
        load_own((str(path),))
        read_input(log, log_format=(str(path),))


def read_evtx(data):
    read_input(event_logs.pad_evtx(data))


def unpack(data):
    """The first byte picks a layer to put around the rest, since checksums would stop a change on its way in."""
    layers = (bytes, _with_checksums, gzip.compress, bz2.compress, partial(lzma.compress, preset=0), _zipped)
    read_input(layers[data[0] % len(layers) if data else 0](data[1:]))


def _zipped(data):
    return mails.zipped({"member": data})


def _with_checksums(tar):
    blocks = [bytearray(tar[at : at + 512]) for at in range(0, len(tar), 512)]
    for block in blocks:
        if block[257:262] == b"ustar":
            block[148:156] = b"%06o\0 " % sum(block[:148] + b" " * 8 + block[156:])
    return b"".join(blocks)


def read_zeek_rows(data):
    """The kernel for regular rows must give what the general reader does."""
    INPUT.write_bytes(b"#path\tconn\n" + CONN_HEADER + data)
    flows, report = _zeek_flows(_only_regular)
    assert report.message == _IRREGULAR or _zeek_flows(lambda *arguments: None) == (flows, report)


def _only_regular(*arguments):
    if (flows := read_regular_flows(*arguments)) is None:
        raise InputError(_IRREGULAR)
    return flows


def _zeek_flows(shortcut):
    with patch.object(zeek_log, "read_regular_flows", shortcut), OpenSource(Source(str(INPUT)), Settings()) as opened:
        return [batch.flows.to_dicts() for batch in opened.read_batches(Needs.of("flows"))], opened.report()


def read_indicators(data):
    INPUT.write_bytes(data)
    with suppress(UsageError):
        assert read_list(str(INPUT))[0].height


def read_osv(data):
    """As JSON and as YAML, which only a file's name tells apart."""
    paths = INPUT, INPUT.with_suffix(".yaml")
    for path in paths:
        path.write_bytes(data)
    for record in (record for path in paths for record in read_advisories(str(path)).by_id.values()):
        assert Query.read(record).flaw_id and re.compile(references.cite_names(record.names))
        assert all(re.compile(each.pattern) for each in references.list_citations(record, {"demo"}))
        Releases(each.fixed or "" for each in record.ranges).find_next(record.summary)


@cache
def _find_alerts():
    return list(threatsift.scan(*(ROOT / "examples" / name for name in ("beacon.conn.json", "links.txt"))))


def read_allow_list(data):
    INPUT.write_bytes(data)
    with suppress(UsageError):
        allowed = AllowList(str(INPUT))
        assert all(allowed.find_entry(each) != "" for each in _find_alerts())


@cache
def _store_alert():
    folder = INPUT.with_name("state")
    return folder, next(threatsift.scan(ROOT / "examples/beacon.conn.json", state=folder)).id


def mark(data):
    """A mark's expiry, its note, and an id in place of the alert's, as they come from a command line."""
    folder, alert = _store_alert()
    until, note, id, *_ = *(part.decode(errors="surrogateescape") for part in data.split(NEXT)), "", ""
    with suppress(UsageError):
        marks = threatsift.mark(id or alert, "malicious", state=folder, note=note or None, until=until or None)
        assert all(describe_mark(each).isprintable() for each in marks)
        assert all(each.to_record() for each in threatsift.cases(state=folder))
        return marks


@cache
def _open_git():
    repositories.project(INPUT.with_name("project"))
    return Git(INPUT.with_name("project"), Path(tempfile.mkdtemp(dir=INPUT.parent)))


def read_source_package(data):
    """A tarball as `--against` takes it. The `archives` target tries the tar format itself."""
    series, change, name, *_ = *data.split(NEXT), b"", b""
    files = {
        name.decode(errors="surrogateescape"): b"old\n",
        "debian/patches/series": series,
        "debian/patches/fix": change,
    }
    with tarfile.open(INPUT, "w") as archive:
        for path, content in files.items():
            header = tarfile.TarInfo(f"demo/{path}")
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    with suppress(InputError), ExitStack() as resources:
        tree = read_archive(INPUT, resources)
        apply_series(tree, _open_git())
        return {path: tree.read(path) for path in tree}


def judge_uploads(data):
    """Uploads that share a scan must each get the answer that they get alone."""
    jobs = []
    for body in data.split(NEXT)[:4]:
        path = INPUT.with_name(f"upload-{len(jobs)}")
        path.write_bytes(body)
        jobs.append(Job(f"upload-{hashlib.sha256(body).hexdigest()[:12]}", str(path), len(body), True, can_share=True))

    def answer(some):
        results = judge_jobs(some, Settings(), lambda share: None)
        return [(each.verdict, each.status, [found.to_record() for found in each.findings]) for each in results]

    assert answer(jobs) == [answer([job])[0] for job in jobs]


def read_mail(data):
    for kind in (MailFile, SavedPage):
        with suppress(InputError):
            list(kind(Stream(iter([data])), "input", ReadCounts()).read(Needs.of("mails", "pages")))


def parse_here(parser, data, cpu_seconds):
    """It stands in for the child process, which the fuzzer cannot see into. Only a library may fail on bad input."""
    try:
        return parser(data)
    except Exception as error:
        failed_in = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
        if "threatsift" in failed_in.parts and not isinstance(error, InputError):
            raise
        raise InputError("cannot be parsed") from None


def read_attachment(data):
    """A document, a picture or an Outlook message, whichever its content makes it."""
    with patch("threatsift.inputs.mail.limits.run_sandboxed", parse_here):
        scan(bytes(mails.message(files=[("file", "application/octet-stream", data)])))


def unwrap_scripts(data):
    """The first byte picks an encoding to put around the page."""
    encodings = [str, *ENCODINGS.values()]
    html = encodings[data[0] % len(encodings) if data else 0](data[1:].decode(errors="replace"))
    if not find_excess(html):
        document = parse_with_scripts(Page("", html))
        structure = read_structure(document)
        find_redirect(document, structure)
        assert all(each.reason for each in find_behaviours(Seen(document, structure, document.own_words)))
        assert all(load.host for load in find_rare_loads(document, structure))


def scan(data):
    INPUT.write_bytes(data)
    for finding in threatsift.scan(INPUT, include_all=True, on_input=lambda report: None):
        assert 0 <= finding.score <= 1 and finding.to_record()


TARGETS = {
    "pcap": (read_capture, seeds.pcaps),
    "pcapng": (read_capture, seeds.pcapngs),
    "packets": (decode_frame, seeds.link_frames),
    "dns": (decode_conversation, seeds.dns),
    "http": (decode_conversation, seeds.http),
    "tls": (decode_conversation, seeds.tls),
    "quic": (decode_quic_frames, seeds.quic_frames),
    "windows": (decode_windows, seeds.windows),
    "exports": (collect, seeds.flow_exports),
    "archives": (unpack, seeds.archives),
    "zeek": (read_zeek_rows, seeds.zeek_rows),
    "access": (read_input, seeds.access_logs),
    "described": (read_input, seeds.described_logs),
    "formats": (read_own_format, seeds.own_formats),
    "evtx": (read_evtx, seeds.windows_event_logs),
    "allow-lists": (read_allow_list, seeds.allow_lists),
    "marks": (mark, seeds.marks),
    "packages": (read_source_package, seeds.source_packages),
    "uploads": (judge_uploads, seeds.uploads),
    "indicators": (read_indicators, seeds.indicator_lists),
    "advisories": (read_osv, seeds.advisories),
    "mail": (read_mail, seeds.messages),
    "senders": (scan, seeds.sender_headers),
    "documents": (read_attachment, seeds.attachments),
    "calendars": (read_attachment, seeds.calendars),
    "outlook": (read_attachment, seeds.outlook_messages),
    "scripts": (unwrap_scripts, seeds.scripted_pages),
    "logs": (scan, seeds.logs),
    "diffs": (scan, seeds.diffs),
}
