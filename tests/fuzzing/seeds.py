"""Small, valid inputs that between them take most paths through each reader."""

import bz2
import gzip
import io
import lzma
import re
import struct
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import zstandard

from tests.detectors.page.test_scripts import ENCODINGS, FORM, archive, b64, script
from tests.inputs.containers.test_archives import zipped
from tests.inputs.indicators.test_lists import LISTS
from tests.inputs.logs.test_access_logs import FORMATS
from tests.inputs.logs.test_zeek_regular import USUAL
from tests.inputs.mail.test_documents import CARRIERS, MSG
from tests.support import ROOT, read_flows
from tests.synthetic import event_logs, exports, frames, mails, scenarios, windows_payloads
from tests.synthetic.beacons import beacon
from tests.synthetic.captures import write_pcap
from tests.synthetic.pages import PHISHING
from tests.synthetic.payloads import (
    ANSWER,
    CHAIN,
    REQUEST,
    RESPONSE,
    SERVER_HELLO,
    client_hello,
    hello_of,
    record,
    sized,
)
from tests.synthetic.tables import cic_table
from tests.traffic.protocols.streams import FIN, SYN
from tests.traffic.protocols.test_quic import crypto
from threatsift.inputs.logs.described.description import load_bundled
from threatsift.inputs.logs.zeek.tsv import CONN_FIELDS

# Parts packets and datagrams. Unlike a length, it survives bytes being put in or taken out.
NEXT = b"\xfe\xed\xfa\xce"
# Above TCP's FIN, SYN and RST.
FROM_SERVER, ON_PORT_53, IS_UDP, CUT, LATER = (1 << bit for bit in range(3, 8))
WINDOWS_PORTS = [(port, from_server) for port in (445, 88, 49_155, 80, 67, 137, 138) for from_server in (False, True)]
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


def _frames():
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


def pcaps():
    return [frames.pcap(_frames()[:count]) for count in (1, 3, 9)]


def pcapngs():
    return [frames.pcapng_section(frame, 10**15, order=order) * 2 for frame in _frames() for order in "<>"]


def link_frames():
    return [bytes([link]) + frame[cut:] for frame in _frames() for link, cut in enumerate((0, 10, 12, 14, 14))]


def packet(payload, flags=0, shift=0):
    """`shift` moves it from where the last packet in its direction ended."""
    return bytes([flags, shift % 256]) + payload + NEXT


def _deliveries(messages, flags=0):
    """Each whole and repeated, in two parts, out of order, and without its end."""
    for message in messages:
        opening, first, rest = packet(b"", flags | SYN, -1), message[:20], message[20:40]
        yield packet(message, flags) + packet(message[-99:], flags, -len(message[-99:]))
        yield packet(first, flags) + packet(message[20:], flags | FIN)
        yield opening + packet(rest, flags, 21) + packet(first, flags, -40) + packet(message[40:], flags, 20)
        yield packet(message[:-3], flags) + packet(message, flags | LATER | CUT)


def dns():
    name = b"\4mail\xc0\x0c"
    answers = [(28, b"\x20\1\x0d\xb8" + bytes(11) + b"\1"), (16, b"\2hi\0\2\xff\t"), (15, b"\0\1" + name)]
    answers += [(33, bytes(6) + name), (6, name * 2 + bytes(20)), (65, b"\0\1\0")]
    varied = struct.pack(">6H", 1, 0x8180, 1, len(answers), 0, 0) + b"\1a\7example\0\0\xff\0\1"
    varied += b"".join(b"\xc0\x0c" + struct.pack(">HHI", kind, 1, 60) + sized(data, 2) for kind, data in answers)
    query, refusal = struct.pack(">6H", 1, 0x100, 1, 0, 0, 0) + ANSWER[12:33], struct.pack(">6H", 1, 0x8185, 0, 0, 0, 0)
    udp = ON_PORT_53 | IS_UDP
    datagrams = [packet(query, udp) + packet(each, udp | FROM_SERVER) for each in (ANSWER, varied, refusal)]
    return [*datagrams, *_deliveries([sized(ANSWER, 2) + sized(varied, 2)], ON_PORT_53 | FROM_SERVER)]


def http():
    posting = b"POST http://u@[::1]:80/a?b HTTP/1.0\nUser-Agent: a\n b\nReferer: \xff\nContent-Length: 2\n\nab"
    chunked = b'HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\nContent-Disposition: a; filename="a.exe"\r\n\r\n2\r\nMZ'
    requests = [REQUEST, posting + REQUEST, b"CONNECT a.example:443 HTTP/1.1\r\nContent-Type: a/b; c\r\n\r\n"]
    responses = [RESPONSE, b"HTTP/1.1 100 Continue\r\n\r\n" + chunked, b"HTTP/1.0 304 Not Modified\n\n" + RESPONSE]
    others = [b"220 mail ESMTP\r\n", b"220 FTP\r\n", b":irc NOTICE a\r\n", b"\5\1\0", b"SSH-2.0-a\r\n"]
    return [*_deliveries(requests), *_deliveries(responses, FROM_SERVER), *map(packet, others)]


