"""A bounded, mergeable account of what each host asked about each rare domain."""

from collections import Counter
from collections.abc import Mapping

import polars as pl

from threatsift.names.domains import describe_hosts
from threatsift.tables.bounded import Summary
from threatsift.tables.grouping import Combination
from threatsift.traffic.events import NO_SUCH_NAME

col = pl.col
HOST = ("src_high", "src_low")
PAIR = (*HOST, "site")
SAMPLE = 128
A, NULL, TXT, KEY, AAAA, HTTPS, FIRST_PRIVATE = 1, 10, 16, 25, 28, 65, 65280
BROWSER_PROBE = "[a-z]{7,15}"
# Security products put long encoded questions to these. Other vendors are told by how they answer.
_REPUTATION_SERVICES = (
    "sophosxl.net", "sophosxl.com", "e5.sk", "eset.com", "mcafee.com", "trendmicro.com", "senderbase.org", "cymru.com",
    "spamhaus.org", "spamhaus.net", "surbl.org", "uribl.com", "barracudabrts.com", "mailshell.net", "sonicwall.com",
    "webcfs00.com", "webcfs01.com", "webcfs02.com", "webcfs03.com", "webcfs04.com", "webcfs07.com",
)  # fmt: skip
# NetBIOS, mDNS and LLMNR, which Zeek also writes to dns.log.
_LOCAL_PORTS = (137, 5353, 5355)
_SEARCHED = r"^(.+\.(?:com|net|org|info|biz|io|xyz|top))\..*\b(?:local|lan|home|internal|corp|localdomain|intranet)$"
_MOST_ROWS, _MOST_WAITING, _LONGEST_NAME, _FEWEST_LOOKUPS = 400_000, 100_000, 1024, 8

_TYPE, _CODE, _NAME = col("query_type").fill_null(A), col("response_code"), col("name")
_IS_RAW_TYPE = (_TYPE == NULL) | (_TYPE >= FIRST_PRIVATE)
HOLDS_DATA = _TYPE.is_in([TXT, KEY]) | _IS_RAW_TYPE
_IS_ADDRESS_TYPE = _TYPE.is_in([A, AAAA, HTTPS])
_IS_SERVICE = _NAME.str.contains(r"(^|\.)_[a-z-]+\.|\.arpa$") & (_NAME.str.len_bytes() < 120)
# Only a popular domain's owner sees its lookups, unless the host sends them to a server of its own choice.
_IS_BLATANT = _IS_RAW_TYPE | (_NAME.str.len_bytes() >= 180)
_TOTALS: dict[str, Combination] = {
    "lookups": "sum", "failed": "sum", "resolved": "sum", "uid": "min", "is_public": "max", "is_local_name": "max",
}  # fmt: skip
_SAMPLED: dict[str, Combination] = {
    "lookups": "sum", "failed": "max", "uid": "min", "query_type": "max", "address": "max",
}  # fmt: skip


