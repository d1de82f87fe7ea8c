"""Brands and their registered domains. This is no allow-list: anyone can publish under some of those domains."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

from threatsift._util.threads import cache_once
from threatsift.names.lists import read_table, read_text

if TYPE_CHECKING:
    import polars as pl

BRAND_SITES = "brand-sites.txt.gz"


@dataclass(frozen=True)
class Brand:
    """A brand that phishing often imitates. `lists/brands.toml` describes the fields."""

    key: str
    sites: Sequence[str]
    titles: Sequence[str] = ()
    in_host: Literal["anywhere", "word", "never"] = "anywhere"

    @property
    def name(self) -> str:
        """Its name as findings give it, such as `wells fargo`."""
        return next(filter(str.isascii, self.titles), self.key)

    @property
    def labels(self) -> set[str]:
        """The labels that it chose for its sites, such as `paypal` and `paypalobjects`."""
        return {site.partition(".")[0] for site in self.sites}


IMITATED = {key: Brand(key, **fields) for key, fields in read_table("brands.toml").items()}
_BY_TITLE = {title: brand for brand in IMITATED.values() for title in brand.titles}


def make_brand_key(name: str) -> str:
    """Turn `Wells Fargo` into `wellsfargo`, the spelling by which brands are known."""
    return re.sub(r"\W", "", name.lower())


def find_brand(title: str) -> Brand | None:
    """Return the first imitated brand that a lower-case title names, in any script."""
    named = _compile_titles().search(title)
    return _BY_TITLE[named[0]] if named else None


@cache
def _compile_titles() -> re.Pattern[str]:
    # Only a name in Latin letters must be a whole word: other scripts have no spaces, or decline their names.
    latin = "|".join(re.escape(title) for title in _BY_TITLE if title.isascii())
    others = "|".join(re.escape(title) for title in _BY_TITLE if not title.isascii())
    return re.compile(rf"(?<![a-z])(?:{latin})(?![a-z])|{others}")


@cache_once
def load_brand_table() -> "pl.DataFrame":
    """Return a row for each `brand` and registered domain (`site`), of the imitated brands and thousands of others."""
    import polars as pl

    listed = pl.read_csv(
        read_text(BRAND_SITES).encode(), separator="\t", comment_prefix="#", has_header=False,
        new_columns=["brand", "site"], infer_schema=False,
    )  # fmt: skip
    named = pl.DataFrame({"brand": list(IMITATED), "site": [brand.sites for brand in IMITATED.values()]})
    # Whoever owns an imitated brand's home lends it the rest of their domains.
    owners = named.select("brand", pl.col("site").list.first()).join(listed.rename({"brand": "owner"}), on="site")
    lent = owners.drop("site").join(listed, left_on="owner", right_on="brand").drop("owner")
    return pl.concat([listed, named.explode("site"), lent]).unique().sort("brand", "site")


@cache
def _build_index(key: str, value: str) -> dict[str, frozenset[str]]:
    return {name: frozenset(values) for name, values in load_brand_table().group_by(key).agg(value).iter_rows()}


def get_sites(brand: str) -> frozenset[str]:
    """Return the registered domains of a brand, whose name may be spelled in any way."""
    return _build_index("brand", "site").get(make_brand_key(brand), frozenset())


def get_owners(site: str) -> frozenset[str]:
    """Return the keys of the brands that own a registered domain."""
    return _build_index("site", "brand").get(site, frozenset())


def have_one_owner(site: str, other: str) -> bool:
    """Say whether two registered domains are the same, or belong to one brand."""
    return site == other or not get_owners(site).isdisjoint(get_owners(other))
