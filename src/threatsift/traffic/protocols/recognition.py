"""Which protocol a payload would be, if it were the first of its direction."""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, routine
from threatsift.traffic.packets.schema import MIN_PAYLOAD_BYTES, TCP, UDP
from threatsift.traffic.protocols import dns
from threatsift.traffic.protocols.messages import NOTHING, REQUEST, RESPONSE
from threatsift.traffic.protocols.scanning import be16, be24, find_line_end, has_at, make_constant
from threatsift.traffic.protocols.web import http_heads
from threatsift.traffic.services import (
    DNS,
    FTP,
    GREETING,
    HTTP,
    IRC,
    LOGIN,
    OTHER,
    QUIC,
    SMTP,
    SSH,
    TLS,
    UNKNOWN,
    UNSEEN,
)

# How payloads start. `?` is any byte, and lower-case letters match either case.
_TCP_STARTS = {
    TLS: (b"\x14\x03?\0\1", b"\x15\x03?\0", b"\x16\x03\0", b"\x16\x03\1", b"\x16\x03\2", b"\x16\x03\3", b"\x17\x03\0",
          b"\x17\x03\1", b"\x17\x03\2", b"\x17\x03\3", b"\x80?\1\3", b"\x80?\1\0\2"),
    HTTP: (b"PRI * HTTP/2",),
    SSH: (b"SSH-",),
    SMTP: (b"ehlo ", b"helo "),
    FTP: (b"auth tls", b"auth ssl", b"feat\r", b"syst\r", b"opts utf8"),
    IRC: (b"nick ", b"cap ls", b"cap req", b"notice auth", b"notice * "),
    GREETING: (b"220 ", b"220-"),
    LOGIN: (b"user ", b"pass "),
    OTHER: (
        b"+OK", b"* OK", b"* PREAUTH", b"421 ", b"554 ", b"550 ",  # POP, IMAP, and servers that turn a client away
        b"\0???\xffSMB", b"\0???\xfeSMB", b"\0???\xfdSMB", b"\x81\0\0D ",  # SMB, and a NetBIOS session
        b"\5\0\x0b?\x10\0\0\0", b"\5\0\x0c?\x10\0\0\0",  # DCE/RPC
        b"\0\0??\x6a\x81", b"\0\0??\x6a\x82", b"\0\0??\x6c\x82",  # Kerberos
        b"0\x84\0\0??\2", b"0?\2\1?\x60", b"0?\2\1?\x63",  # LDAP
        b"\3\0\0??\xe0\0\0", b"\3\0\0??\xd0\0\0", b"RFB 00",  # RDP, VNC
        b"\xff\xfb", b"\xff\xfd",  # Telnet
        b"<?xml", b"<stream:",  # XMPP
        b"\x10?\0\4MQTT", b"\x10??\0\4MQTT", b"\x10?\0\6MQIsdp", b"\x10??\0\6MQIsdp", b"AMQP",
        b"\x13BitTorrent", b"GNUTELLA",
        b"RTSP/1.", b"options rtsp:", b"describe rtsp", b"options * rtsp", b"ICY 200",
        b"SIP/2.0", b"register sip", b"invite sip", b"options sip", b"subscribe sip",
        b"????\x21\x12\xa4\x42", b"??????\x21\x12\xa4\x42",  # STUN, also behind a length
        b"??\0\0\x0a?.", b"\0\0\0\x08\4\xd2\x16", b"\0\0??\0\3\0\0user",  # MySQL, PostgreSQL
        b"\x12\1\0?\0\0",  # SQL Server
        b"*?\r\n$", b"\x80\0??????\0\0\0\0\0\0\0\2",  # Redis, ONC RPC
        b"\0\x0e\x38", b"\0\x2a\x38", b"\0\x36\x38", b"\0\x56\x38", b"??\0\1\x1a\x2b\x3c\x4d",  # OpenVPN, PPTP
        b"WA??\0", b"ED\0\1", b"VER ? MSNP", b"YMSG", b"\x17\x24",  # WhatsApp, MSN, Yahoo, TeamViewer
    ),
}  # fmt: skip
_ANY, _START_BYTES = ord("?"), 16
_STARTS = np.array(
    [
        [code, len(start), *start.ljust(_START_BYTES)]
        for code, starts in _TCP_STARTS.items()
        for start in starts
    ],
    np.uint8,
)  # fmt: skip
_SMTP, _FTP, _NOTICE = make_constant(b"smtp"), make_constant(b"ftp"), make_constant(b" notice ")
_FTP_PORT, _SMTP_PORTS = 21, (25, 587)
_RTMP_HANDSHAKE_BYTES, _RTMP_PORT = 1537, 1935


