"""Weighing unsolicited slices per second: first by address, then what is left by prefix.

A flood brings many rows to few targets. So the rows are summed once for each `host`, which is one vector at one
address in one second, and the choices are made among hosts. Only counts of sources, ports and sizes read the rows.
"""

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.times import SECOND_US
from threatsift.detectors.ddos import vectors
from threatsift.detectors.ddos.packets.history import LoadHistory
from threatsift.detectors.ddos.packets.rules import LEAST_STRENGTH, Limits
from threatsift.detectors.ddos.packets.thresholds import add_threshold_share, measure_against_threshold
from threatsift.tables.factorize import Numbering, number_rows

# A flood that reaches this many addresses of a network at once is a flood on the network.
_CROWD = 8
_STANDS_OUT = 10
_MAX_SPREAD_ROWS = 1_000_000
_LEAST_REFLECTORS = 10

_WHEN_WHAT = ("second", "vector")
_HOST = ("dst_high", "dst_low", *_WHEN_WHAT)
_NETWORK = ("block", "network", *_WHEN_WHAT)
_BLOCK = ("block", *_WHEN_WHAT)
_HAS_THRESHOLD = pl.col("packet_share").is_not_null()
_VERDICTS = {"host": pl.Int64, "usual_rate": pl.Float64, "strength": pl.Float64, "on_prefix": pl.Boolean}


