"""What the model of URLs sees. The same code serves training and scoring."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.texts import Texts
from threatsift.models.urls import grams
from threatsift.names.established import find_famous_words, rate_suffixes
from threatsift.names.lookalikes import add_lookalikes
from threatsift.names.urls.parts import describe_urls

_path = pl.col("path")
_LURES = (
    "log[io]n|sign-?[io]n|verif|secur|account|support|updat|confirm|wallet|claim|airdrop|reward|bank|auth|servic|mail"
    "|pay|swap|token|coin|refund|deliver|help|offic|sicher|soporte|client"
)
_SIGNS = {
    "shared hosting": pl.col("is_shared"),
    "dynamic DNS": pl.col("is_dynamic"),
    "open service": pl.col("is_open") | pl.col("is_shortener"),
    "address as host": pl.col("is_address"),
    "unusual port": pl.col("has_port"),
    "random name": pl.col("surprise"),
    "brand in own": pl.col("brand in own"),
    "brand in subdomain": pl.col("brand in subdomain"),
    "brand in path": pl.col("brand in path"),
    "domain in subdomain": pl.col("subdomain").str.contains(r"[a-z0-9][.-](com|net|org|gov|co[.-][a-z]{2})([.-]|$)"),
    "system folder": _path.str.contains(r"wp-(admin|includes|content/(plugins|themes))/|(^|/)\.[a-z]"),
    "lures in host": (pl.col("subdomain") + "." + pl.col("own")).str.count_matches(_LURES),
    "path: domain": _path.str.contains(r"^[^?]*\.(com|net|org|gov|co\.[a-z]{2}|fr|de|nl|it)/"),
    "path: hash": _path.str.contains("/[0-9a-f]{32}(/|$)"),
    "path: script": _path.str.contains(r"^[^?]*\.php"),
    "path: query": _path.str.contains("?", literal=True),
    "established site": pl.col("is_established"),
    "stored page": pl.col("is_stored_page") | pl.col("is_on_ipfs"),
    "path: file": pl.col("is_file"),
    "path: first level": _path.str.find("/", literal=True).fill_null(_path.str.len_bytes()),
}
_COUNTED = {
    grams.SUBDOMAIN: ("length", "digits", "hyphens", "levels", "consonants in a row"),
    grams.OWN: ("length", "digits", "hyphens", "vowels", "consonants in a row", "digit changes"),
    grams.PATH: ("length", "hyphens", "levels", "capitals", "digit changes"),
}
# The trees take the linear scores of the n-grams, and then the rest.
LINEAR = tuple(f"{view}{kind}" for view in ("host", *grams.VIEWS) for kind in ("", ": naive Bayes"))
_NAMING_VIEWS = (grams.SUBDOMAIN, grams.OWN, grams.PATH)
FAMOUS = tuple(f"{grams.VIEWS[view]}: famous name" for view in _NAMING_VIEWS)
FEATURES = (
    *LINEAR, *_SIGNS, *(f"{grams.VIEWS[view]}: {name}" for view, names in _COUNTED.items() for name in names), *FAMOUS,
    "suffix: share established", "suffix: sites established",
)  # fmt: skip


@dataclass(frozen=True)
class MeasuredUrls:
    """URLs as the model sees them: their parts, the texts of their views, and the features that need no weights."""

    parts: pl.DataFrame
    texts: Texts
    dense: Array

    def join_rows(self, view_sums: Array) -> Array:
        """Return a row of `FEATURES` for each URL, given each view's linear scores."""
        by_view = view_sums.reshape(len(view_sums), 2 * len(grams.VIEWS))
        return np.hstack([view_sums[:, : grams.PATH].sum(1), by_view, self.dense], dtype=np.float32)


def measure_urls(urls: pl.Series, own_domains: Sequence[str] = ()) -> MeasuredUrls:
    """Measure plain URLs. The own domains change only their `parts`, and no feature."""
    parts = add_lookalikes(describe_urls(urls), own_domains)
    # Punycode's tail reads as random, whatever it spells, so only a name's ASCII letters are judged.
    own = pl.col("own")
    parts = parts.with_columns(surprise=pl.when(own.str.starts_with("xn--")).then(0.0).otherwise("surprise"))
    spelled = parts.with_columns(own.str.replace("^xn--(.*)-.*", "$1").str.replace("^xn--.*", "xn"))
    texts = Texts.of(pl.concat([spelled[view] for view in grams.VIEWS]))
    counts = grams.count_characters(texts)
    signs = parts.select(**_SIGNS).cast(pl.Float32).to_numpy()
    counted = [counts[view][:, [*map(grams.COUNTS.index, names)]] for view, names in _COUNTED.items()]
    famous = find_famous_words(texts).reshape(len(grams.VIEWS), -1)[list(_NAMING_VIEWS)]
    borrowed = famous & ~parts["is_established"].to_numpy()
    dense = np.hstack([signs, *counted, borrowed.T, rate_suffixes(Texts.of(parts["suffix"]))], dtype=np.float32)
    return MeasuredUrls(parts, texts, dense)
