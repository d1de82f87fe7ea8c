"""Inputs at each limit that the docs state, and inputs within the limits that are built to be costly."""

import gzip
import io
import struct
import tarfile
import zipfile
from base64 import encodebytes
from collections.abc import Callable
from datetime import date, timedelta
from functools import reduce
from random import Random
from typing import NamedTuple

import numpy as np
import zstandard
from PIL import Image

from tests.support import ROOT
from tests.synthetic import documents, event_logs, exports, frames, mails, repositories, windows_payloads
from tests.synthetic.pages import ORDINARY
from threatsift.inputs.logs.zeek.tsv import CONN_FIELDS

MB = 1 << 20
MODEL = ROOT / "src/threatsift/models/bundled/ddos-table"
PAGE = ORDINARY.encode()
PACKET = frames.ipv4(frames.udp())
FRAME = frames.ethernet(PACKET)
COLUMNS, ROW = b"start,src_ip,dst_ip,dport,proto", b"2026-01-05 10:00:00,10.0.0.1,192.0.2.1,80,tcp"
TABLE = b"%b\n%b\n" % (COLUMNS, ROW)
JSON_ROW = b'{"ts":1,"id.orig_h":"10.0.0.1","id.resp_h":"192.0.2.1","id.resp_p":80,"proto":"tcp"}\n'
TEXT = b"\nSee https://www.example.org/"
HEAD = b"From: a@a.example\nTo: b@b.example\nSubject: A\nDate: Mon, 05 Jan 2026 09:14:07 +0000\n"


class Limit(NamedTuple):
    most: int
    make: Callable[[int], bytes]
    # What the scan must say of more.
    refusal: str
    arguments: tuple[str, ...] = ("input",)
    # How much more, for a limit that is checked piece by piece.
    step: int = 1


def nested(wrap, inner, times):
    return reduce(lambda data, level: wrap(data), range(times), inner)


