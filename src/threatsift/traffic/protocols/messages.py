"""A message that was gathered from packets, before its fields are read."""

import numpy as np

# The most that is read of one message.
MAX_MESSAGE_BYTES = 1 << 14

# UNDECIDED is a start too short to tell. A server's TLS handshake is a CERTIFICATE from its first byte on.
NOTHING, UNDECIDED, DNS_QUERY, DNS_RESPONSE, REQUEST, RESPONSE, CLIENT_HELLO, CERTIFICATE = range(8)
FROM_SERVER = (DNS_RESPONSE, RESPONSE, CERTIFICATE)
# In place of a message's size while more of it is to come.
INCOMPLETE = 0

MESSAGE = np.dtype(
    [
        ("key", "u8"),  # of its stream; 0 marks a free slot
        ("time_us", "i8"),  # of its first segment
        ("last_us", "i8"),
        ("src_high", "u8"),
        ("src_low", "u8"),
        ("dst_high", "u8"),
        ("dst_low", "u8"),
        ("sequence", "i8"),
        ("at", "i8"),
        ("length", "i8"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("protocol", "u1"),
        ("kind", "u1"),
    ],
    align=True,
)
