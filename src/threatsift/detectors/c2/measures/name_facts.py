"""What the name of each channel says by itself."""

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.names.domains import describe_hosts
from threatsift.names.matching import match_all
from threatsift.tables.columns import Columns, hash_texts
from threatsift.tables.grouping import find_positions
from threatsift.tables.records import make_nulls

_TRUTHS = (
    "is_named", "is_popular", "is_open_service", "is_dynamic", "is_shared", "is_local_name", "has_unknown_suffix",
    "has_abused_suffix", "is_hexadecimal", "is_address_check",
)  # fmt: skip
NAME_FACTS = (*_TRUTHS, "surprise", "site", "site_key")
# Services that tell a host its public address, which malware asks for first.
_ADDRESS_CHECKS = (
    r"(^|\.)(ipify|ipinfo|icanhazip|ip-api|ipecho|ifconfig|checkip|whatismyip\w*|myexternalip|wtfismyip)\."
)
_HEXADECIMAL, _MIXED = r"^[0-9a-f]{8,}\.", r"^[^.]*\d[a-f]+\d"


def list_name_facts(names: pl.Series, keys: Array) -> Columns:
    """Return the `NAME_FACTS` for each of these names, whose `keys` are their hashes. A null has none of them."""
    if not names.count():
        blanks = dict.fromkeys(_TRUTHS, np.zeros(len(names), bool))
        return Columns(**blanks, surprise=np.zeros(len(names)), site=make_nulls(len(names)), site_key=keys)
    facts = Columns.from_frame(describe_hosts(names))
    facts = facts.add(
        is_named=np.ones(len(facts), bool),
        is_hexadecimal=(match_all(facts.site, _HEXADECIMAL) & match_all(facts.site, _MIXED)).to_numpy(),
        is_address_check=match_all(facts.name, _ADDRESS_CHECKS).to_numpy(),
        site_key=hash_texts(facts.site),
    )
    return facts.select(*NAME_FACTS).take_or_blank(find_positions(keys, hash_texts(facts.name)))