def find_floods(suspects: pl.DataFrame, history: LoadHistory, limits: Limits) -> pl.DataFrame:
    """Return the suspects that are part of a flood, with a row for each second, its `strength` and `on_prefix`."""
    ipv4 = pl.col("dst_high") == 0
    # A network is a /24 or /64, and a block a /16 or /48.
    rows = _spread_over_seconds(suspects).with_columns(
        network=pl.when(ipv4).then(pl.col("dst_low") // 256).otherwise("dst_high"),
        block=pl.when(ipv4).then("dst_low").otherwise("dst_high") // 65536,
        size=pl.when(pl.col("smallest_bytes") == pl.col("largest_bytes")).then("largest_bytes"),
    )
    rows, hosts = _sum_by_host(rows, limits)
    hosts = _keep_busy(hosts, _BLOCK, limits)
    reflected = _find_reflections(rows, hosts)
    if reflected.any():
        amplification = pl.col("src_port").cast(pl.UInt32) + vectors.AMPLIFICATION
        rows = rows.with_columns(vector=pl.when(pl.Series(reflected)).then(amplification).otherwise("vector"))
        rows, hosts = _sum_by_host(rows.filter(_mark_rows_of(rows, hosts)), limits)
    crowded = pl.len().over(_NETWORK) >= _CROWD
    stands_out = pl.col("rate") >= _STANDS_OUT * pl.col("rate").median().over(_NETWORK)
    alone = _keep_busy(hosts.filter(~crowded | stands_out), _HOST, limits)
    on_hosts = _judge_groups(rows, alone, _HOST, history, limits)
    floods = [on_hosts.filter(pl.col("strength") >= 1)]
    if (hosts.group_by(_BLOCK).len()["len"] >= _CROWD).any():
        for keys, least in ((_BLOCK, 1), (_NETWORK, LEAST_STRENGTH)):
            hosts = hosts.join(floods[-1], on="host", how="anti")
            on_prefixes = _judge_groups(rows, _keep_busy(hosts, keys, limits), keys, None, limits)
            floods.append(on_prefixes.filter(pl.col("strength") >= least))
    # A weak host counts by itself only if no prefix took it.
    verdicts = pl.concat([*floods, on_hosts]).unique("host", keep="first")
    places = _spread_to_rows(rows, verdicts, np.arange(verdicts.height))
    return rows.filter(places >= 0).drop("host").hstack(verdicts.drop("host")[places[places >= 0]])


def _spread_over_seconds(slices: pl.DataFrame) -> pl.DataFrame:
    """Give each slice its `second` and rates. A logged flow is spread evenly over its seconds."""
    first, last = pl.col("first_us"), pl.col("last_us")
    slices = slices.with_columns(pl.col("packets", "ip_bytes") * pl.col("weight"), second=first // SECOND_US)
    short = slices.filter(last - first < SECOND_US).with_columns(rate="packets", byte_rate="ip_bytes")
    long = slices.filter(last - first >= SECOND_US)
    if long.is_empty():
        return short
    # Past the budget, a flow's last row stands for all its remaining seconds.
    seconds = ((long["last_us"] - 1) // SECOND_US - long["second"] + 1).to_numpy()
    budgets = (2 ** np.arange(1, 20)).tolist()
    most = max((most for most in budgets if np.minimum(seconds, most).sum() <= _MAX_SPREAD_ROWS), default=2)
    long = long.with_columns(final=pl.col("second") + pl.Series(np.minimum(seconds, most)) - 1)
    long = long.with_columns(second=pl.int_ranges("second", pl.col("final") + 1)).explode("second")
    start = pl.max_horizontal(first, pl.col("second") * SECOND_US)
    end = pl.min_horizontal(last, (pl.col("second") + 1) * SECOND_US)
    covered_end = pl.when(pl.col("second") == pl.col("final")).then(last).otherwise(end)
    long = long.with_columns(
        pl.col("packets", "ip_bytes") * (covered_end - start) / (last - first),
        rate=pl.col("packets") * (end - start) / (last - first),
        byte_rate=pl.col("ip_bytes") * (end - start) / (last - first),
        first_us=start,
        last_us=covered_end,
    )
    return pl.concat([short, long.select(short.columns)])


def _sum_by_host(rows: pl.DataFrame, limits: Limits) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows with the number of their `host`, and the hosts with their sums."""
    hosts = number_rows(rows, *_HOST)
    summed = ("rate", "byte_rate", "two_way", "weight", *(["samples"] if "samples" in rows else []))
    columns = {
        **rows["block", "network", *_HOST][hosts.firsts].to_dict(),
        **{name: hosts.sum_values(rows[name].to_numpy()) for name in summed},
        "host": np.arange(len(hosts)),
        "rows": np.bincount(hosts.numbers),
        "load": hosts.reduce(np.maximum, rows["load"].to_numpy()),
    }
    return rows.with_columns(host=hosts.numbers), add_threshold_share(pl.DataFrame(columns), limits.thresholds)


def _spread_to_rows(rows: pl.DataFrame, hosts: pl.DataFrame, numbers: Array | int) -> Array:
    """Hand a number for each of these hosts on to its rows. Other rows get -1."""
    owners = rows["host"].to_numpy()
    by_host = np.full(owners.max(initial=0) + 1, -1)
    by_host[hosts["host"].to_numpy()] = numbers
    return np.asarray(by_host[owners])


def _mark_rows_of(rows: pl.DataFrame, hosts: pl.DataFrame) -> Array:
    return np.asarray(_spread_to_rows(rows, hosts, 0) == 0)


def _keep_busy(hosts: pl.DataFrame, keys: tuple[str, ...], limits: Limits) -> pl.DataFrame:
    """Keep the hosts of the groups whose rate is high enough to matter."""
    groups = number_rows(hosts, *keys)
    rates = groups.sum_values(hosts["rate"].to_numpy())[groups.numbers]
    return hosts.filter((pl.lit(pl.Series(rates)) >= LEAST_STRENGTH * limits.get_vector_rate()) | _HAS_THRESHOLD)


def _find_reflections(rows: pl.DataFrame, hosts: pl.DataFrame) -> Array:
    """Tell which rows are reflected.

    Many sources that all send from one port are reflectors, whether or not we know the service.
    """
    hosts = hosts.filter(pl.col("vector") == vectors.UDP)
    blocks = _spread_to_rows(rows, hosts, number_rows(hosts, "block", "second").numbers)
    ports, rates = rows["src_port"].to_numpy(), rows["rate"].to_numpy()
    plain = np.flatnonzero((blocks >= 0) & (ports != rows["dst_port"].to_numpy()) & (ports > 0))
    blocks, rates = blocks[plain], rates[plain]
    groups = Numbering(blocks << 16 | ports[plain])
    is_common = groups.sum_values(rates) / np.bincount(blocks, rates)[blocks[groups.firsts]] >= 0.1
    common = np.flatnonzero(is_common[groups.numbers])
    sources = _count_distinct(groups.numbers[common], rows["sender"].to_numpy()[plain[common]], len(groups))
    reflected = np.zeros(rows.height, np.bool_)
    reflected[plain] = (sources >= _LEAST_REFLECTORS)[groups.numbers]
    return reflected


def _judge_groups(
    rows: pl.DataFrame, hosts: pl.DataFrame, keys: tuple[str, ...], history: LoadHistory | None, limits: Limits
) -> pl.DataFrame:
    """Return the hosts in groups that are strong enough to matter, with their group's `strength` and `usual_rate`."""
    on_prefix, rate = history is None, pl.col("rate")
    if on_prefix:  # most groups are too small, which is quick to see
        numbers = number_rows(hosts, *keys).numbers
        hosts = hosts.filter(np.bincount(numbers)[numbers] >= _CROWD)
    if on_prefix and hosts.height:
        busiest = rate.sum().over(*keys, "dst_low")
        hosts = hosts.with_columns(busiest=busiest).filter(
            pl.col("busiest").max().over(keys) / rate.sum().over(keys) <= 0.3,
            pl.col("dst_low").n_unique().over(keys) >= _CROWD,
        )
    if hosts.is_empty():
        return pl.DataFrame(schema=_VERDICTS)
    hosts = hosts.with_columns(group=number_rows(hosts, *keys).numbers)
    groups = hosts.group_by("group").agg(
        pl.col(keys).first(),
        rate.sum(),
        pl.col("load").max(),
        mean_bytes=pl.col("byte_rate").sum() / rate.sum(),
        two_way=2 * pl.col("two_way").sum() >= pl.col("rows").sum(),
        weight=pl.col("weight").sum() / pl.col("rows").sum(),
        packet_share=pl.col("packet_share").sum(),
        bit_share=pl.col("bit_share").sum(),
        has_threshold=2 * pl.col("packet_share").count() > pl.len(),
        networks=pl.col("network").n_unique(),
        samples=pl.col("samples").sum() if "samples" in rows else pl.lit(None, pl.Int64),
    )
    groups = _add_counts(groups.sort("group"), rows, _spread_to_rows(rows, hosts, hosts["group"].to_numpy()))
    if history is None:
        unknown = pl.lit(None, pl.Float64)
        groups = groups.with_columns(usual_rate=unknown, usual_datagrams=unknown, was_quiet=False)
    else:
        groups = history.add_usual_rate(groups)
    strength = limits.get_strength(on_prefix)
    if limits.thresholds:  # which hold for all vectors together
        of_threshold = measure_against_threshold(*(key for key in keys if key != "vector"))
        strength = pl.when("has_threshold").then(of_threshold).otherwise(strength)
    groups = groups.select("group", "usual_rate", strength=strength, on_prefix=on_prefix)
    return hosts.join(groups.filter(pl.col("strength") >= LEAST_STRENGTH), on="group").select(*_VERDICTS)


def _add_counts(groups: pl.DataFrame, rows: pl.DataFrame, owners: Array) -> pl.DataFrame:
    """Add each group's number of senders and its commonest ports and size.

    `owners` has the place in `groups` of each row's group, or -1.
    """
    rows = rows.select("sender", "conversation", "dst_port", "src_port", "size", "rate").filter(owners >= 0)
    owners, rates = owners[owners >= 0], rows["rate"].to_numpy()
    counts = {
        "sources": _count_distinct(owners, rows["sender"].to_numpy(), groups.height),
        "conversations": _count_distinct(owners, rows["conversation"].to_numpy(), groups.height)
        * groups["weight"].to_numpy(),
    }
    for name in ("dst_port", "src_port", "size"):
        counted = rates * rows[name].is_not_null().to_numpy() if rows[name].has_nulls() else rates
        counts[name], most = _find_commonest(owners, rows[name].fill_null(0).to_numpy(), counted, groups.height)
        counts[f"{name}_share"] = most / groups["rate"].to_numpy()
    return groups.with_columns(**counts)


def _count_distinct(groups: Array, hashes: Array, count: int) -> Array:
    """Count the different hashes in each of `count` groups."""
    return np.bincount(groups[Numbering(hashes + groups.view(np.uint64)).firsts], minlength=count)


def _find_commonest(groups: Array, values: Array, rates: Array, count: int) -> tuple[Array, Array]:
    """Return each group's 16-bit value with the highest rate, the smallest if there are several, and that rate."""
    if count << 16 <= 4 * len(values):  # with few groups, a plain array for all values is quicker than numbering
        totals = np.bincount(groups << 16 | values, rates, count << 16).reshape(count, -1)
        return totals.argmax(1).astype(np.uint16), totals.max(1)
    pairs = Numbering(groups << 16 | values)
    groups, values, rates = groups[pairs.firsts], values[pairs.firsts], pairs.sum_values(rates)
    commonest, most = np.full(count, 65535, np.uint16), np.zeros(count)
    np.maximum.at(most, groups, rates)
    is_top = rates == most[groups]
    np.minimum.at(commonest, groups[is_top], values[is_top])
    return commonest, most
