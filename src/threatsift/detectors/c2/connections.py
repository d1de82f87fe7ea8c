"""From flows, whichever side spoke first, to connections from a client to a server's port."""

from collections.abc import Sequence

import polars as pl

from threatsift.traffic.addresses import is_inside, is_private, within
from threatsift.traffic.flows import payload_bytes
from threatsift.traffic.packets import ACK, FIN, RST, SYN, TCP, UDP

CLIENT, SERVER = ["client_high", "client_low"], ["server_high", "server_low"]
ENDPOINTS = [*CLIENT, *SERVER, "port", "protocol"]
# A client, a server's address and a port. Channels are made of routes once their names are known.
ROUTE = pl.struct(ENDPOINTS).hash()
# An event's source is always the client.
AS_ROUTE = {
    "src_high": "client_high", "src_low": "client_low", "src_port": "client_port",
    "dst_high": "server_high", "dst_low": "server_low", "dst_port": "port",
}  # fmt: skip
AS_FLOW = {new: old for old, new in AS_ROUTE.items()}
_FIRST_EPHEMERAL_PORT = 32_768


def connections(flows: pl.DataFrame, inside: Sequence[str] = (), clock_step_us: int = 1) -> pl.DataFrame:
    """`ENDPOINTS`, their hash as `route`, and what is known of each connection."""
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
    flows = flows.with_columns(src_is_local=is_inside("src", inside), dst_is_local=is_inside("dst", inside))
    inward = col("dst_is_local") & ~col("src_is_local")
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
            closed=(both_opened & ((sent_flags | col("bwd_tcp_flags")) & (FIN | RST) > 0)).fill_null(False),
            client_is_local=of("src_is_local", "dst_is_local"),
            server_is_local=of("dst_is_local", "src_is_local"),
            **{name: name for name in ("service", "uid", "community_id")},
        )
        # Whoever knocks from outside is not one of the hosts that are watched.
        .filter(col("client_is_local") | ~col("server_is_local"))
        .with_columns(route=ROUTE)
        .collect()
    )


def _is_group(side: str) -> pl.Expr:
    """Multicast, broadcast and unspecified addresses, where discovery protocols live."""
    is_broadcast = is_private(side) & (pl.col(f"{side}_high") == 0) & (pl.col(f"{side}_low") % 256 == 255)
    groups = within(side, "224.0.0.0/3", "0.0.0.0/32", "ff00::/8", "::/128")
    # In a network larger than a /24 such an address is a host, which shows when it sends or is connected to.
    return groups | (is_broadcast & (pl.col("protocol") == UDP)) if side == "dst" else groups
