"""Fuzzing our parsers with atheris: `make fuzz`.

Any exception is a find, since bad input must become a report. Atheris cannot see into compiled kernels,
so they are reached through varied seeds, and run with Numba's bounds checks on.
"""

import inspect
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

import threatsift
from tests.support import ROOT, read_flows
from tests.synthetic import exports, frames, mails, scenarios
from tests.synthetic.beacons import beacon
from tests.synthetic.captures import write_pcap
from tests.synthetic.payloads import ANSWER, CHAIN, REQUEST, RESPONSE, SERVER_HELLO, client_hello, record, sized
from tests.synthetic.tables import cic_table
from tests.traffic.protocols.streams import batches, datagram, opening, segment
from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.mail.reader import MailFile, SavedPage
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import Stream
from threatsift.records.batches import PacketBatch
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.traffic import windows
from threatsift.traffic.meter import FlowMeter
from threatsift.traffic.pairing import Pairer

SCRATCH = Path(tempfile.mkdtemp(prefix="threatsift-fuzz-"))
INPUT = SCRATCH / "input"
LINK_TYPES = (1, 0, 9, 51, 101, 113, 239, 276)


def seed_frames():
    answer = frames.ipv4(frames.udp(ANSWER, 53, 4000))
    greeting = frames.ipv4(frames.tcp(0x18, client_hello("www.example.org")), 6)
    inner = frames.ethernet(frames.ipv4(frames.tcp(0x18, REQUEST), 6))
    return [
        frames.ethernet(answer),
        frames.ethernet(greeting),
        frames.ethernet(b"\0\1\x81\0\0\2\x08\0" + answer, 0x88A8),
        frames.ethernet(b"\0\0\1\x40" + answer, 0x8847),
        frames.ethernet(b"\x11\0\0\1\0\x40\0\x21" + answer, 0x8864),
        frames.ethernet(frames.ipv4(frames.udp(b"\x08" + bytes(7) + inner, dport=4789))),
        frames.ethernet(frames.ipv4(b"\x10\0\x88\xbe" + bytes(12) + inner, 47)),
        frames.ethernet(frames.ipv6(b"\x2c" + bytes(7) + b"\x11\0\0\1\0\0\0\7" + frames.udp(), 0), 0x86DD),
        frames.ethernet(frames.ipv4(frames.udp(), fragment=0x2000)),
    ]


def seed_logs():
    rows = beacon(6)
    flows = read_flows(write_pcap(INPUT, scenarios.office(1)))[0]
    texts = [rows.write_ndjson(), rows.write_json(), rows.write_csv(separator="|"), flows.write_csv()]
    texts += ["#separator \\x09\n#fields\t" + rows.write_csv(separator="\t"), cic_table(5).write_csv()]
    texts += [
        "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes\n"
        "2026/01/05 10:00:00.5,1.5,tcp,10.0.0.1,1025,->,192.0.2.1,80,FSPA_FSPA,10,900,400\n",
        "ts,te,td,sa,da,sp,dp,pr,flg,ipkt,ibyt\n"
        "2026-01-05 10:00:00,2026-01-05 10:00:01,1.0,10.0.0.1,192.0.2.1,1025,80,TCP,...AP.SF,5,400\n",
        '"No.","Time","Source","Destination","Protocol","Length","Info"\n'
        '"1","0.5","10.0.0.1","192.0.2.1","TCP","66","1025 > 80 [SYN] Seq=0 Win=8192 Len=0"\n',
        '{"timestamp":"2026-01-05T10:00:00.5+0000","event_type":"flow","src_ip":"10.0.0.1","src_port":1025,'
        '"dest_ip":"192.0.2.1","dest_port":80,"proto":"TCP","flow":{"pkts_toserver":5,"pkts_toclient":4,'
        '"bytes_toserver":400,"bytes_toclient":500,"start":"2026-01-05T10:00:00.5+0000",'
        '"end":"2026-01-05T10:00:01.5+0000"},"tcp":{"tcp_flags_ts":"1b","tcp_flags_tc":"1b"}}\n',
    ]
    return [text.encode() for text in texts]


def seed_diffs():
    mail = (ROOT / "examples/fix.patch").read_bytes()
    diff = mail[mail.index(b"diff --git") :]
    encoded = mail.replace(b"Subject:", b"Content-Transfer-Encoding: quoted-printable\nSubject: =?utf-8?q?a=C3=BC?=")
    return [mail, encoded + mail, diff, b"commit " + b"a" * 40 + b"\nAuthor: A\n\n    Fix CVE-2026-1234\n\n" + diff]


def read_capture(data):
    INPUT.write_bytes(data)
    meter = FlowMeter(max_flows=4)
    with OpenSource(Source(str(INPUT)), Settings()) as opened:
        if opened.reader and opened.reader.format in ("pcap", "pcapng"):
            for batch in opened.batches(Needs.of(*opened.offer().kinds)):
                if isinstance(batch, PacketBatch):
                    windows.packet_slices(batch.packets)
                    list(meter.update(batch.packets))


