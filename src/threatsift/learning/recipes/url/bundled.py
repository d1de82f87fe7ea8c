"""The bundled `url` model."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from threatsift._util.arrays import Array
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.recipes.bundles import Built, Bundle, describe_bundled
from threatsift.learning.recipes.url import fitting
from threatsift.learning.recipes.url.public_urls import load_learned_urls, load_mail_links, load_page_urls
from threatsift.learning.recipes.url.recipe import fit_without, list_model_fields, score_fitted, score_left_out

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
        "PhishIntention (Liu et al., 2022); Formasaurus; the pages in watanabe-baketsu/setfit_phishing; "
        "Trafilatura's evaluation pages (Barbaresi, ACL 2021)",
        f"None stated; MIT; none stated; Apache-2.0. {_NOT_SHIPPED}",
    ),
    ("Small sites and account pages", "Kagi Small Web; JustDeleteMe; 2factorauth; Apple's password resources", "MIT"),
    (
        "Links in mail",
        "phishing_pot (rf-peixoto and contributors); FOFF Milter's tests; the public list usrp-users",
        f"CC BY-NC 4.0; MIT; none stated. {_NOT_SHIPPED}",
    ),
    (
        "Established sites",
        "Tranco (Le Pochat et al., 2019) and Google's Chrome User Experience Report, from MISP's warning lists",
        "CC0 for the warning lists, and CC BY 4.0 for Google's report. Only hashes are shipped",
    ),
    ("Brands and their domains", "2factorauth; V2Ray's domain-list-community", "MIT"),
]
# No model learns from these, and nobody looked at them until the design was final.
_SET_ASIDE = {
    "phishblitz against the links on articles and recipes": (
        "phishblitz",
        "article-benchmark",
        "recipe-scrapers",
        "gne",
    ),
    "email-corpus against blinux-list": ("email-corpus", "blinux-list"),
    "foff's unwanted mail and spam-archive against maintenance": ("foff-unwanted", "spam-archive", "maintenance"),
}
# Each of these is left out in turn. They guided the design.
_LEFT_OUT = {
    "phishdataset": ("phishdataset",),
    "jpcert against fathom and change-password": ("jpcert", "fathom", "fathom-links", "change-password"),
    "pdd": ("pdd",),
    "tweetfeed against wcxb and smallweb": ("tweetfeed", "wcxb", "wcxb-links", "smallweb"),
    "phishing-pot against foff and usrp-users": ("phishing-pot", "foff", "usrp-users"),
}


def build_url(data: Path, say: Say) -> Built:
    """Measure the model on each group of sources left out, and then learn from all that are not set aside."""
    urls = pl.concat([load_learned_urls(data), load_page_urls(data), load_mail_links(data)], how="diagonal")
    source = pl.col("source")
    is_set_aside = source.is_in([name for names in _SET_ASIDE.values() for name in names])
    examples = fitting.UrlExamples.of(
        urls.with_columns(
            family=pl.format("{}, {}", source, pl.when("label").then(pl.lit("phishing")).otherwise(pl.lit("benign"))),
            is_learned=~is_set_aside & ~pl.col("is_kept").fill_null(False),
        )
    )

    def mark_sources(names: Sequence[str]) -> Array:
        return examples.table["source"].is_in(names).to_numpy()

    fitted = fit_without(examples, examples.table.select(is_set_aside).to_series().to_numpy())
    results = [
        score_fitted(fitted, examples, mark_sources(names)).to_result(f"{test}, set aside before its design")
        for test, names in _SET_ASIDE.items()
    ]
    for test, names in _LEFT_OUT.items():
        say(f"leaving out {test}")
        results.append(score_left_out(examples, mark_sources(names)).to_result(f"{test}, which guided its design"))
    fitted = fitting.fit(examples, examples.table["is_learned"].arg_true().to_numpy())
    description = "Phishing URLs, by their spelling, their hosting and the brands that they imitate."
    fields = list_model_fields(fitted)
    return describe_bundled("url", _SOURCES, description=description, results=results, **fields), fitted.export_files()


MODELS = {"url": Bundle(build_url)}
