"""The decoded packet, and the protocol numbers that give its fields meaning."""

import numpy as np

# Addresses are two 64-bit halves. IPv4 is stored as ::ffff:a.b.c.d.
IPV4_PREFIX = 0xFFFF << 32

ICMP, TCP, UDP, GRE, ICMPV6, SCTP = 1, 6, 17, 47, 58, 132
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
WHOLE, FIRST_FRAGMENT, LATER_FRAGMENT = 0, 1, 2
# Less than this of a longer payload says nothing. Captures of headers alone often hold a few bytes of it.
MIN_PAYLOAD_BYTES = 16

# The end of the year 2999. Later times are damage, and would overflow date arithmetic.
LATEST_TIME_US = 32_503_680_000_000_000

PACKET = np.dtype(
    [
        ("time_us", "i8"),
        ("src_high", "u8"),
        ("src_low", "u8"),
        ("dst_high", "u8"),
        ("dst_low", "u8"),
        ("ip_bytes", "u4"),
        ("payload_bytes", "u4"),
        ("sequence", "u4"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("payload_at", "u4"),  # where the payload starts in the chunk that was decoded
        ("source", "u4"),  # the number of the input that it came from, which the engine sets
        ("protocol", "u1"),
        ("flags", "u1"),  # TCP flags, or the ICMP type
        ("fragment", "u1"),
        ("service", "u1"),  # what the payload looks like, as a code of `traffic.services`
    ],
    align=True,
)
