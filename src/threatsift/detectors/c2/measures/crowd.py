"""What the other hosts say of a channel: how many use its peer, check in with it, or share its fingerprint or program.

A large window is measured some hosts at a time. Each part leaves a census, with a few numbers for every channel, and
these are compared at the end.
"""

import polars as pl

from threatsift.traffic.addresses import is_private

col = pl.col
_FINGERPRINT = pl.coalesce("ja4", "ja3")
# The values that speak most against a channel. One that is no suspect even with these need not be kept.
LEAST_FAVOURABLE = {
    "users": pl.lit(1),
    "hosts": pl.lit(1),
    "users_checking_in": pl.lit(2),
    "fingerprint_users": pl.when(_FINGERPRINT.is_not_null()).then(1),
    "fingerprinted_hosts": pl.lit(1_000_000),
    "program_users": pl.when(col("program").is_not_null()).then(1),
    "hosts_with_programs": pl.lit(1_000_000),
}


def take_census(channels: pl.DataFrame) -> pl.DataFrame:
    """Reduce measured channels to what `add_crowd` needs of them."""
    by_site = col("site").is_not_null() & ~col("is_unconfirmed")
    return channels.select(
        "channel",
        "client",
        "client_is_local",
        "peers",
        "first_us",
        is_public_and_ours=col("client_is_local") & ~is_private("client"),
        party=pl.when(by_site).then(col("site").hash()).otherwise("peer"),
        service=pl.struct("peer", "port").hash(),
        checks_in=(col("beats") >= 8) & (col("regularity") >= 0.7),
        fingerprint=pl.when(_FINGERPRINT.is_not_null()).then(_FINGERPRINT.hash()),
        program=pl.when(col("program").is_not_null()).then(col("program").hash()),
    )


def add_crowd(suspects: pl.DataFrame, census: pl.DataFrame, knows_inside: bool) -> pl.DataFrame:
    """Add the crowd's columns to some channels, and drop those whose client is not one of our hosts."""
    users = col("client").n_unique().over("party")
    if not census["client_is_local"].all():
        # Between two public addresses, the one that everybody talks to is the one being monitored.
        may_guess = not (knows_inside or census["is_public_and_ours"].any())
        census = census.with_columns(users=users)
        census = census.filter(col("client_is_local") | ((col("users") <= col("peers")) & may_guess))
        users = col("users")
    own = census.filter(col("channel").is_in(suspects["channel"].implode()))
    of_peers = census.filter(col("party").is_in(own["party"].implode()))
    of_peers = of_peers.select(
        "channel",
        users=users,
        users_checking_in=col("checks_in").sum().over("service"),
        peer_first_us=col("first_us").min().over("party"),
    )
    crowd = own.select("channel", "fingerprint", "program").join(of_peers, "channel")
    for trait, all_hosts in (("fingerprint", "fingerprinted_hosts"), ("program", "hosts_with_programs")):
        known = census.drop_nulls(trait)
        counts = known.group_by(trait).agg(col("client").n_unique().alias(f"{trait}_users"))
        crowd = (
            crowd.join(counts, trait, "left")
            .drop(trait)
            .with_columns(pl.lit(known["client"].n_unique()).alias(all_hosts))
        )
    return suspects.join(crowd, "channel", maintain_order="left").with_columns(hosts=census["client"].n_unique())