def padded(start, size, filler=b" "):
    return (start + filler * (size // len(filler) + 1))[:size]


def tar_entry(kind, content=b"", name="a"):
    header = tarfile.TarInfo(name)
    header.type, header.size = kind, len(content)
    return header.tobuf(tarfile.USTAR_FORMAT) + content + bytes(-len(content) % 512)


def tar_of(*entries):
    """It ends with a page, so that there is something to judge."""
    return b"".join(entries) + tar_entry(tarfile.REGTYPE, PAGE, "page") + bytes(1024)


def packed_script(words):
    """Each word grows a hundredfold."""
    return b"<script>eval(function(p,a,c,k,e,d){}('%b',9,1,'%b'.split('|')))</script>" % (b"0 " * words, b"w" * 200)


def _zstd_window(bits):
    return b"\x28\xb5\x2f\xfd\0" + bytes([bits - 10 << 3]) + (len(TABLE) << 3 | 1).to_bytes(3, "little") + TABLE


def _interfaces(count):
    return frames.pcapng_section(FRAME, 10**15) + frames.block(1, struct.pack("<HHI", 1, 0, 0)) * (count - 1)


def _labels(count):
    return frames.pcap([frames.ethernet(b"\0\1\x81\0" * (count - 2) + b"\0\1\x08\0" + PACKET, 0x8100)])


def _line(size):
    return b"%b,a\n%b,a\n%b\n" % (COLUMNS, ROW, padded(ROW + b",", size, b"a"))


def _quoted_cell(size):
    return b'%b,a\n%b,a\n%b,"%b"\n' % (COLUMNS, ROW, ROW, padded(b"", size, b"some words\n"))


def _page(markup):
    return PAGE + markup


def _tags(count):
    return _page(b"<br>" * (count - PAGE.count(b"<")))


def _tag(attributes, space=b" "):
    return b"<p %b>" % space.join(b"a%d" % at for at in range(attributes))


def _warc(size):
    head = b"WARC/1.0\r\nWARC-Type: resource\r\nContent-Type: text/html\r\nContent-Length: %d\r\nA: " % len(PAGE)
    return padded(head, size - 4, b"a") + b"\r\n\r\n" + PAGE + b"\r\n\r\n"


def _multipart(*parts, boundary=b"b"):
    opening = b"Content-Type: multipart/mixed; boundary=%b\n\n" % boundary
    return opening + b"".join(b"--%b\n%b\n" % (boundary, part) for part in parts) + b"--%b--\n" % boundary


def _attached(data):
    part = b"Content-Type: application/octet-stream\nContent-Transfer-Encoding: base64\n\n" + encodebytes(data)
    return HEAD + _multipart(TEXT, part)


def _large_mail(size):
    picture = b"Content-Type: image/png\n\n" + documents.saved(Image.new("1", (9, 9)))
    attachment = padded(picture, size - len(HEAD + _multipart(TEXT, b"")), b"a" * 75 + b"\n")
    return HEAD + _multipart(TEXT, attachment)


def _levels(count):
    return HEAD + reduce(lambda part, level: _multipart(part, boundary=b"%d" % level), range(count), TEXT)


def _unpacking(size):
    blanks = {str(at): b" " * min(32 * MB, size - at) for at in range(len(PAGE), size, 32 * MB)}
    return _attached(mails.zipped({"a.html": PAGE} | blanks))


def _tagged(count):
    pages = {f"{at}.html": _tags(min(700_000, count - at)) + b"%d" % at for at in range(0, count, 700_000)}
    return _attached(mails.zipped(pages))


def _template(fields):
    template = exports.template_set("ipfix", fields=exports.FIELDS + [(210, 1)] * (fields - len(exports.FIELDS)))
    record = exports.flows(1).tobytes() + bytes(fields - len(exports.FIELDS))
    return exports.capture([exports.message("ipfix", template, exports.data_set(256, record))])


def _domains(count, templates=1):
    announced = [exports.template_set("ipfix", 256 + at) for at in range(templates)]
    data = exports.data_set(256, exports.flows(1).tobytes())
    return exports.capture(exports.message("ipfix", *announced, data, domain=domain) for domain in range(count))


def _held(size):
    early = [exports.message("ipfix", exports.data_set(256, bytes(1 << 15)))] * (size >> 15)
    template = exports.template_set("ipfix", fields=[(8, 4), (12, 4), (210, (1 << 15) - 8)])
    return exports.capture([*early, exports.message("ipfix", template)])


def _zeros(size):
    return zstandard.compress(tar_of().ljust(size, b"\0"))


def blank_zeek_rows(columns, rows):
    fields = "\t".join(["#fields", *CONN_FIELDS, *map(str, range(columns))])
    row = "1\t-\t10.0.0.1\t1\t192.0.2.1\t80\ttcp" + "\t-" * (len(CONN_FIELDS) - 7 + columns)
    return f"{fields}\n{row}".encode() + b"\n" * rows


def _scripted(code):
    return b"<html><script>document.write(atob(%b))</script>" % code


def _days(count):
    days = (date(2020, 1, 1) + timedelta(at) for at in range(count))
    return b"\n".join([COLUMNS, *(ROW.replace(b"2026-01-05", str(day).encode()) for day in days), b""])


def _revisits(size):
    """Pages that cannot be compressed to less than half, and then a revisit of the first."""
    head = b"WARC/1.0\r\nWARC-Type: %b\r\nContent-Type: text/html\r\n%b: <%d>\r\nContent-Length: %d\r\n\r\n"
    pages = (PAGE + b"<!--%b-->" % Random(at).randbytes(4 * MB).hex().encode() for at in range(size // (4 * MB)))
    records = [head % (b"resource", b"WARC-Record-ID", at, len(page)) + page for at, page in enumerate(pages)]
    return b"\r\n\r\n".join([*records, head % (b"revisit", b"WARC-Refers-To", 0, 0), b""])


def _office(size):
    parts = {f"word/font{at}.odttf": bytes(min(32 * MB, size - at)) for at in range(0, size, 32 * MB)}
    return _attached(documents.docx(others=parts))


def _advisory(number):
    return b'{"id": "OSV-%d", "summary": "Overflow in the parser of names", "affected": []}\n' % number


def _series(count):
    """Each patch changes the line that the one before it wrote."""
    change = b"--- a/a\n+++ b/a\n@@ -1 +1 @@\n-%d\n+%d\n"
    files = {f"debian/patches/{at}": change % (at, at + 1) for at in range(count)}
    files |= {"a": b"0\n", "debian/patches/series": b"".join(b"%d\n" % at for at in range(count))}
    files["parser.c"] = (repositories.PARSER % "").encode()
    return b"".join(tar_entry(tarfile.REGTYPE, content, f"demo/{name}") for name, content in files.items()) + bytes(
        1024
    )


def _sessions(count, port, payload):
    """As many connections, from as many clients, that each stay open after one message."""
    segment = frames.tcp(24, len(payload).to_bytes(4) + payload, dport=port)
    packets = [frames.ethernet(frames.ipv4(segment, 6, src=0x0A000000 + at)) for at in range(count)]
    return frames.pcap(packets, times_s=[exports.EXPORT_S] * count)


def _weights(size):
    """Those of a bundled model, with an array of zeros that nothing uses."""
    with (
        zipfile.ZipFile(file := io.BytesIO((MODEL / "weights.npz").read_bytes()), "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("unused.npy", "w", force_zip64=True) as member,
    ):
        np.save(member, np.zeros(size, np.uint8))
    return file.getvalue()


def _calendar(lines):
    return _attached(b"BEGIN:VCALENDAR\n%b\nEND:VCALENDAR\n" % lines)


EXPORTS, INTEL = ("input", "--exports"), ("table", "--intel", "input")
ADVISORIES = ("project", "--advisories", "input")
DNSMASQ = b"Jan  5 10:00:00 gate dnsmasq[1]: query[A] a.example from 10.0.0.1\n"
EVENT = b"<Event><System><EventID>3</EventID></System><EventData>%b</EventData></Event>"
LIMITS = {
    "expansion": Limit(256 * MB, _zeros, "500 times"),
    "layers": Limit(8, lambda n: nested(gzip.compress, TABLE, n), "8 layers"),
    "members": Limit(200_000, lambda n: mails.zipped({f"{at}/": b"" for at in range(n - 1)} | {"a": TABLE}), "200,000"),
    "tar headers": Limit(MB - 512, lambda n: tar_of(tar_entry(tarfile.GNUTYPE_LONGNAME, b"a" * n)), "1 MB"),
    "wrappers": Limit(
        3, lambda n: b"".join(b"<1>1 - - - - - - " * n + row for row in TABLE.splitlines(1)), "3 wrappers"
    ),
    "zstd window": Limit(27, _zstd_window, "128 MB"),
    "capture record": Limit(16 * MB, lambda n: frames.pcap([padded(FRAME, n)], snap=n), "16 MB"),
    "interfaces": Limit(65_536, _interfaces, "65,536"),
    "link headers": Limit(16, _labels, "not IP"),
    "line": Limit(32 * MB, _line, "32 MB", step=4 * MB),
    "quoted cell": Limit(31 * MB, _quoted_cell, "32 MB", step=5 * MB),
    "columns": Limit(
        10_000,
        lambda n: b"%b%b\n%b%b\n" % (COLUMNS, b"".join(b",c%d" % at for at in range(n - 5)), ROW, b",1" * (n - 5)),
        "10,000",
    ),
    "year": Limit(2999, lambda n: TABLE + ROW.replace(b"2026", b"%d" % n) + b"\n", "'3000-01-05"),
    "days": Limit(1000, _days, "1,001 days, more than 1,000"),
    "page size": Limit(20 * MB, lambda n: padded(PAGE, n, b"word "), "20 MB"),
    "page tags": Limit(1_000_000, _tags, "1,000,000"),
    "page depth": Limit(5000, lambda n: b"<!doctype html>" + b"<div>" * n + b"word " * 100, "5,000 deep"),
    "warc headers": Limit(MB, _warc, "1 MB"),
    "allow-list": Limit(64 * MB, lambda n: padded(b"10.0.0.1\n#", n), "64 MB", ("table", "--allow", "input")),
    "indicators": Limit(512 * MB, lambda n: padded(b"a.example\n", n, b"# a remark " * 20 + b"\n"), "512 MB", INTEL),
    "indicators' line": Limit(4 * MB, lambda n: padded(b"", n, b"a.example "), "4 MB", INTEL, step=2 * MB),
    "advisories": Limit(20_000, lambda n: b"".join(map(_advisory, range(n))), "20,000", ADVISORIES),
    "advisories' file": Limit(256 * MB, lambda n: padded(_advisory(1), n), "256 MB", ADVISORIES),
    "patches": Limit(5000, _series, "5,000", ("project", "--against", "input")),
    "configuration": Limit(MB, lambda n: padded(b"#", n), "1 MiB", ("table", "--config", "input")),
    "model weights": Limit(
        2047 * MB, _weights, "2 GB", (str(ROOT / "examples/cic-flows.csv"), "--model", "./model"), MB
    ),
    "mail size": Limit(64 * MB, _large_mail, "64 MB"),
    "mail body": Limit(
        20 * MB, lambda n: HEAD + b"Content-Type: text/html\n\n" + padded(PAGE, n, b"word " * 14 + b"\n"), "20 MB"
    ),
    "mail parts": Limit(1000, lambda n: HEAD + _multipart(*[TEXT] * n), "1,000 parts"),
    "mail levels": Limit(20, _levels, "20 deep"),
    "mail lines": Limit(2_000_000, lambda n: HEAD + b"\n" + b"a\n" * (n - 5), "2,000,000 lines"),
    "mail unpacked": Limit(128 * MB, _unpacking, "128 MB"),
    "mail tags": Limit(2_000_000, _tagged, "2,000,000 tags"),
    "mail links": Limit(5000, lambda n: HEAD + b"".join(b"\nhttp://a%d.example/" % at for at in range(n)), "5,000"),
    "mail repeated links": Limit(100_000, lambda n: HEAD + TEXT * n, "100,000"),
    "mail pdf pages": Limit(100, lambda n: _attached(documents.pdf("A", pages=n)), "100 pages"),
    "mail pixels": Limit(8000, lambda n: _attached(documents.saved(Image.new("1", (n, 10_000)))), "80,000,000 pixels"),
    "mail office parts": Limit(
        20_000, lambda n: _attached(documents.docx(others={f"{at}.xml": "" for at in range(n - 4)})), "20,000 parts"
    ),
    "mail office size": Limit(255 * MB, _office, "256 MB", step=2 * MB),
    "export fields": Limit(512, _template, "malformed", EXPORTS),
    "export domains": Limit(16_384, _domains, "too many", EXPORTS),
    "export templates": Limit(128, lambda n: _domains(n, 512), "too many", EXPORTS),
    "export waiting": Limit(8 * MB - (MB >> 2), _held, "without its template", EXPORTS, step=MB >> 2),
}

COSTLY = {
    "pax digits": lambda: tar_of(tar_entry(tarfile.XHDTYPE, b"%d a=%b\n" % (500_010, b"1" * 500_000))),
    "pax overlaps": lambda: tar_of(tar_entry(tarfile.XHDTYPE, b"2 " * 250_000 + b"=")),
    "pax globals": lambda: tar_of(
        tar_entry(tarfile.XGLTYPE, b"".join(b"11 k%05d=\n" % at for at in range(80_000))),
        tar_entry(tarfile.DIRTYPE) * 5000,
    ),
    "packed scripts": lambda: b"<html>" + packed_script(25_000) * 400,
    "ligatures": lambda: _page("\ufdfa".encode() * 6_000_000),
    "ignored end tags": lambda: _page(b"<div><table></div></table>" * 200_000),
    "short strings": lambda: _scripted(b"'YWFhYWFhYWFhYSgp'," * MB),
    "short scripts": lambda: b"<html>" + b"<script>a</script>" * 499_000,
    "character codes": lambda: _scripted(b"String.fromCharCode(%b)" % (b"65," * 6 * MB)),
    "unpacked pages": lambda: _attached(mails.zipped({f"{at}.html": _tags(999_990 - at) for at in range(30)})),
    "repeated links": lambda: _attached(mails.zipped({f"{at}.txt": b"www.a.b " * 2 * MB for at in range(7)})),
    "repeated anchors": lambda: HEAD + b"Content-Type: text/html\n\n" + b"<a href=//a.example>a</a>" * 490_000,
    "slow documents": lambda: _attached(
        mails.zipped({f"{at}.rtf": rb"{\rtf1%d" % at + b"{}" * 8 * MB for at in range(7)})
    ),
    "many pictures": lambda: _attached(
        mails.zipped({f"{at}.png": documents.saved(Image.new("1", (4000, 4000 + at))) for at in range(900)})
    ),
    "stock phrases": lambda: HEAD + b"\n" + b"account order $100 cancel 555 " * 500_000,
    "endless header": lambda: HEAD + b"A: " + b"a" * 60 * MB + b"\n" + TEXT,
    "many options": lambda: _page(b"<select>" + b"<option selected>a" * 200_000),
    "cells in MathML": lambda: _page(b"<math>" + b"<td>" * 160_000),
    "long tags": lambda: _page(_tag(4999) * 700),
    "unspaced attributes": lambda: _page(_tag(500_000, b"/")),
    "blank zeek rows": lambda: blank_zeek_rows(9000, 4_000_000),
    "warc revisits": lambda: _revisits(132 * MB),
    "pdf of 2,000 pages": lambda: _attached(documents.pdf("A", pages=2001)),
    "calendar folds": lambda: _calendar(b"A:" + b"a\n " * 1_900_000),
    "calendar quotes": lambda: _calendar(b'"a";ENCODING=' * MB),
    "calendar files": lambda: _calendar(b"ATTACH;ENCODING=B:YQ\n" * MB),
    "syslog long line": lambda: DNSMASQ * 99 + DNSMASQ.replace(b"a.example", b"a." * 15 * MB),
    "syslog repeats": lambda: DNSMASQ + b"Jan  5 10:00:01 gate last message repeated 999999999 times\n" * 200_000,
    "syslog pairs": lambda: (
        (b"Jan  5 10:00:00 gate kernel: IN=a OUT= SRC=10.0.0.1 " + b"DST=1 " * 100_000 + b"\n") * 99
    ),
    "windows event data": lambda: EVENT % (b"<Data Name='a'>a</Data>" * MB),
    "evtx nesting": lambda: event_logs.pad_evtx(event_logs.compact_evtx(EVENT % (b"<a>" * 400 + b"</a>" * 400))),
    "kerberos requests": lambda: _sessions(200_000, 88, windows_payloads.logon("ann")),
    "smb streams": lambda: _sessions(200_000, 445, b"\xfeSMB@".ljust(64, b"\0")),
    "tunnels": lambda: frames.pcap([frames.ethernet(nested(lambda inner: frames.ipv4(inner, 4), PACKET, 3000))] * 999),
    "deep json": lambda: JSON_ROW * 9999 + b'{"a":' * MB + b"1" + b"}" * MB,
}