@routine
def _recognise_start(payload: Array) -> int:
    for start in _STARTS:
        at = 0
        while at < start[1] and at < len(payload):
            wanted, byte = start[2 + at], payload[at]
            if wanted != byte and wanted != _ANY and not (97 <= wanted <= 122 and wanted == byte | 32):
                break
            at += 1
        if at == start[1]:
            return int(start[0])
    return UNKNOWN


@routine
def _has_in_first_line(payload: Array, word: Array) -> bool:
    for at in range(find_line_end(payload, int64(0))):  # noqa: SIM110 (Numba has no generators)
        if has_at(payload, at, word):
            return True
    return False


@routine
def _is_socks(payload: Array) -> Any:
    if len(payload) >= 3 and payload[0] == 5:
        return len(payload) == 2 + payload[1] and payload[2] <= 2
    return 9 <= len(payload) < 300 and payload[0] == 4 and payload[1] == 1 and payload[-1] == 0


@routine
def _recognise_segment(packet: Any, payload: Array) -> int:
    if http_heads.classify(payload) in (REQUEST, RESPONSE):
        return HTTP
    code = _recognise_start(payload)
    if code == GREETING and (packet.src_port in _SMTP_PORTS or _has_in_first_line(payload, _SMTP)):
        return SMTP
    if code == GREETING and (packet.src_port == _FTP_PORT or _has_in_first_line(payload, _FTP)):
        return FTP
    if code != UNKNOWN:
        return code
    if payload[0] == ord(":") and _has_in_first_line(payload, _NOTICE):
        return IRC
    # The length of a DNS message may come in a segment of its own.
    if dns.PORT in (packet.src_port, packet.dst_port) and (len(payload) == 2 or dns.classify(payload[2:]) != NOTHING):
        return DNS
    if _is_socks(payload):
        return OTHER
    if payload[0] in (3, 6) and (packet.payload_bytes == _RTMP_HANDSHAKE_BYTES or packet.dst_port == _RTMP_PORT):
        return OTHER
    is_enough = len(payload) >= MIN_PAYLOAD_BYTES or len(payload) == packet.payload_bytes
    return UNKNOWN if is_enough else UNSEEN


@routine
def _recognise_datagram(packet: Any, payload: Array) -> int:
    if len(payload) < MIN_PAYLOAD_BYTES:
        return UNSEEN
    if (packet.src_port == dns.PORT or packet.dst_port == dns.PORT) and dns.classify(payload) != NOTHING:
        return DNS
    version = be16(payload, int64(1)) << 16 | be16(payload, int64(3))
    # Versions 1 and 2, the drafts, and those of Google and Meta.
    is_quic = version in (1, 0x6B3343CF) or version >> 8 in (0xFF0000, 0xFACEB0) or version >> 16 in (0x5130, 0x5430)
    if payload[0] >= 0xC0 and is_quic:
        return QUIC
    is_stun = be24(payload, int64(4)) == 0x2112A4
    return OTHER if is_stun or be24(payload, int64(0)) in (0x16FEFF, 0x16FEFD) else UNSEEN  # or DTLS


@routine
def recognise(data: Array, packets: Array, captured: Array) -> None:
    """Set each packet's `service`. `captured` is how many bytes of its payload are in `data`."""
    for number in range(len(packets)):
        packet = packets[number]
        payload = data[packet.payload_at : packet.payload_at + captured[number]]
        if len(payload) and packet.protocol == TCP:
            packet.service = _recognise_segment(packet, payload)
        elif packet.protocol == UDP:
            packet.service = _recognise_datagram(packet, payload)
