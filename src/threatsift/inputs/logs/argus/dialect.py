"""Argus flows as `ra` prints them (binetflow)."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.columns import parse_tcp_flags, read_protocol_and_ports, subtract_link_headers
from threatsift.inputs.logs.interface import Dialect
from threatsift.inputs.tables.cells import Cells
from threatsift.traffic.packets.schema import TCP

_NOT_IP = ["arp", "rarp", "llc", "man", "ipx/spx", "lldp", "stp", "loop", "unas"]
# Without `-Zb`, the state is a word in place of each side's flags.
_STATE_FLAGS = {
    "INT": "S_", "REQ": "S_", "ACC": "S_SA", "CON": "PA_PA", "EST": "PA_PA", "FIN": "FSPA_FSPA",
    "CLO": "FSPA_FSPA", "RST": "SPA_SRPA",
}  # fmt: skip
# A `?` in the arrow says that Argus saw no handshake.
_MIDWAY_FLAGS = {"FIN": "FPA_FPA", "CLO": "FPA_FPA", "RST": "RA_RA"}
# Of a reset connection, by its packets: too few for a whole handshake as well as the reset.
_RESET_FLAGS = {1: "R_", 2: "S_RA", 3: "SR_SA"}


class Argus(Dialect):
    """The dialect of Argus, whose rows are two-way flows with a state."""

    name = "argus-binetflow"
    spellings: ClassVar = {
        "start": "StartTime", "duration": "Dur", "protocol": "Proto", "src": "SrcAddr", "src_port": "Sport",
        "dst": "DstAddr", "dst_port": "Dport", "state": "State", "packets": "TotPkts", "bytes": "TotBytes",
        "fwd_bytes": "SrcBytes", "fwd_packets": "SrcPkts", "arrow": "Dir",
    }  # fmt: skip
    required = ("start", "src", "dst", "packets", "bytes")

    def name_format(self, container: str) -> str:
        return self.name

    def find_other_rows(self, cells: Cells) -> dict[str, pl.Series]:
        return {"not IP": cells.read_text("protocol").str.to_lowercase().is_in(_NOT_IP)}

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        flows = read_protocol_and_ports(cells)
        rows = pl.DataFrame(
            {
                **flows,
                **{role: cells.read_count(role) for role in ("packets", "bytes", "fwd_packets", "fwd_bytes")},
                "arrow": cells.read_text("arrow").fill_null(""),
                "state": cells.read_text("state").str.to_uppercase(),
            }
        )
        rows = rows.with_columns(pl.col("fwd_packets").fill_null(_estimate_packets_sent()))
        share = pl.col("bytes") * (pl.col("fwd_packets") / pl.col("packets").clip(1))
        rows = rows.with_columns(
            pl.col("fwd_bytes").fill_null(share.cast(pl.Int64, strict=False)), flags=_spell_flags()
        )
        sides = rows["flags"].str.split_exact("_", 1).struct.unnest()
        flows |= {
            "start_us": cells.read_time("start"),
            "duration_us": cells.read_number("duration") * 1e6,
            "fwd_packets": rows["fwd_packets"],
            "fwd_ip_bytes": subtract_link_headers(rows["fwd_bytes"], rows["fwd_packets"]),
            "bwd_packets": (answers := (rows["packets"] - rows["fwd_packets"]).clip(0)),
            "bwd_ip_bytes": subtract_link_headers(rows["bytes"] - rows["fwd_bytes"], answers),
            "fwd_tcp_flags": parse_tcp_flags(sides["field_0"].set(sides["field_1"].is_null(), None)),
            "bwd_tcp_flags": parse_tcp_flags(sides["field_1"]),
        }
        for side in ("fwd", "bwd"):
            flows[f"{side}_tcp_flags"] = flows[f"{side}_tcp_flags"].set(flows[f"{side}_packets"].eq_missing(0), 0)
        return flows


def _estimate_packets_sent() -> pl.Expr:
    """Estimate the packets that were sent, from their total: all, none, or half of a two-way flow's."""
    packets, sent, arrow, state = pl.col("packets"), pl.col("fwd_bytes"), pl.col("arrow"), pl.col("state")
    # Of TCP, `->` says only who began. Of other protocols, and with a `?`, it says who sent.
    was_accepted = ~state.str.contains("^(INT|REQ|.*_)$").fill_null(False) & ~_is_stray_acceptance()
    is_two_way = (
        arrow.str.contains("<.>")
        | ((arrow == "") & (state == "CON"))
        | ((pl.col("protocol") == TCP) & ~arrow.str.contains("?", literal=True) & was_accepted)
    )
    half = (packets + 1) // 2
    by_arrow = pl.when(arrow.is_in(["<-", "<?"])).then(0).when(is_two_way).then(half).otherwise(packets)
    by_bytes = pl.when(sent == pl.col("bytes")).then(packets).when(sent > 0).then(half).otherwise(0)
    return pl.when(sent.is_null()).then(by_arrow).otherwise(by_bytes)


def _is_stray_acceptance() -> pl.Expr:
    """Mark the SYN-ACKs that answer nothing. Argus then names the server as the source."""
    from_service = (pl.col("src_port") < 1024) & (pl.col("dst_port") >= 1024)
    return (pl.col("state") == "ACC") & ((pl.col("packets") == 1) | (from_service & pl.col("fwd_bytes").is_null()))


def _spell_flags() -> pl.Expr:
    state = pl.col("state")
    return (
        pl.when((state == "ACC") & (pl.col("fwd_packets") == pl.col("packets")))
        .then(pl.lit("SA_"))
        .when(pl.col("arrow").str.contains("?", literal=True))
        .then(state.replace(_STATE_FLAGS | _MIDWAY_FLAGS))
        .when(state == "RST")
        .then(pl.col("packets").replace_strict(_RESET_FLAGS, default=_STATE_FLAGS["RST"]))
        .otherwise(state.replace(_STATE_FLAGS))
    )
