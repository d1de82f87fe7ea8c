"""Views: a table's columns as a row model needs them, under one set of names and units."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import polars as pl

from threatsift.inputs.rows import cic
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.records.needs import RowRequest

FLOW_MEASURES = (
    "duration_us", "fwd_packets", "bwd_packets", "fwd_payload_bytes", "bwd_payload_bytes", "fwd_payload_min_bytes",
    "fwd_payload_max_bytes", "bwd_payload_min_bytes", "bwd_payload_max_bytes", "idle_mean_us", "gap_max_us",
    "fwd_tcp_flags",
)  # fmt: skip
# The 29 that Sriyanto et al. keep.
UNSW_MEASURES = (
    "rate", "sttl", "dttl", "sload", "dload", "sloss", "dloss", "swin", "dwin", "stcpb", "dtcpb", "tcprtt", "synack",
    "ackdat", "dur", "spkts", "dpkts", "sbytes", "dbytes", "smean", "dmean", "sinpkt", "dinpkt", "sjit", "djit",
    "proto", "service", "state", "trans_depth",
)  # fmt: skip
# The columns of the raw UNSW-NB15 files, which have no header.
UNSW_RAW_COLUMNS = (
    "srcip", "sport", "dstip", "dsport", "proto", "state", "dur", "sbytes", "dbytes", "sttl", "dttl", "sloss", "dloss",
    "service", "sload", "dload", "spkts", "dpkts", "swin", "dwin", "stcpb", "dtcpb", "smeansz", "dmeansz",
    "trans_depth", "res_bdy_len", "sjit", "djit", "stime", "ltime", "sintpkt", "dintpkt", "tcprtt", "synack", "ackdat",
    "is_sm_ips_ports", "ct_state_ttl", "ct_flw_http_mthd", "is_ftp_login", "ct_ftp_cmd", "ct_srv_src", "ct_srv_dst",
    "ct_dst_ltm", "ct_src_ltm", "ct_src_dport_ltm", "ct_dst_sport_ltm", "ct_dst_src_ltm", "attack_cat", "label",
)  # fmt: skip


class View(ABC):
    """A way to read a table as measures. `columns` holds the table's own name for each role that it fills."""

    name: ClassVar[str]

    def __init__(self, table: Table, spellings: Mapping[str, Sequence[str]]) -> None:
        found = {role: table.find(*names) for role, names in spellings.items()}
        self.columns = {role: name for role, name in found.items() if name}

    @classmethod
    def fits(cls, table: Table) -> bool:
        """Say whether the table is of this view's kind, complete or not."""
        return True

    @abstractmethod
    def convert(self, cells: Cells) -> pl.DataFrame:
        """Return the measures in these cells. What is neither in the table nor derivable is null."""

    def spell(self, measure: str) -> str:
        """Return what to call a missing measure in a message."""
        return measure


class FlowView(View):
    """CICFlowMeter's dialects and our own `flows` output, as `FLOW_MEASURES`."""

    name = "flow"

    def __init__(self, table: Table, dialect: str | None = None) -> None:
        self._is_ours = bool(table.find("fwd_payload_bytes"))
        self._dialect = dialect
        self._meter: cic.Meter | None = None
        spellings = {name: name for name in FLOW_MEASURES} if self._is_ours else cic.SPELLINGS
        super().__init__(table, {role: names.split() for role, names in spellings.items()})
        for side in ("fwd", "bwd"):  # a mean serves only to derive one of these
            if {f"{side}_packets", f"{side}_bytes"} <= self.columns.keys():
                self.columns.pop(f"{side}_mean", None)

    @classmethod
    def fits(cls, table: Table) -> bool:
        return len(cls(table).columns.keys() - {"protocol"}) >= 4

    def convert(self, cells: Cells) -> pl.DataFrame:
        if self._is_ours:
            return pl.DataFrame({name: cells.read_number(name, name != "idle_mean_us") for name in FLOW_MEASURES})
        self._meter = self._meter or cic.identify_meter(cells, self._dialect)
        return pl.DataFrame(cic.read_measures(cells, self._meter)).select(FLOW_MEASURES).cast(pl.Float64)

    def spell(self, measure: str) -> str:
        return measure if self._is_ours else cic.TITLES.get(measure, measure)


class UnswView(View):
    """The partition files and the raw files of UNSW-NB15, as `UNSW_MEASURES`."""

    name = "unsw"
    _RAW_NAMES: ClassVar = {"smean": "smeansz", "dmean": "dmeansz", "sinpkt": "sintpkt", "dinpkt": "dintpkt"}

    def __init__(self, table: Table) -> None:
        super().__init__(table, {name: (name, self._RAW_NAMES.get(name, name)) for name in UNSW_MEASURES})

    @classmethod
    def fits(cls, table: Table) -> bool:
        return len(cls(table).columns) >= 10

    def convert(self, cells: Cells) -> pl.DataFrame:
        texts, counts = ("proto", "service", "state"), ("bytes", "pkts", "mean", "loss", "tcpb")
        frame = pl.DataFrame(
            {
                name: cells.read_category(name) if name in texts else cells.read_number(name, name.endswith(counts))
                for name in UNSW_MEASURES
            }
        )

        def divide(part: pl.Expr, whole: str) -> pl.Expr:
            return pl.when(pl.col(whole) == 0).then(0).otherwise(part / pl.col(whole))

        derived = {"rate": divide(pl.col("spkts") + pl.col("dpkts") - 1, "dur")}
        for side in "sd":
            total, gaps = pl.col(f"{side}bytes"), (pl.col(f"{side}pkts") - 1).clip(0)
            derived[f"{side}mean"] = divide(total, f"{side}pkts").round()
            derived[f"{side}load"] = divide(8 * gaps * divide(total, f"{side}pkts"), "dur")
        return frame.with_columns(pl.col(name).fill_null(value) for name, value in derived.items())


class ColumnView(View):
    """Any table: the named columns as they are."""

    name = "columns"

    def __init__(self, table: Table, names: Sequence[str], texts: Sequence[str]) -> None:
        super().__init__(table, {name: (name,) for name in names})
        self._names, self._texts = names, texts

    def convert(self, cells: Cells) -> pl.DataFrame:
        return pl.DataFrame(
            {
                name: cells.read_category(name) if name in self._texts else cells.read_number(name)
                for name in self._names
            }
        )


def make_view(request: RowRequest, table: Table, dialect: str | None) -> View:
    """Make the view of a table that a row model asks for."""
    if request.view == FlowView.name:
        return FlowView(table, dialect)
    return UnswView(table) if request.view == UnswView.name else ColumnView(table, request.columns, request.texts)
