"""A quick test of one host name, which spares most pages the cost of `url` and of importing Polars."""

import re
from functools import cache

from threatsift._util.texts import Texts
from threatsift.names.established import find_ranked
from threatsift.names.lists import POPULAR_SITES, place_pattern, read_names


def is_common_host(host: str) -> bool:
    """Say whether a host is under a popular, ranked or established site, or on a content network."""
    sites = guess_sites(host)
    if not _load_popular().isdisjoint(sites) or re.search(place_pattern("content_networks"), host):
        return True
    return bool(find_ranked(Texts.of_strings(sites)).any())


def guess_sites(host: str) -> list[str]:
    """List what a host's registered domain may be, for a look-up in a list of such domains."""
    labels = host.split(".")
    return [".".join(labels[-length:]) for length in (2, 3)]


@cache
def _load_popular() -> frozenset[str]:
    return frozenset(read_names(POPULAR_SITES))