def tls():
    extensions = {0x1A1A: b"", 0: b"\0\6\0\0\3a.b", 10: b"\0\2\0\x1d", 11: b"\1\0", 13: b"\0\2\4\3", 16: b"\0\3\2h2"}
    hello = hello_of("0a0a,1301,c02f", extensions | {43: b"\2\3\4"})
    hellos = [hello, record(hello[5:30]) + record(hello[30:])]
    answers = [record(SERVER_HELLO + CHAIN), record(SERVER_HELLO) + record(CHAIN)]
    mutual = packet(client_hello("a.example")) + packet(record(CHAIN))
    return [*_deliveries(hellos), *_deliveries(answers, FROM_SERVER), mutual]


def windows():
    """The first messages of real SMB sessions, and one exchange in each of the other protocols."""
    download = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nMZ"
    conversations = [
        windows_payloads.read_samba("attack-rename")[:30],
        windows_payloads.read_samba("attack-smb1")[:40],
        [(49_155, False, windows_payloads.bind("svcctl") + windows_payloads.call(12))],
        [(88, False, sized(windows_payloads.logon("ann"), 4)), (88, True, sized(windows_payloads.ticket("ann"), 4))],
        [(88, True, sized(windows_payloads.refusal(24), 4))],
        [(67, False, windows_payloads.dhcp_request("PC-1")), (137, False, windows_payloads.name_claim("PC-1"))],
        [(138, False, windows_payloads.announcement("PC-1"))],
        [(80, False, REQUEST), (80, True, download), (80, True, b"ab\r\n0\r\n\r\n"), (80, True, RESPONSE)],
    ]
    return [
        NEXT.join(bytes([WINDOWS_PORTS.index((port, from_server))]) + payload for port, from_server, payload in each)
        for each in conversations
    ]


