"""Hosts that pass for a brand's, or for one of the user's own. Names are defanged in reasons, as everywhere."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.threads import cache_once
from threatsift.names.brands import IMITATED, load_brand_table
from threatsift.names.likeness import (
    ABSENT,
    DISGUISED,
    MISSPELT,
    SHORTEST_DISTINCT,
    WORD,
    NameSearch,
    SoughtName,
    convert_to_latin,
    decode_punycode,
)
from threatsift.names.urls.parts import describe_sites

# The parts of a URL in which a brand is looked for, with their names in reasons.
VIEWS = {"own": "domain", "subdomain": "subdomain", "path": "path"}
LURE = r"(log[io]n|sign-?in|verif(y|ication)|secure|unlock|recover|suspended|billing)"
# These are too common in honest paths to count there.
_HOST_LURE = rf"{LURE}|alert|support|refund|deliver|parcel|account|update|wallet|confirm|claim|reward"
# These are added to a company's name to fool its staff and its partners.
_STAFF_LURE = r"sso|okta|vpn|portal|helpdesk|payroll|invoice|payment|auth|mail|www"
_HOME = {key: brand.sites[0] for key, brand in IMITATED.items()}
_HOW = {
    DISGUISED: "imitates {} with characters that look alike: the site is {}, not {}",
    MISSPELT: "is one letter away from {}: the site is {}, not {}",
}
_NAMES_BRAND = "names {}, but {} is not known to belong to that brand ({})"


def _imitates(own: pl.Expr, subdomain: pl.Expr, lures: str) -> pl.Expr:
    """Say whether a host imitates a name, given how closely its `own` label and its `subdomain` have that name."""
    is_disguised = (own == DISGUISED) | (subdomain == DISGUISED)
    is_misspelt = (own == MISSPELT) & pl.col("own").str.contains("^[a-z]+$") & ~pl.col("is_shared")
    # As in bank.com.evil.example. Content networks, which are shared hosting, name their customers so.
    feigns_domain = (subdomain == WORD) & pl.col("subdomain").str.contains(r"\.(com|co\.[a-z]{2})($|\.)")
    adds_lure = own.is_in([MISSPELT, WORD]) & pl.col("own").str.contains(lures)
    # An established site is a business of its own, whose name is like another by chance or by right.
    is_borrowed = (is_misspelt | adds_lure) & ~pl.col("is_established")
    return is_disguised | is_borrowed | (feigns_domain & ~pl.col("is_shared"))


# Expressions on a frame from `add_lookalikes`.
IS_TRUSTED = pl.col("is_known") | pl.col("is_internal") | pl.col("is_own")
IMITATES_BRAND = _imitates(pl.col("brand in own"), pl.col("brand in subdomain"), _HOST_LURE) & ~IS_TRUSTED
IMITATES_OWN = pl.col("imitated_own").is_not_null()
# The brand or the own domain that a URL borrows, or null.
BRAND = pl.coalesce(
    "imitated_own", *(pl.when(pl.col(f"brand in {view}") > ABSENT).then(f"brand of {view}") for view in VIEWS)
)


def find_lookalikes(hosts: pl.Series, own_domains: Sequence[str] = ()) -> pl.DataFrame:
    """Return a row for each distinct host name, which must be in lower-case ASCII.

    Beside its `name` and `site`, a row says whether the host `is_own`, which brand or own domain is `imitated` (or
    null), whether it `imitates_own`, and the `reason`, a sentence that begins with "its domain" or "its subdomain".
    """
    parts = add_lookalikes(describe_sites(hosts).with_columns(path=pl.lit("")), own_domains)
    is_imitation = IMITATES_BRAND | IMITATES_OWN
    return parts.select(
        "name", "site", "is_own", imitated=pl.when(is_imitation).then(BRAND), imitates_own=IMITATES_OWN,
        reason=pl.when(is_imitation).then(pl.coalesce(explain_own(), explain_brand("own"), explain_brand("subdomain"))),
    )  # fmt: skip


def add_lookalikes(parts: pl.DataFrame, own_domains: Sequence[str] = ()) -> pl.DataFrame:
    """Add to described URLs the brand in each of their `VIEWS` and how closely it is there, and `add_own_domains`."""
    search, columns = _build_brand_search(), dict[str, pl.Series]()
    is_anyones = parts["is_anyones"].to_numpy()
    for view in VIEWS:
        closeness, targets, _ = search.search(parts[view], takes_misspelt=view != "path")
        brands, named = search.names.gather(targets), np.flatnonzero(closeness)
        if len(named):
            owned = named[_is_owned(brands.gather(named), parts[named])]
            if view == "own":
                # Brands register misspellings in defence, but never link to them, and may let them lapse.
                is_defensive = np.isin(closeness[owned], (MISSPELT, DISGUISED)) & ~parts["is_popular"].to_numpy()[owned]
                columns["is_known"] = parts["is_known"].clone().scatter(owned, ~is_defensive & ~is_anyones[owned])
                owned = owned[~is_defensive]
            closeness[owned] = ABSENT
        columns |= {f"brand in {view}": pl.Series(closeness), f"brand of {view}": brands}
    return add_own_domains(parts.with_columns(**columns), own_domains)


@cache_once
def _build_brand_search() -> NameSearch:
    return NameSearch(
        [
            SoughtName(key, is_distinct=brand.in_host == "anywhere" and len(key) >= SHORTEST_DISTINCT)
            for key, brand in IMITATED.items()
            if brand.in_host != "never"
        ]
    )


@cache_once
def _list_owned_sites() -> pl.DataFrame:
    return load_brand_table().filter(pl.col("brand").is_in(list(IMITATED))).with_columns(is_listed=True)


def _is_owned(brands: pl.Series, parts: pl.DataFrame) -> Array:
    """Say whether each site is its brand's: by the table, or as the brand's very name under a country's suffix."""
    pairs = parts.select("site", "own", "is_national", brand=brands)
    pairs = pairs.join(_list_owned_sites(), on=("brand", "site"), how="left", maintain_order="left")
    is_owned = pl.col("is_listed").is_not_null() | (pl.col("is_national") & (pl.col("own") == pl.col("brand")))
    return pairs.select(is_owned).to_series().to_numpy()


