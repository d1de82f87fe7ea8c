"""The bundled `url` model."""

from pathlib import Path

import numpy as np
import polars as pl

from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.recipes.bundles import Built, Bundle, bundled
from threatsift.learning.recipes.url import fitting
from threatsift.learning.recipes.url.recipe import left_out, model_fields

_NOT_SHIPPED = "No URL of theirs is shipped"
_SOURCES = [
    ("Reported phishing", "TweetFeed (Daniel López); JPCERT/CC", f"CC0; none stated. {_NOT_SHIPPED}"),
    ("PhishDataset", "Aung and Yamana, WI-IAT 2021", f"None stated. {_NOT_SHIPPED}"),
    ("pdd", "Sahingoz et al., 2019", f"None stated. {_NOT_SHIPPED}"),
    (
        "Pages and links",
        "WCXB (Foley, 2026); Mozilla's Fathom login forms",
        f"CC BY 4.0; MPL-2.0. {_NOT_SHIPPED}",
    ),
    (
        "Hosts and links of benign pages",
        "PhishIntention (Liu et al., 2022); Formasaurus; the pages in watanabe-baketsu/setfit_phishing",
        f"None stated; MIT; none stated. {_NOT_SHIPPED}",
    ),
    ("Small sites and account pages", "Kagi Small Web; JustDeleteMe; 2factorauth; Apple's password resources", "MIT"),
    ("Brands and their domains", "2factorauth; V2Ray's domain-list-community", "MIT"),
]
_LINKS_A_HOST = 3
# Each test leaves out these sources. Those set aside were not read until the design was final.
_SET_ASIDE, _GUIDED = "set aside before its design", "which guided its design"
_TESTS = {
    f"phishdataset, {_SET_ASIDE}": ("phishdataset",),
    f"jpcert against fathom and change-password, {_SET_ASIDE}": ("jpcert", "fathom", "fathom-links", "change-password"),
    f"pdd, {_GUIDED}": ("pdd",),
    f"tweetfeed against wcxb and smallweb, {_GUIDED}": ("tweetfeed", "wcxb", "wcxb-links", "smallweb"),
}


def _ordinary(pages: Path) -> pl.DataFrame:
    """The hosts and links of benign pages bring the countries and content networks that the lists lack."""
    hosts, *markup = (
        pl.scan_parquet(pages / f"{name}.parquet").filter(label=0)
        for name in ("phishintention_text", "html2022", "formasaurus_benign")
    )
    url, found = pl.col("url"), [hosts.select("source", url="host").collect()]
    for each in markup:
        links = each.select("source", url=pl.col("html").str.extract_all(r'(href|src)="https?://[^"\s]+')).explode(
            "url"
        )
        links = links.drop_nulls().with_columns(url.str.replace(r'^\w+="', "").str.replace_all("&amp;", "&"))
        shuffled = links.unique().sort("url").collect().sample(fraction=1, shuffle=True, seed=0)
        found.append(shuffled.filter(pl.int_range(pl.len()).over(url.str.extract("//([^/]+)")) < _LINKS_A_HOST))
    return pl.concat(found).select("url", "source")


def _examples(data: Path) -> fitting.Examples:
    urls = pl.read_parquet(data / "pages/urls.parquet").select("url", "source", label=pl.col("label") == 1)
    urls = pl.concat([urls, _ordinary(data / "pages").with_columns(label=False)])
    kind = pl.when("label").then(pl.lit("phishing")).otherwise(pl.lit("benign"))
    return fitting.Examples.of(urls.with_columns(family=pl.format("{}, {}", "source", kind)))


def url(data: Path, say: Say) -> Built:
    examples = _examples(data)
    sources = examples.table["source"]
    results = [left_out(examples, sources.is_in(names).to_numpy()).result(test) for test, names in _TESTS.items()]
    fitted = fitting.fit(examples, np.arange(len(sources)))
    description = "Phishing URLs, by their spelling, their hosting and the brands that they imitate."
    return bundled("url", _SOURCES, description=description, results=results, **model_fields(fitted)), fitted.files()


MODELS = {"url": Bundle(url)}