def decode_frame(data):
    read_capture(frames.pcap([data[1:]] * 2, LINK_TYPES[data[0] % len(LINK_TYPES)] if data else 1))


def decode_payload(data):
    """As a datagram, and as two segments on the port of DNS, where every protocol is tried."""
    cut, payload = data[0] if data else 0, data[1:]
    packets = [opening(port=53), segment(payload[cut:], cut, 53), segment(payload[:cut], 0, 53), datagram(payload)]
    batches(packets, ["dns", "http", "tls"])


def seed_payloads():
    messages = [ANSWER, sized(ANSWER, 2), REQUEST, RESPONSE, client_hello("a.example"), record(SERVER_HELLO + CHAIN)]
    return [b"\x14" + message for message in messages]


def collect(data):
    """Datagrams, each behind its length, so that templates and data meet."""
    payloads = []
    while len(data) > 2:
        end = 2 + int.from_bytes(data[:2])
        payloads, data = [*payloads, data[2:end]], data[end:]
    INPUT.write_bytes(exports.capture(payloads))
    with OpenSource(Source(str(INPUT)), Settings(exports=True)) as opened, suppress(InputError):
        # Not through `batches`, which would turn a fault into a report.
        for batch in opened.reader.read(Needs.of("flows")):
            windows.flow_slices(Pairer().update(batch.flows), 1)


def seed_exports():
    sent = [list(exports.datagrams(version, exports.flows(2), 100)) for version in exports.VERSIONS]
    template = exports.template_set("ipfix", 256, [(315, 65_535), (312, 2), (154, 8), (48, 1)])
    records = b"".join(bytes([len(frame)]) + frame + bytes(11) for frame in seed_frames() if len(frame) < 255)
    sent.append([exports.message("ipfix", exports.data_set(256, records), template)])
    return [b"".join(sized(payload, 2) for payload in payloads) for payloads in sent]


def read_mail(data):
    """Not through `batches`, which would turn a fault into a report."""
    for kind in (MailFile, SavedPage):
        with suppress(InputError):
            list(kind(Stream(iter([data])), "input", ReadCounts()).read(Needs.of("mails", "pages")))


def seed_mails():
    links = [
        "https://a.safelinks.protection.outlook.com/?url=http%3A%2F%2Fa.example&data=1",
        "https://urldefense.proofpoint.com/v2/url?u=http-3A__a.example_b&d=1",
        "https://urldefense.com/v3/__http://a.example/**Ab*c__;w60r!!a$",
    ]
    linking = mails.message(
        "\n".join(links), f'<base href="//a.example"><a href="{links[2]}">b.example</a>', subject="é"
    )
    packed = mails.message(files=[linking, ("é.zip", "application/zip", mails.zipped({"a.svg": "<svg>"}))])
    return [bytes(linking), mails.mailbox(packed, mails.phishing()), mails.saved_page(("http://a.example/", "<p>"))]


def scan(data):
    INPUT.write_bytes(data)
    for finding in threatsift.scan(INPUT, include_all=True, on_input=lambda report: None):
        assert 0 <= finding.score <= 1 and finding.to_record()


TARGETS = {
    "pcap": (read_capture, lambda: [frames.pcap(seed_frames()[:count]) for count in (1, 3, 9)]),
    "pcapng": (
        read_capture,
        lambda: [frames.pcapng_section(frame, 10**15, order=order) * 2 for frame in seed_frames() for order in "<>"],
    ),
    "packets": (
        decode_frame,
        lambda: [
            bytes([link]) + frame[cut:] for frame in seed_frames() for link, cut in enumerate((0, 10, 12, 14, 14))
        ],
    ),
    "payloads": (decode_payload, seed_payloads),
    "exports": (collect, seed_exports),
    "logs": (scan, seed_logs),
    "diffs": (scan, seed_diffs),
    "mail": (read_mail, seed_mails),
}


def instrument_readers():
    """Function by function, since Numba cannot compile what atheris has instrumented."""
    for name, module in list(sys.modules.items()):
        if name.startswith(("threatsift.inputs.", "threatsift.traffic.protocols.", "threatsift.traffic.flow_export.")):
            own = [value for value in vars(module).values() if getattr(value, "__module__", None) == name]
            for function in [
                *own,
                *(member for kind in filter(inspect.isclass, own) for member in vars(kind).values()),
            ]:
                if inspect.isfunction(function) and function.__code__.co_filename == module.__file__:
                    atheris.instrument_func(function)


if __name__ == "__main__":
    if os.environ.get("NUMBA_BOUNDSCHECK") != "1":
        sys.exit("set NUMBA_BOUNDSCHECK=1, and NUMBA_CACHE_DIR to an empty folder")
    check, seeds = TARGETS[sys.argv[1]]
    (corpus := SCRATCH / "corpus").mkdir()
    for number, seed in enumerate(seeds()):
        check(seed)  # which also compiles the kernels, before any run is timed
        (corpus / str(number)).write_bytes(seed)
    instrument_readers()
    atheris.Setup([sys.argv[0], str(corpus), "-timeout=60", "-max_len=4096", *sys.argv[2:]], check)
    atheris.Fuzz()
