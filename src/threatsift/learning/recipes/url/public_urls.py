"""The labelled URLs in the public data: the lists, the links on benign pages, and the links in mail.

Each function returns a table with `url`, `source` and `label`.
"""

from pathlib import Path

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.mail.parts import read_message
from threatsift.learning.recipes.mail.bundled import MESSAGES, mark_set_aside
from threatsift.names.urls.parts import describe_urls

_ABSOLUTE_LINK, _RELATIVE_LINK = r'(href|src)="https?://[^"\s]+', r'href="/?\w[\w/.?=&;%-]*"'
_LINKS_A_HOST, _PATHS_A_HOST, _MAIL_LINKS_A_HOST = 3, 8, 10


def load_learned_urls(data: Path) -> pl.DataFrame:
    """Return the lists of URLs, and the hosts and links of benign pages, which bring more countries and small sites."""
    listed = pl.read_parquet(data / "pages/urls.parquet").select("url", "source", label=pl.col("label") == 1)
    text, html2022, formasaurus, deep = (
        pl.scan_parquet(data / f"pages/{name}.parquet").filter(label=0)
        for name in ("phishintention_text", "html2022", "formasaurus_benign", "deep_benign")
    )
    hosts = text.select(url="host", source="source", label=False).collect()
    paths = map(_list_own_pages, (html2022, formasaurus, deep.filter(source="trafilatura")))
    return pl.concat([listed, hosts, _list_links(html2022), _list_links(formasaurus), *paths])


def load_page_urls(data: Path) -> pl.DataFrame:
    """Return the addresses of the phishing pages of 2024, and the links on the benign pages that keep their scripts."""
    phishing = pl.scan_parquet(data / "pages/phishblitz2024.parquet").filter(pl.col("url") != "")
    addresses = phishing.select("url", source=pl.lit("phishblitz"), label=True).unique("url").sort("url").collect()
    return pl.concat([addresses, _list_links(pl.scan_parquet(data / "script-pages/scripts.parquet").filter(label=0))])


def load_mail_links(data: Path) -> pl.DataFrame:
    """Return the links in mail, and whether `mail` keeps their message for its own test (`is_kept`).

    A label is the message's. An unwanted message also links to honest sites and pictures, and through trackers that
    hide their target, so only its other links count as lures, one for each host.
    """
    messages, rows = pl.read_parquet(data / MESSAGES), []
    messages = messages.with_columns(is_kept=mark_set_aside(messages)).with_row_index("message")
    for message, raw in messages.select("message", "raw").iter_rows():
        try:
            rows += [(message, link.url) for link in read_message(raw, "").links]
        except InputError:
            continue
    links = pl.DataFrame(rows, {"message": pl.UInt32, "url": pl.String}, orient="row").unique("url", keep="first")
    links = _shuffle(links.join(messages.drop("raw"), on="message")).with_columns(pl.col("label") == 1)
    links = links.hstack(
        describe_urls(links["url"]).select("name", "is_established", "is_file", "hides_target", "is_bucket")
    )
    is_lure = (
        ~pl.any_horizontal("is_established", "is_file", "hides_target")
        & pl.struct("message", "name").is_first_distinct()
    )
    links = links.filter(is_lure | ~pl.col("label"))
    # The host of a bucket is often shared by all the provider's customers.
    is_among_first = pl.int_range(pl.len()).over("source", "label", "name") < _MAIL_LINKS_A_HOST
    links = links.filter(is_among_first | pl.col("is_bucket"))
    is_unwanted_foff = pl.col("label") & (pl.col("source") == "foff")
    source = pl.when(is_unwanted_foff).then(pl.lit("foff-unwanted")).otherwise("source")
    return links.select("url", source.alias("source"), "label", "is_kept")


def _list_links(pages: pl.LazyFrame) -> pl.DataFrame:
    """List a few of the links and files that benign pages name on each host."""
    url = pl.col("url")
    links = pages.select(url=pl.col("html").str.extract_all(_ABSOLUTE_LINK), source="source").explode("url")
    return _take_some(links.with_columns(url.str.replace(r'^\w+="', "")), _LINKS_A_HOST)


def _list_own_pages(pages: pl.LazyFrame) -> pl.DataFrame:
    """List a few of the relative links of each benign page, which are the paths of ordinary sites."""
    links = pages.filter(pl.col("host") != "").select(
        "host", "source", path=pl.col("html").str.extract_all(_RELATIVE_LINK)
    )
    url = pl.format("http://{}/{}", "host", pl.col("path").str.strip_prefix("href=").str.strip_chars('"/'))
    return _take_some(links.explode("path").select(url=url, source=pl.col("source") + "-paths"), _PATHS_A_HOST)


def _take_some(links: pl.LazyFrame, most_a_host: int) -> pl.DataFrame:
    url = pl.col("url")
    shuffled = _shuffle(links.drop_nulls().with_columns(url.str.replace_all("&amp;", "&")).unique().collect())
    some = shuffled.filter(pl.int_range(pl.len()).over(url.str.extract("//([^/]+)")) < most_a_host)
    return some.with_columns(label=False)


def _shuffle(links: pl.DataFrame) -> pl.DataFrame:
    return links.sort("url", "source").sample(fraction=1, shuffle=True, seed=0)
