"""Telling from sizes alone that a TCP flow never got past its handshake, for logs that lack the flags."""

import polars as pl

from threatsift.traffic.packets.schema import ACK, SYN, TCP

# In IP bytes: a SYN with the options that systems send, over IPv4 and over IPv6.
SYN_SIZES = (40, 44, 48, 52, 60, 64, 68, 72, 80, 84)
# Less the sizes that a bare ACK has as well, so that a keep-alive and its answer are no handshake.
_SYN_ACK_SIZES = {4: (44, 48, 60), 6: (64, 68, 80)}


def are_all_sized(packets: pl.Series, ip_bytes: pl.Series, sizes: tuple[int, ...] = SYN_SIZES) -> pl.Series:
    """Tell whether the packets could all be of one of these sizes."""
    return (ip_bytes / packets).is_in([float(size) for size in sizes]).fill_null(False)


def mark_unfinished_handshakes(flows: pl.DataFrame, is_ipv6: pl.Series) -> list[pl.Series]:
    """Return the flags of both sides, filled in where one packet like a SYN drew only packets like a SYN-ACK."""
    is_lone = (flows["protocol"] == TCP) & (flows["fwd_packets"] == 1) & (flows["fwd_tcp_flags"].fill_null(0) == 0)
    if not is_lone.any():
        return [flows["fwd_tcp_flags"], flows["bwd_tcp_flags"]]
    answers = flows["bwd_packets"], flows["bwd_ip_bytes"]
    unfinished = (
        is_lone
        & are_all_sized(flows["fwd_packets"], flows["fwd_ip_bytes"])
        & are_all_sized(*answers, _SYN_ACK_SIZES[6]).zip_with(is_ipv6, are_all_sized(*answers, _SYN_ACK_SIZES[4]))
    ).fill_null(False)
    return [flows["fwd_tcp_flags"].set(unfinished, SYN), flows["bwd_tcp_flags"].set(unfinished, SYN | ACK)]
