"""What a host name says by itself: whose site it is, whether that is well known, and whether anyone can have one."""

import gzip
import re
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.threads import once
from threatsift.names import LISTS

POPULAR_SITES = LISTS / "popular-sites.txt.gz"
# These hand out names to anyone, as the private part of the Public Suffix List does, but are not on that list.
_MORE_SUFFIXES = (
    "000webhostapp.com", "wordpress.com", "weebly.com", "cloudapp.azure.com", "core.windows.net", "sharepoint.com",
    "mooo.com", "chickenkiller.com", "strangled.net", "dynu.net", "dynu.com", "ddns.com.br", "changeip.com",
    "dns-cloud.net", "3322.org", "f3322.net", "noip.com", "portmap.host", "portmap.io", "ply.gg", "serveo.net",
    "loca.lt", "onion.to", "onion.link", "onion.cab", "onion.ly",
)  # fmt: skip
# Suffixes of dynamic DNS and of tunnels to a private machine.
_DYNAMIC = (
    r"ddns|duckdns|dyn(dns|u\.|v6)|dnsalias|dns-cloud|cloudns|no-?ip|^(hopto|zapto|sytes|myftp|myvnc|bounceme|redirectme|3utilities|gotdns|serve\w+|home(ip|linux|unix))\."
    r"|^(mooo|chickenkiller|strangled|changeip|f?3322|portmap|ply|loca|onion|ngrok[\w-]*|trycloudflare)\."
)
# Well-known services at which anyone can leave or collect data.
_OPEN_SERVICES = (
    r"(^|\.)(pastebin\.com|api\.telegram\.org|discord(app)?\.com|githubusercontent\.com|dropboxapi\.com|webhook\.site"
    r"|(storage|firebasestorage)\.googleapis\.com|(script|sites)\.google\.com|s3[\w.-]*\.amazonaws\.com)$"
)
_LOCAL = r"^[^.]*$|\.(local|lan|home|internal|corp|localdomain|intranet|arpa)$"
_RESERVED = r"\.(example|test|invalid|localhost)$"
_LONGEST_SUFFIX = 6
_USUAL_COST = 3.0


class Names:
    """A fixed set. It is searched by sorted hashes, since `is_in` would build a hash table for each call."""

    def __init__(self, names: Iterable[str]) -> None:
        given = pl.Series(list(names))
        self.names = given.gather(given.hash().arg_sort())
        self._hashes = self.names.hash().to_numpy()

    def holds(self, names: pl.Series) -> pl.Series:
        return self.names.gather(np.searchsorted(self._hashes[:-1], names.hash().to_numpy())) == names


def suffix_rules() -> list[list[str]]:
    """The public and the private rules in tldextract's copy of the list. Importing it would import an HTTP client."""
    if not (package := find_spec("tldextract")) or not package.origin:
        raise ModuleNotFoundError("No module named 'tldextract'", name="tldextract")
    text = Path(package.origin).with_name(".tld_set_snapshot").read_text(encoding="utf-8")
    return [re.findall(r"\n([^\s/]\S*)", part) for part in text.split("// ===BEGIN PRIVATE DOMAINS===")]


@once
def _suffixes() -> tuple[Names, Names, Names]:
    """The rules of the Public Suffix List, those under which anyone can get a name, and the top-level domains."""
    registries, private = (
        {rule if rule.isascii() else rule.encode("idna").decode() for rule in rules} for rules in suffix_rules()
    )
    shared = (private - registries) | set(_MORE_SUFFIXES)
    every = registries | shared
    return Names(every), Names(shared), Names({rule.rpartition(".")[2] for rule in every})


@once
def _popular() -> Names:
    lines = gzip.decompress(POPULAR_SITES.read_bytes()).decode().splitlines()
    return Names(line for line in lines if not line.startswith("#"))


def with_sites(names: pl.DataFrame, column: str = "name") -> pl.DataFrame:
    """Add the `site` (the registered domain) of each lower-case name, and whether its suffix `is_shared`."""
    labels = names[column].str.split(".")
    suffix, site = (labels.list.tail(length).list.join(".") for length in (1, 2))
    is_shared = pl.zeros(names.height, pl.Boolean, eager=True)
    # Few names end as a rule of several labels does.
    if len(at := (_endings().holds(site) | _endings().holds("*." + suffix)).arg_true()):
        found = _longest_rules(labels.gather(at), site.gather(at), suffix.gather(at))
        for whole, part in zip((site, suffix, is_shared), found, strict=True):
            whole.scatter(at, part)
    return names.with_columns(site=site, suffix=suffix, is_shared=is_shared)


@once
def _endings() -> Names:
    return Names(_suffixes()[0].names.str.extract(r"[^.]+\.[^.]+$", 0).drop_nulls().unique())


def _longest_rules(labels: pl.Series, site: pl.Series, suffix: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    every, shared, _ = _suffixes()
    shorter, tail, is_shared = suffix, site, pl.zeros(len(labels), pl.Boolean, eager=True)
    for length in range(2, _LONGEST_SUFFIX + 1):
        if not (is_longer := tail != shorter).any():
            break
        longer, wildcard = labels.list.tail(length + 1).list.join("."), "*." + shorter
        fits = ((every.holds(tail) | every.holds(wildcard)) & is_longer).fill_null(False)
        if fits.any():
            site, suffix = longer.zip_with(fits, site), tail.zip_with(fits, suffix)
            is_shared = (shared.holds(tail) | shared.holds(wildcard)).zip_with(fits, is_shared)
        shorter, tail = tail, longer
    return site, suffix, is_shared


def describe_hosts(names: pl.Series) -> pl.DataFrame:
    """A row for each distinct name. Where anyone can publish, a name is not `is_popular` for its provider's sake."""
    name = pl.col("name")
    is_open = name.str.contains(_OPEN_SERVICES)
    rows = with_sites(names.drop_nulls().unique().to_frame("name"))
    has_known_suffix = _suffixes()[2].holds(rows["suffix"].str.split(".").list.last())
    return rows.with_columns(
        is_popular=~is_open & _popular().holds(rows["site"]),
        is_open_service=is_open,
        is_dynamic=pl.col("is_shared") & pl.col("suffix").str.contains(_DYNAMIC),
        is_local_name=name.str.contains(_LOCAL),
        has_unknown_suffix=~name.str.contains(f"{_LOCAL}|{_RESERVED}") & ~has_known_suffix,
        surprise=_surprise(rows["site"]),
    )


def _letter_pairs(sites: pl.Series) -> tuple[Array, Array]:
    """Each pair of neighbouring characters in the sites' own labels, as a number, and where each label's begin."""
    labels = sites.str.extract(r"^([a-z0-9_-]*)").str.replace_all(r"\d", "0") + "."
    codes = np.frombuffer(("." + labels.str.join("").item()).encode(), np.uint8).astype(np.intp)
    return codes[:-1] * 128 + codes[1:], np.append(0, labels.str.len_bytes().cum_sum().to_numpy()).astype(np.intp)


@once
def _pair_costs() -> Array:
    counts = np.bincount(_letter_pairs(_popular().names)[0], minlength=128 * 128).reshape(128, 128) + 0.1
    return np.asarray(-np.log(counts / counts.sum(1, keepdims=True))).ravel()


def _surprise(sites: pl.Series) -> pl.Series:
    """How much harder each label is to predict than those of popular sites, in nats."""
    pairs, starts = _letter_pairs(sites)
    return pl.Series(np.diff(np.append(0, np.cumsum(_pair_costs()[pairs] - _USUAL_COST))[starts]))