class Samples(Summary):
    """Distinct texts of each host and domain: those with the lowest hashes, which also tell how many there were."""

    def _combined(self, rows: pl.DataFrame) -> pl.DataFrame:
        return super()._combined(rows).filter(col("text").hash().rank("ordinal").over(*PAIR, "is_answer") <= SAMPLE)

    def _most_useful(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Whole samples: half of the room is for the latest, and the rest for those that hold the most text."""
        latest, size = col("last_us").max().over(PAIR), col("text").str.len_bytes().sum().over(PAIR)
        is_new = latest.rank("max", descending=True) <= self._most_rows // 2
        return rows.sort(is_new, size, *PAIR, descending=True).head(self._most_rows)


class Lookups:
    def __init__(self, dropped: Counter[str]) -> None:
        full = "were dropped because dns's table was full"
        self._tables = {
            "sites": Summary(PAIR, _TOTALS, _MOST_ROWS, dropped, f"quiet domains {full}"),
            "samples": Samples((*PAIR, "is_answer", "text"), _SAMPLED, _MOST_ROWS, dropped, f"names {full}"),
            "resolvers": Summary(HOST, {}, _MOST_ROWS // 4, dropped, f"resolvers {full}"),
        }
        # Events are taken in together, as the cost of doing so hardly depends on their number.
        self._waiting: list[pl.DataFrame] = []
        self._waiting_rows = 0

    def update(self, events: pl.DataFrame) -> None:
        self._waiting.append(events)
        self._waiting_rows += events.height
        if self._waiting_rows >= _MOST_WAITING or len(self._waiting) >= 1000:
            self._take_in()

    def is_too_little(self) -> bool:
        """Whether no finding is possible, which is quick to tell of a small capture."""
        if self._tables["sites"] or self._waiting_rows > 1000:
            return False
        return self._waiting_rows < _FEWEST_LOOKUPS or (
            self._waiting_rows < 30 and pl.concat(self._waiting)["query"].n_unique() < _FEWEST_LOOKUPS
        )

    def tables(self) -> dict[str, pl.DataFrame]:
        self._take_in()
        return {name: table.settled() for name, table in self._tables.items() if table}

    def merge(self, tables: Mapping[str, pl.DataFrame]) -> None:
        for name, rows in tables.items():
            self._tables[name].add(rows)

    def forget(self, before_us: int) -> None:
        self._take_in()
        for table in self._tables.values():
            table.forget(before_us)

    def _take_in(self) -> None:
        if not self._waiting:
            return
        events = pl.concat(self._waiting).filter(~col("dst_port").is_in(_LOCAL_PORTS).fill_null(False))
        self._waiting, self._waiting_rows = [], 0
        if (lookups := _of_rare_sites(events)).is_empty():
            return
        self._tables["sites"].count(lookups)
        self._tables["samples"].count(_texts(lookups))
        served = lookups.filter(col("src_low") != col("dst_low"))
        self._tables["resolvers"].count(served.select("time_us", src_high="dst_high", src_low="dst_low"))


def _of_rare_sites(events: pl.DataFrame) -> pl.DataFrame:
    asked = col("query").str.head(_LONGEST_NAME).str.to_lowercase()
    names = events.select(col("query").drop_nulls().unique()).with_columns(inner=asked.str.extract(_SEARCHED))
    names = names.with_columns(name=pl.coalesce("inner", asked)).filter(~_IS_SERVICE, _NAME != "")
    if names.is_empty():
        return names
    is_registered = ~col("is_local_name") & (~col("has_unknown_suffix") | col("suffix").is_in(["bazar", "bit"]))
    facts = describe_hosts(names["name"]).select(
        "name",
        # Sent straight to a server, a name needs no domain: a tag comes first, and the data ends it.
        pl.when("has_unknown_suffix", col("suffix").str.len_bytes() >= 16)
        .then(_NAME.str.extract(r"^([^.]*)"))
        .otherwise("site")
        .alias("site"),
        "is_local_name",
        is_known=col("is_popular") | col("is_open_service"),
        is_public=is_registered & (~col("is_shared") | col("is_dynamic")) & ~col("site").str.starts_with("xn--"),
    )
    names = names.join(facts.filter(~col("site").is_in(_REPUTATION_SERVICES)), "name")
    # That a name failed with a search suffix says nothing of the name itself.
    is_own = col("inner").is_null()
    return (
        events.lazy()
        .join(names.lazy(), "query")
        .filter(~col("is_known") | _IS_BLATANT)
        .with_columns(
            query_type=_TYPE,
            lookups=col("is_query").cast(pl.Int64),
            failed=((_CODE == NO_SUCH_NAME) & is_own).fill_null(False).cast(pl.Int64),
            resolved=(_CODE == 0).fill_null(False).cast(pl.Int64),
            # Mail servers ask about the made-up domains of spam, but not for their addresses first.
            is_public=col("is_public") & _IS_ADDRESS_TYPE & ~col("is_known"),
        )
        .collect()
    )


def _texts(lookups: pl.DataFrame) -> pl.DataFrame:
    """The part of each name before its domain, and each answer that may be encoded data."""
    is_data = HOLDS_DATA & (col("answers").list.len() > 0)
    kept, element = (*PAIR, "time_us", "lookups", "failed", "uid", "query_type"), pl.element()
    names = lookups.filter(col("site") != _NAME).select(
        *kept,
        text=_NAME.str.strip_suffix("." + col("site")),
        address=pl.when(_TYPE == A).then(col("answers").list.last().str.head(16)),
        is_answer=False,
    )
    encoded = col("answers").list.eval(element.filter(element.str.contains(r"^[\w+/=\\.-]{32}\S*( \S{32,})*$")))
    answers = lookups.filter(is_data).select(
        *kept, text=encoded.list.sort().list.first().str.head(255), address=pl.lit(None, pl.String), is_answer=True
    )
    return pl.concat([names.filter(col("text").str.len_bytes() >= 5), answers.drop_nulls("text")])


def without_forwarded(sites: pl.DataFrame, resolvers: pl.DataFrame | None) -> pl.DataFrame:
    """Leave out what a resolver asked for clients that are seen themselves, and mark the rest `is_resolver`."""
    if resolvers is None:
        return sites.with_columns(is_resolver=False)
    sites = sites.join(resolvers.select(*HOST, is_resolver=True), HOST, "left")
    sites = sites.with_columns(col("is_resolver").fill_null(False))
    of_clients = (col("count") * ~col("is_resolver")).sum().over("site")
    return sites.filter(~col("is_resolver") | (4 * of_clients < col("count")))