def flow_exports():
    sent = [list(exports.datagrams(version, exports.flows(2), 100)) for version in exports.VERSIONS]
    sent.append(sent[1][::-1])  # data that waits for its template
    template = exports.template_set("ipfix", 256, [(315, 65_535), (312, 2), (154, 8), (48, 1)])
    records = b"".join(bytes([len(frame)]) + frame + bytes(11) for frame in _frames() if len(frame) < 255)
    sent.append([exports.message("ipfix", exports.data_set(256, records), template)])
    for fields in (
        [(27, 16), (28, 16), (152, 8), (161, 4), (298, 8), (299, 8), (4, 1), (139, 2), (305, 1), (306, 2)],
        [(8, 4), (12, 4), (158, 4), (151, 4), (309, 1), (310, 2), (231, 8), (232, 8)],
        [(8, 4), (12, 4), (154, 8), (155, 8), (48, 1)],
    ):
        options = exports.template_set("ipfix", 257, [(48, 1), (50, 2)], scopes=1), exports.data_set(257, b"\1\0\x64")
        data = exports.data_set(256, b"".join(b"\1".rjust(size, b"\0") for _, size in fields))
        sent.append([exports.message("ipfix", *options, exports.template_set("ipfix", 256, fields), data)])
    for kind, size in ((3, 32), (4, 56)):  # sFlow's expanded samples, of packets that the agent has decoded
        sample = struct.pack(">12xI24xII", 100, 1, kind) + sized(b"\0\0\0\6" * (size // 4), 4)
        sent.append([struct.pack(">II28xII", 5, 2, 1, 3) + sized(sample, 4)])
    return [NEXT.join(payloads) for payloads in sent]


def _tar(format, **pax_headers):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format) as archive:
        for name, kind in (("é/" * 40, tarfile.DIRTYPE), ("a", tarfile.REGTYPE), ("b", tarfile.SYMTYPE)):
            header = tarfile.TarInfo(name)
            header.type, header.size, header.pax_headers = kind, 3 * (kind == tarfile.REGTYPE), pax_headers
            archive.addfile(header, io.BytesIO(b"<p>"))
        return file.getvalue() + bytes(512)


def archives():
    """Each behind the byte that picks a further layer."""
    page = b"<html><p>A page"
    zips = [zipped({"a/": b"", "a/é.html": page, "b": b"Notes"}, method) for method in _ZIP_METHODS]
    packed = [compress(page) * 2 for compress in (gzip.compress, bz2.compress, lzma.compress, zstandard.compress)]
    sparse = {"GNU.sparse.map": "5,3", "GNU.sparse.size": "9"}
    tars = [_tar(tarfile.GNU_FORMAT), _tar(tarfile.PAX_FORMAT), _tar(tarfile.PAX_FORMAT, **sparse)]
    nested = [bytes([layer]) + zips[0] for layer in range(2, 6)]
    return [*(b"\0" + each for each in zips + packed), *(b"\1" + each for each in tars), *nested]


def zeek_rows():
    cells = [USUAL.get(field, ["7", "-"]) for field in CONN_FIELDS]
    rows = ["\t".join(each[at % len(each)] for each in cells).encode() + b"\n" for at in range(8)]
    return [*rows, rows[0] + rows[3] + b"#close\t2026\n"]


def quic_frames():
    return [crypto(), b"\1" + crypto(90) + b"\2\5\0\1\0\1\1" + crypto(0, 90)]


def described_logs():
    return [sample["lines"].encode() for description in load_bundled() for sample in description.samples]


def own_formats():
    """Each bundled description without its samples, and then its first sample."""
    folder = ROOT / "src/threatsift/inputs/logs/described/formats"
    texts = (path.read_bytes().partition(b"[[samples]]")[0] for path in sorted(folder.glob("*.toml")))
    return [text + NEXT + each.samples[0]["lines"].encode() for text, each in zip(texts, load_bundled(), strict=True)]


def windows_event_logs():
    (sysmon,) = (each for each in load_bundled() if each.name == "sysmon")
    events = re.findall(r"(?s)<Event .*?</Event>", sysmon.samples[0]["lines"])
    return [event_logs.compact_evtx(*events), event_logs.compact_evtx("<Event><A b='c'>d</A></Event>", events[0])]


def access_logs():
    return [f"{line}\n".encode() * 2 for line, _ in FORMATS]


def indicator_lists():
    zips = [zipped({"list": "a.example\n"}, method) for method in _ZIP_METHODS]
    return [*(text.encode() for text, _ in LISTS.values()), *zips, "a.example\n".encode("utf-16")]


def advisories():
    record = b"""{"id": "OSV-1", "aliases": ["CVE-2026-1234"], "published": "2026-01-05T10:00:00Z", "summary": "1.1",
    "details": "Crash state:\\nread_name\\n", "references": [{"url": "https://example.org/a/demo/pull/7"}],
    "affected": [{"ranges": [{"type": "SEMVER", "events": [{"introduced": "0"}, {"fixed": "1.2-rc1"}]}]}]}"""
    as_yaml = b"""id: OSV-2\nseverity:\n- score: CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:C/C:H/I:L/A:N\naffected:
    - package: {name: demo, ecosystem: PyPI}
      versions: ['1.0']
      ranges: [{type: GIT, repo: 'https://example.org/a/demo', events: [{introduced: abcdef1}, {fixed: 1234abc}]}]"""
    return [record, as_yaml, b'{"vulns": [%s]}' % record, zipped({"a.json": record.decode()}, _ZIP_METHODS[0])]


def allow_lists():
    entries = [
        "10.1.2.3  # a host", "2001:db8::/32", "[2001:db8::1]:443", "port 8883", "udp/53", "*.example.org", "3e858325d",
        "hxxps://bücher[.]example:8443/a?b#c", "a@a.example until 2999-06-30", "10.0.0.0/8 controller to 192.0.2.9:443",
    ]  # fmt: skip
    return ["\n".join(entries).encode(), *(each.encode() for each in entries), "a.example\r\n".encode("utf-16")]


def marks():
    ends = [b"30d", b"2999-06-30", b"2999-06-30T23:59:59-11:00", b"9999-12-31", b"99999999w", b""]
    return [*(end + NEXT + "Our own\tupdater, née 更新".encode() for end in ends), NEXT * 2 + b"3e858325d%_'"]


def source_packages():
    """A series of Debian's patches, the one patch, and the name of the file that it changes."""
    change = b"--- a/src/a.c\n+++ b/src/a.c\n@@ -1 +1 @@\n-old\n+new\n"
    moved = b"diff --git a/src/a.c b/b.c\nsimilarity index 100%\nrename from src/a.c\nrename to b.c\n"
    link = b"diff --git a/b b/b\nnew file mode 120000\n--- /dev/null\n+++ b/b\n@@ -0,0 +1 @@\n+src/a.c\n"
    removal = b"--- src/a.c\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n"
    series = [(b"fix\n", change), (b"# A\nfix\nfix\n", moved), (b"./fix\nno\n", link + change), (b"fix -p0", removal)]
    return [NEXT.join([names, patch, b"src/a.c"]) for names, patch in series]


def uploads():
    """Bodies that wait at the same time."""
    urls = [b"https://www.example.org/", b"http://paypal.com.account-check.example/login.php?id=1"]
    mixed = [urls[1], sender_headers()[0], PHISHING.encode(), zipped({"a!b": urls[1].decode()}, _ZIP_METHODS[0])]
    return [NEXT.join(urls), NEXT.join(mixed), NEXT.join([urls[0], urls[0] + b"\n", b"", b"http://a.example:80/%41#a"])]


def messages():
    links = [
        "https://a.safelinks.protection.outlook.com/?url=http%3A%2F%2Fa.example&data=1",
        "https://urldefense.proofpoint.com/v2/url?u=http-3A__a.example_b&d=1",
        "https://urldefense.com/v3/__http://a.example/**Ab*c__;w60r!!a$",
    ]
    linking = mails.message(
        "\n".join(links), f'<base href="//a.example"><a href="{links[2]}">b.example</a>', subject="é"
    )
    packed = mails.message(files=[linking, ("é.zip", "application/zip", mails.zipped({"a.svg": "<svg>"}))])
    files = [
        ("a.ics", "text/calendar", b"BEGIN:VCALENDAR\nURL:http://a.\n example"),
        ("a.gz", "a/b", gzip.compress(b"<p>")),
    ]
    encoded = b"From: a@a.example\nContent-Type: text/html; charset*=utf-8''utf-16\nContent-Transfer-Encoding: "
    encoded += b"quoted-printable\nContent-Disposition: attachment; filename*0*=utf-8''%C3%A9; filename*1=.htm\n\n=3Ca>"
    return [
        encoded,
        bytes(mails.message(files=files)),
        bytes(linking),
        mails.mailbox(packed, mails.phishing()),
        mails.saved_page(("http://a.example/", "<p>")),
    ]


def sender_headers():
    arrival = "Received: from a.example (a.example [203.0.113.9]) by mx.b.example; date\nTo: c@b.example\n"
    results = "Authentication-Results: mx.b.example; spf=fail smtp.mailfrom=a; dkim=pass header.d=a.example; dmarc=fail"
    texts = [
        f'{results} (p=reject)\n{arrival}From: "PayPal <a@paypal.com>" <a@a.example>\nReply-To: b@gmail.com\n\nHello',
        f"{arrival}From: =?utf-8?q?D=C3=A1na?= <a@a.example>\nList-Post: <mailto:l@a.example>\n\nVerify your account",
        f"{arrival}Subject: Fwd: A\n\nFrom: IT [mailto:it@a.example]\nSubject: A\n\nhttp://a.example/#c@b.example",
    ]
    return [text.encode() for text in texts]


def attachments():
    return [make() for make in CARRIERS.values()]


def calendars():
    card = b'BEGIN:VCARD\nURL:https://a.example/\nPHOTO;X-FILENAME="a:b.png";ENCODING=b:YWJj\n ZA\nEND:VCARD\n'
    return [CARRIERS["calendar"](), CARRIERS["calendar file"](), card]


def outlook_messages():
    return [MSG]


def scripted_pages():
    """Each behind the byte that picks a further encoding."""
    scripts = [
        "eval(function(p,a,c,k,e,d){return p}('0.1(\\'<2>\\')',3,3,'document|write|form'.split('|'),0,{}))",
        "document.write(unescape('%u003c%u0070%ud800%3E%20%41') + '\\x41\\udc00\\n\\\nand more') /* ' */",
        f"u = atob('{b64('https://a.example/#a@b.example')}'); location.href = u",
        f"a.download = 'a.zip'; a.href = new Blob([atob('{b64(archive())}')]); a.click()",
        "navigator.clipboard.writeText('powershell -c a'); fetch('https://api.telegram.org/bot1')",
    ]
    lure = '<p>Not a robot? Press Win + R and Ctrl + V<form action="//formspree.io/a"><input type=password></form>'
    pages = [lure + script(each) for each in scripts] + [encode(FORM) for encode in ENCODINGS.values()]
    pages += ["<svg onload=\"location='http://[::1]:80/'\">", '<meta http-equiv=refresh content="0;url=//a.example">']
    layered = [bytes([layer]) + pages[2].encode() for layer in range(1, len(ENCODINGS) + 1)]
    return [*(b"\0" + each.encode() for each in pages), *layered]


def logs():
    rows = beacon(6)
    with TemporaryDirectory() as folder:
        flows = read_flows(write_pcap(Path(folder) / "office", scenarios.office(1)))[0]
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


def diffs():
    mail = (ROOT / "examples/fix.patch").read_bytes()
    diff = mail[mail.index(b"diff --git") :]
    encoded = mail.replace(b"Subject:", b"Content-Transfer-Encoding: quoted-printable\nSubject: =?utf-8?q?a=C3=BC?=")
    return [mail, encoded + mail, diff, b"commit " + b"a" * 40 + b"\nAuthor: A\n\n    Fix CVE-2026-1234\n\n" + diff]
