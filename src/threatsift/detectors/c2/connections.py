"""From flows, whichever side spoke first, to connections from a client to a server's port."""

import polars as pl

from threatsift.traffic.addresses import is_private, within
from threatsift.traffic.flows import payload_bytes
from threatsift.traffic.packets import ACK, RST, SYN, TCP, UDP

CLIENT, SERVER = ["client_high", "client_low"], ["server_high", "server_low"]
ENDPOINTS = [*CLIENT, *SERVER, "port", "protocol"]
_FIRST_EPHEMERAL_PORT = 32_768


def connections(flows: pl.DataFrame, clock_step_us: int = 1) -> pl.DataFrame:
    """`ENDPOINTS`, their hash as `channel`, and what is known of each connection."""
    col = pl.col
    if clock_step_us > 1:
        # Rounded times keep the clock's own rhythm. A fixed scatter over its step takes that away.
        scatter = pl.struct("src_low", "src_port", "dst_low", "dst_port", "start_us").hash() % clock_step_us
        flows = flows.with_columns(col("start_us") + scatter.cast(pl.Int64))
    sent_flags, is_tcp = col("fwd_tcp_flags"), col("protocol") == TCP
    # Some logs record no flags, and write 0.
    opened = pl.when(is_tcp & (sent_flags > 0)).then(sent_flags & SYN > 0)
    bare_syn = (opened & (sent_flags & ACK == 0)).fill_null(False)
    from_service = (col("src_port") < 1024) & (col("dst_port") >= 1024)
    from_lower = (col("src_port") < _FIRST_EPHEMERAL_PORT) & (col("dst_port") >= _FIRST_EPHEMERAL_PORT)
    inward = is_private("dst") & ~is_private("src")
    both_opened = (opened & (col("bwd_tcp_flags") & SYN > 0)).fill_null(False)
    unicast = flows.lazy().filter(col("protocol").is_in([TCP, UDP]), ~_is_group("dst"), ~_is_group("src"))
    oriented = unicast.with_columns(
        reversed=~bare_syn & ~both_opened & (from_service | (from_lower & (is_tcp | inward))),
        **{f"{way}_payload": payload_bytes(way) for way in ("fwd", "bwd")},
    )

    def of(client: str, server: str) -> pl.Expr:
        return pl.when("reversed").then(server).otherwise(client)

    refused = (col("bwd_tcp_flags") & (RST | SYN) == RST) & opened
    silent = (col("bwd_packets") == 0) & (~is_tcp | (opened.is_null() & (col("fwd_payload") == 0)))
    return (
        oriented.select(
            **{f"client_{half}": of(f"src_{half}", f"dst_{half}") for half in ("high", "low")},
            **{f"server_{half}": of(f"dst_{half}", f"src_{half}") for half in ("high", "low")},
            port=of("dst_port", "src_port"),
            protocol="protocol",
            client_port=of("src_port", "dst_port"),
            start_us="start_us",
            seconds=(col("duration_us") / 1e6).cast(pl.Float32),
            sent=of("fwd_payload", "bwd_payload").cast(pl.Float32),
            received=of("bwd_payload", "fwd_payload").cast(pl.Float32),
            packets=(col("fwd_packets") + col("bwd_packets").fill_null(0)).cast(pl.Float32),
            failed=((bare_syn | refused | silent) & ~col("reversed")).fill_null(False),
            midway=~opened.fill_null(True) | col("reversed"),
        )
        # Whoever knocks from outside is not one of the hosts that are watched.
        .filter(is_private("client") | ~is_private("server"))
        .with_columns(channel=pl.struct(ENDPOINTS).hash())
        .collect()
    )


def _is_group(side: str) -> pl.Expr:
    """Multicast, broadcast and unspecified addresses, where discovery protocols live."""
    is_broadcast = is_private(side) & (pl.col(f"{side}_high") == 0) & (pl.col(f"{side}_low") % 256 == 255)
    return within(side, "224.0.0.0/3", "0.0.0.0/32", "ff00::/8", "::/128") | is_broadcast
