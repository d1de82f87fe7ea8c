"""What each host asked about each rare domain."""

import polars as pl

from threatsift._util.times import HOUR_US
from threatsift.names.domains import describe_hosts
from threatsift.tables.factorize import Combination
from threatsift.tables.table import Table, Totals
from threatsift.tables.table_set import TableSet
from threatsift.traffic.events import NO_SUCH_NAME

col = pl.col
HOST = ("src_high", "src_low")
PAIR = (*HOST, "site")
SAMPLE = 128
A, NULL, TXT, KEY, AAAA, HTTPS, FIRST_PRIVATE = 1, 10, 16, 25, 28, 65, 65280
BROWSER_PROBE = "[a-z]{7,15}"
# Security products put long encoded questions to these. Other vendors are told by how they answer.
REPUTATION_SERVICES = (
    "sophosxl.net", "sophosxl.com", "e5.sk", "eset.com", "mcafee.com", "trendmicro.com", "senderbase.org", "cymru.com",
    "spamhaus.org", "spamhaus.net", "surbl.org", "uribl.com", "barracudabrts.com", "mailshell.net", "sonicwall.com",
    "webcfs00.com", "webcfs01.com", "webcfs02.com", "webcfs03.com", "webcfs04.com", "webcfs07.com",
)  # fmt: skip
# NetBIOS, mDNS and LLMNR, which Zeek also writes to dns.log.
LOCAL_PORTS = (137, 5353, 5355)
_SEARCHED = r"^(.+\.(?:com|net|org|info|biz|io|xyz|top))\..*\b(?:local|lan|home|internal|corp|localdomain|intranet)$"
_LONGEST_NAME = 1024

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


class _Samples(Totals):
    """Distinct texts of each host and domain: those with the lowest hashes, which also tell how many there were."""

    def combine(self, rows: pl.DataFrame, by_hour: bool) -> pl.DataFrame:
        hour = [col("last_us") // HOUR_US] if by_hour else []
        place = col("text").hash().rank("ordinal").over(*PAIR, "is_answer", *hour)
        return super().combine(rows, by_hour).filter(place <= SAMPLE)


TABLES: dict[str, Table] = {
    # A domain that does not exist is evidence by itself, and so is a long text.
    "sites": Totals(
        what="dns's domains",
        keys=PAIR,
        columns=_TOTALS,
        cap=400_000,
        worth=col("count").log(2) + 6 * (col("failed") > 0),
    ),
    "samples": _Samples(
        what="dns's names",
        keys=(*PAIR, "is_answer", "text"),
        columns=_SAMPLED,
        group=PAIR,
        cap=400_000,
        worth=col("text").str.len_bytes().sum().over(PAIR).log(2),
    ),
    "resolvers": Totals(what="dns's resolvers", keys=HOST, matters=False),
}


def record_lookups(evidence: TableSet, events: pl.DataFrame) -> None:
    """Add the lookups of rare domains in a batch of DNS events."""
    lookups = _select_rare_sites(events.filter(~col("dst_port").is_in(LOCAL_PORTS).fill_null(False)))
    if lookups.is_empty():
        return
    evidence.add("sites", lookups)
    evidence.add("samples", _extract_texts(lookups))
    evidence.add("resolvers", extract_resolvers(lookups))


def extract_resolvers(lookups: pl.DataFrame) -> pl.DataFrame:
    """Return the server of each lookup in the columns of a `HOST`, unless it asked itself."""
    served = lookups.filter(col("src_low") != col("dst_low"))
    return served.select("time_us", "source", src_high="dst_high", src_low="dst_low")


def _select_rare_sites(events: pl.DataFrame) -> pl.DataFrame:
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
    names = names.join(facts.filter(~col("site").is_in(REPUTATION_SERVICES)), "name")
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
        .collect(engine="in-memory")
    )


def _extract_texts(lookups: pl.DataFrame) -> pl.DataFrame:
    """Return the part of each name before its domain, and each answer that may be encoded data."""
    is_data = HOLDS_DATA & (col("answers").list.len() > 0)
    kept, element = (*PAIR, "time_us", "source", "lookups", "failed", "uid", "query_type"), pl.element()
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


def drop_forwarded(sites: pl.DataFrame, resolvers: pl.DataFrame) -> pl.DataFrame:
    """Leave out what a resolver asked for clients that are seen themselves, and mark the rest `is_resolver`."""
    if resolvers.is_empty():
        return sites.with_columns(is_resolver=False)
    sites = sites.join(resolvers.select(*HOST, is_resolver=True), HOST, "left")
    sites = sites.with_columns(col("is_resolver").fill_null(False))
    of_clients = (col("count") * ~col("is_resolver")).sum().over("site")
    return sites.filter(~col("is_resolver") | (4 * of_clients < col("count")))
