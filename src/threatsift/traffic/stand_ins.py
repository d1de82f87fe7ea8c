"""Addresses that stand in for the servers and hosts that a log knows only by name.

Detectors tell machines apart by address. A proxy's log may have none for the server, a resolver's log never has one,
and Sysmon names only the computer that looked a name up. Each such name is given an address that no real machine has,
and the driver puts the name back before a finding is shown.
"""

import re
from hashlib import sha256

import numpy as np
import polars as pl

# 100::/64 is reserved for traffic that is thrown away (RFC 6666). A host's stand-in must count as private.
SERVER_HIGH, HOST_HIGH = 0x0100_0000_0000_0000, 0xFDFF_FFFF_FFFF_FFFF
SERVER_TEXT = re.compile(r"\[?\b100::(?:[0-9a-f]{1,4}:){3}[0-9a-f]{1,4}\]?")
HOST_TEXT = re.compile(r"\bfdff:ffff:ffff:ffff(?::[0-9a-f]{1,4}){4}")
# With a bit set in each group, every stand-in is written with all four.
_FULL_GROUPS = 0x8000_8000_8000_8000


def stand_in_for_servers(names: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the two halves of each server's stand-in, which are null where the name is."""
    return _make_stand_ins(names, SERVER_HIGH)


def stand_in_for_hosts(names: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the two halves of the stand-in for each of our own machines."""
    return _make_stand_ins(names, HOST_HIGH)


def _make_stand_ins(names: pl.Series, high: int) -> tuple[pl.Series, pl.Series]:
    """Derive each address from its name alone, so that it is the same in every file, process and saved state."""
    distinct = names.drop_nulls().unique()
    digests = b"".join([sha256(name).digest() for name in distinct.str.to_lowercase().cast(pl.Binary).to_list()])
    lows = np.frombuffer(digests, "<u8")[::4] | np.uint64(_FULL_GROUPS)
    low = names.replace_strict(distinct, pl.Series(lows), default=None).cast(pl.UInt64)
    return low * 0 + pl.Series([high], dtype=pl.UInt64), low
