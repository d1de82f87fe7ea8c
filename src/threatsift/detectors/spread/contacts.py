"""From flows to contacts between our hosts: sessions on the ports of remote administration, and who serves whom."""

import numpy as np
import polars as pl

from threatsift._util.times import HOUR_US
from threatsift.detectors.spread.signs import ACTOR, COLUMNS, TARGET
from threatsift.tables.grouping import filter_rows
from threatsift.tables.records import or_zero
from threatsift.tables.table import Totals
from threatsift.traffic.packets.schema import TCP

col = pl.col
# By port: the sign, and the payload of both directions beyond which a session got further than a greeting.
_SESSIONS = {
    139: ("smb session", 2000), 445: ("smb session", 2000), 135: ("rpc session", 300), 3389: ("rdp session", 8000),
    5985: ("winrm session", 2000), 5986: ("winrm session", 4000),
}  # fmt: skip
KERBEROS_PORT = 88
# Where agents report to WSUS, Configuration Manager, Puppet, Salt, BigFix, Tanium, Endpoint Central, Lansweeper and
# Zabbix. Other management servers use the web's ports.
MANAGEMENT_PORTS = (8530, 8531, 10123, 8140, 4505, 4506, 52311, 17472, 8020, 8027, 8383, 9524, 10051)
AGENT_PORTS = (80, 443, 8080, 8443, *MANAGEMENT_PORTS)
_FEWEST_BYTES = np.zeros(1 << 16, np.int16)
_FEWEST_BYTES[[KERBEROS_PORT, *AGENT_PORTS]] = 1
_FEWEST_BYTES[list(_SESSIONS)] = [size for _, size in _SESSIONS.values()]
_FEWEST_PACKETS = 10
# A host is a server if this many use it, and they are this share of all who use any host in that way.
_FEWEST_CLIENTS, _SHARE_OF_CLIENTS = 5, 0.25

TABLES = {
    "sessions": Totals(
        what="spread's sessions",
        keys=[*ACTOR, *TARGET, "dst_port", "hour_number"],
        columns={"sent": "sum", "received": "sum"},
        group=ACTOR,
    ),
    "clients": Totals(what="spread's clients of servers", keys=[*ACTOR, *TARGET, "dst_port"], matters=False),
}


def extract_contacts(flows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return the inside flows that succeeded on a port of interest, by the name of their table."""
    is_inside = flows["src_is_local"].to_numpy() & flows["dst_is_local"].to_numpy()
    is_near = is_inside & (_FEWEST_BYTES.take(or_zero(flows["dst_port"])) > 0)
    if not is_near.any():
        return {}
    measures = ["protocol", "src_is_server", "src_bytes", "dst_bytes", "fwd_packets", "bwd_packets"]
    flows = filter_rows(flows[*ACTOR, *TARGET, "dst_port", "source", "start_us", *measures], is_near)
    # A count that was not recorded is NaN here, and no comparison holds for it.
    protocol, is_reversed, sent, received, packets, replies = (flows[name].to_numpy() for name in measures)
    port = flows["dst_port"].to_numpy()
    is_answered = ~(replies == 0) & ~(received == 0) & ~(sent == 0)
    size = np.nan_to_num(sent) + np.nan_to_num(received)
    is_large = (size >= _FEWEST_BYTES.take(port)) | (np.isnan(sent) & (packets >= _FEWEST_PACKETS))
    has_succeeded = is_answered & is_large & ~is_reversed & ((protocol == TCP) | (port == KERBEROS_PORT))
    rows = pl.DataFrame(
        {
            **flows[*ACTOR, *TARGET, "dst_port", "source"].to_dict(),
            "time_us": flows["start_us"],
            "hour_number": flows["start_us"].to_numpy() // HOUR_US,
            "sent": np.nan_to_num(sent).astype(np.int64),
            "received": np.nan_to_num(received).astype(np.int64),
        }
    )
    is_session = np.isin(port, list(_SESSIONS))
    return {
        "sessions": filter_rows(rows, has_succeeded & is_session),
        "clients": filter_rows(rows, has_succeeded & ~is_session),
    }


def find_sessions(sessions: pl.DataFrame) -> pl.DataFrame:
    """Return the sessions as signs, and say of each whether its target is a server that most hosts use."""
    signs = {port: sign for port, (sign, _) in _SESSIONS.items()}
    rows = sessions.with_columns(sign=col("dst_port").replace_strict(signs), item=pl.lit(""))
    actor, target = pl.struct(ACTOR).hash(), pl.struct(TARGET).hash()
    clients, everyone = actor.n_unique().over(*TARGET, "sign"), actor.n_unique().over("sign")
    rows = rows.with_columns(to_server=(clients >= _FEWEST_CLIENTS) & (clients >= _SHARE_OF_CLIENTS * everyone))
    # A few hosts that all reach the same many are no clients, but spread side by side.
    are_few = target.filter("to_server").n_unique().over("sign") < everyone
    return rows.select(*COLUMNS, "sent", "received", to_server=col("to_server") & are_few)