def add_own_domains(hosts: pl.DataFrame, own_domains: Sequence[str]) -> pl.DataFrame:
    """Add to described hosts whether each `is_own`, and which own domain it imitates (`imitated_own`), or null."""
    if not own_domains:
        return hosts.with_columns(is_own=False, imitated_own=pl.lit(None, pl.String))
    name, own, subdomain = pl.col("name"), pl.col("own"), pl.col("subdomain")
    domains, search = _build_own_search(tuple(own_domains))
    hosts = hosts.with_columns(is_own=pl.any_horizontal(("." + name).str.ends_with(f".{each}") for each in own_domains))
    # A dot may be put into the name, as in harbour.mill.example, and its suffix may be glued on.
    glued = rf"-?({'|'.join(domains['suffix'].str.replace_all('.', '-?', literal=True))}|com)$"
    texts = hosts.select(
        own, subdomain, dotted=subdomain.str.extract(r"[^.]*$", 0) + "." + own, unglued=own.str.replace(glued, "")
    )
    in_own, in_subdomain, dotted, unglued = (search.search(column) for column in texts)
    # The very name under a shared suffix, as in harbourmill.zendesk.com, is most often the user's account there.
    is_account = pl.col("is_shared") & own.str.strip_suffix("-my").is_in(search.names.implode())
    is_whole = pl.Series(in_own.is_whole | (unglued.is_whole & (unglued.closeness >= WORD)))
    is_split = pl.Series(dotted.is_whole & (dotted.closeness >= WORD))
    feigns_domain = pl.any_horizontal(
        ("." + subdomain + ".").str.contains(f".{each}.", literal=True) for each in own_domains
    )
    imitates = _imitates(
        pl.lit(pl.Series(in_own.closeness)), pl.lit(pl.Series(in_subdomain.closeness)), f"{_HOST_LURE}|{_STAFF_LURE}"
    )
    imitates |= (pl.lit(is_whole | is_split) & ~pl.col("is_established")) | (feigns_domain & ~pl.col("is_shared"))
    is_spared = IS_TRUSTED | is_account | pl.col("site").is_in(domains["site"].implode())
    found = (in_own, unglued, dotted, in_subdomain)
    targets = np.select([each.closeness > ABSENT for each in found], [each.target for each in found])
    return hosts.with_columns(imitated_own=pl.when(imitates & ~is_spared).then(domains["name"].gather(targets)))


@lru_cache(8)
def _build_own_search(own_domains: tuple[str, ...]) -> tuple[pl.DataFrame, NameSearch]:
    """Describe the own domains, in the user's order, and prepare the search for the label that each has."""
    domains = pl.DataFrame({"name": own_domains})
    domains = domains.join(describe_sites(domains["name"]), on="name", maintain_order="left")
    labels = (convert_to_latin(decode_punycode(label)).encode("ascii", "replace").decode() for label in domains["own"])
    targets = [SoughtName(label, len(label) >= SHORTEST_DISTINCT, first_letter_may_differ=True) for label in labels]
    return domains, NameSearch(targets)


def defang_column(name: str | pl.Expr) -> pl.Expr:
    """Return a column's text as a reason shows it: cut short, and with its dots in brackets."""
    text = pl.col(name) if isinstance(name, str) else name
    return text.str.slice(0, 80).str.replace_all(".", "[.]", literal=True)


def explain_own() -> pl.Expr:
    """Say which own domain a host imitates, or give null."""
    return pl.format(
        "its domain passes for your own: the site is {}, not {}", defang_column("site"), defang_column("imitated_own")
    )


def explain_brand(view: str) -> pl.Expr:
    """Say how one of the `VIEWS` has a brand that does not own the site, or give null."""
    closeness, brand = pl.col(f"brand in {view}"), pl.col(f"brand of {view}")
    names = (brand, defang_column("site"), defang_column(brand.replace_strict(_HOME)))
    sentences = [
        pl.when(closeness == level).then(pl.format(f"its {VIEWS[view]} {how}", *names)) for level, how in _HOW.items()
    ]
    return pl.coalesce(
        *sentences, pl.when(closeness > ABSENT).then(pl.format(f"its {VIEWS[view]} {_NAMES_BRAND}", *names))
    )
