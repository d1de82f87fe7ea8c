"""What the other hosts say of a channel: how many use its peer, check in with it, or share its fingerprint or program.

A large window is measured some hosts at a time. Each part leaves a census, with a few numbers for every channel, and
these are compared at the end.
"""

import numpy as np

from threatsift.tables.columns import Columns
from threatsift.tables.factorize import Numbering
from threatsift.tables.grouping import find_positions
from threatsift.tables.matching import are_among
from threatsift.traffic.addresses import PRIVATE, are_within

# Each trait that hosts may share, and the column that counts the hosts that have any.
_TRAITS = {"fingerprint": "fingerprinted_hosts", "program": "hosts_with_programs"}


def assume_worst_crowd(channels: Columns) -> Columns:
    """Add the crowd that speaks most against each channel. One that is no suspect even then need not be kept."""
    ones = np.ones(len(channels))
    return channels.add(
        users=ones,
        hosts=ones,
        users_checking_in=2 * ones,
        **{f"{trait}_users": channels[f"{trait}_key"] != 0 for trait in _TRAITS},
        **dict.fromkeys(_TRAITS.values(), 1_000_000 * ones),
    )


def take_census(channels: Columns) -> Columns:
    """Reduce measured channels to what `add_crowd` needs of them."""
    is_private = are_within(channels.client_high, channels.client_low, *PRIVATE)
    return channels.select("channel", "client", "client_is_local", "first_us", "fingerprint_key", "program_key").add(
        peers=channels.peers.astype(np.uint32),
        is_public_and_ours=channels.client_is_local & ~is_private,
        party=np.where(channels.is_named & ~channels.is_unconfirmed, channels.site_key, channels.peer),
        service=channels.hash("peer", "port"),
        checks_in=(channels.beats >= 8) & (channels.regularity >= 0.7),
    )


def add_crowd(suspects: Columns, census: Columns, knows_inside: bool) -> Columns:
    """Add the crowd's columns to some channels, and drop those whose client is not one of our hosts."""
    if not census.client_is_local.all():
        # Between two public addresses, the one that everybody talks to is the one being monitored.
        may_guess = not (knows_inside or census.is_public_and_ours.any())
        census = _add_users(census)
        census = census.take(census.client_is_local | ((census.users <= census.peers) & may_guess))
    is_own = are_among(census.channel, suspects.channel)
    crowd = census.take(are_among(census.party, census.party[is_own]))
    crowd = _add_users(crowd) if "users" not in vars(crowd) else crowd
    by_service, by_party = Numbering(crowd.service), Numbering(crowd.party)
    crowd = crowd.add(
        users_checking_in=by_service.total(crowd.checks_in, "sum").take(by_service.numbers),
        peer_first_us=by_party.total(crowd.first_us, "min").take(by_party.numbers),
    )
    places = find_positions(suspects.channel, crowd.channel)
    suspects = suspects if (places >= 0).all() else suspects.take(places >= 0)
    counts = vars(crowd.select("users", "users_checking_in", "peer_first_us").take(places[places >= 0]))
    for trait, all_hosts in _TRAITS.items():
        known = census.select("client", f"{trait}_key").take(census[f"{trait}_key"] != 0)
        by_trait = Numbering(known[f"{trait}_key"])
        users = np.append(by_trait.count_distinct(known.client), 0)
        counts[f"{trait}_users"] = users.take(by_trait.find(suspects[f"{trait}_key"]))
        counts[all_hosts] = np.full(len(suspects), len(Numbering(known.client)))
    return suspects.add(**counts, hosts=np.full(len(suspects), len(Numbering(census.client))))


def _add_users(census: Columns) -> Columns:
    by_party = Numbering(census.party)
    return census.add(users=by_party.count_distinct(census.client).take(by_party.numbers))
