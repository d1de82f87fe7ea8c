"""Why a URL got its score, in an analyst's words. Names are defanged, as in all reasons."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.models.urls.grams import PATH, SUFFIX, VIEWS
from threatsift.models.urls.rules import HIDES_HOST
from threatsift.names.likeness import decode_punycode
from threatsift.names.lookalikes import defang_column, explain_brand, explain_own

_MOST_REASONS, _LEAST_PUSH = 4, 0.4
_NOTHING_STANDS_OUT = "no single part stands out, but together they are like phishing"


def list_reasons(parts: pl.DataFrame, features: Sequence[str], rows: Array, pushes: Array) -> pl.Series:
    """Return a list of sentences for each URL. `parts` has a column `alert`, and the arrays one for each feature."""
    coded = parts["host"].str.contains("xn--", literal=True).arg_true()
    shown = pl.repeat(None, len(parts), dtype=pl.String, eager=True)
    if len(coded):
        shown.scatter(coded, [decode_punycode(host) for host in parts["host"].gather(coded)])
    sentences = [
        pl.format("it leads through {} to {}", defang_column("via"), defang_column("host")),
        pl.when(~pl.col("alert")).then(_explain_no_alert()),
        *(pl.when(pl.col("alert") | ~(pl.col("is_known") | pl.col("is_own"))).then(fact) for fact in _list_facts()),
        _explain_hosting(),
        *(pl.when("alert").then(sentence) for sentence in _explain_spelling(_push_by_view(features, rows, pushes))),
    ]
    said = parts.with_columns(displayed=shown).select(each.alias(str(at)) for at, each in enumerate(sentences))
    otherwise = pl.when(pl.all_horizontal(pl.all().is_null())).then(pl.lit(_NOTHING_STANDS_OUT))
    return said.select(pl.concat_list(pl.all(), otherwise).list.drop_nulls().list.head(_MOST_REASONS)).to_series()


def _list_facts() -> list[pl.Expr]:
    """State what an analyst can check, whether or not the model leant on it."""
    brand_in_path = pl.when("alert").then(explain_brand("path"))
    return [
        pl.when(HIDES_HOST).then(
            pl.format("{} before the @ hides the real host, {}", defang_column("user"), defang_column("host"))
        ),
        pl.coalesce(explain_own(), explain_brand("own"), explain_brand("subdomain"), brand_in_path),
        pl.format("its host is punycode for {}", defang_column("displayed")),
        pl.when("is_address").then(pl.lit("its host is an address, not a name")),
        pl.when("has_port").then(pl.lit("it names an unusual port")),
    ]


def _explain_hosting() -> pl.Expr:
    return (
        pl.when("is_on_ipfs").then(pl.lit("it is on IPFS, where anyone can publish and nobody takes a page down"))
        .when("is_stored_page").then(pl.format("it is a web page in a storage bucket on {}", defang_column("name")))
        .when("is_dynamic").then(pl.format("it is under {}, a dynamic DNS or tunnel service", defang_column("suffix")))
        .when("is_open").then(pl.format("it is hosted on {}, where anyone can publish", defang_column("name")))
        .when("is_shared").then(pl.format("it is hosted on {}, where anyone can publish", defang_column("suffix")))
    )  # fmt: skip


def _push_by_view(features: Sequence[str], rows: Array, pushes: Array) -> Array:
    """Add up the pushes of each view's features. The host's push goes to the parts of it whose n-grams are suspect."""
    groups = np.array([name.partition(":")[0] for name in features])
    by_view = np.stack([pushes[:, groups == view].sum(1) for view in VIEWS], 1)
    shares = rows[:, [features.index(view) for view in VIEWS[:PATH]]].clip(1e-6)
    by_view[:, :PATH] += pushes[:, groups == "host"].sum(1, keepdims=True) * shares / shares.sum(1, keepdims=True)
    by_view[:, SUFFIX] *= shares[:, SUFFIX] >= _LEAST_PUSH
    return by_view


def _explain_spelling(pushes: Array) -> list[pl.Expr]:
    """Say what the model made of each view that pushed the score up."""
    sentences = {
        "subdomain": pl.format("its subdomain, {}, is like those in phishing", defang_column("subdomain")),
        "own": pl.when(pl.col("surprise") > 4)
        .then(pl.format('the name "{}" looks random', defang_column("own")))
        .otherwise(pl.format('the name "{}" is spelled like those in phishing', defang_column("own"))),
        "suffix": pl.when(~pl.col("is_shared")).then(pl.format("phishing is common under .{}", "suffix")),
        "path": pl.format("its path, /{}, is like those in phishing", defang_column("path")),
    }
    return [
        pl.when(pl.Series(pushes[:, at] >= _LEAST_PUSH) & (pl.col(view) != "")).then(sentences[view])
        for at, view in enumerate(VIEWS)
    ]


def _explain_no_alert() -> pl.Expr:
    hides, site, name = pl.col("hides_target"), defang_column("site"), defang_column("name")
    return (
        pl.when("is_cut").then(pl.lit("it is too long to be read in full, and its end may lead anywhere"))
        .when(hides & pl.col("is_shortener")).then(pl.format("{} shortens links, and may lead anywhere", name))
        .when(hides & pl.col("is_gateway")).then(pl.format("the mail gateway {} hides where it leads", site))
        .when(hides & pl.col("is_tracker")).then(pl.format("{} counts clicks in mail, and may lead anywhere", site))
        .when("counts_clicks").then(pl.format("it counts clicks for {}, and may lead anywhere", site))
        .when(hides).then(pl.format("{} forwards such links, and this one may lead anywhere", name))
        .when("is_own").then(pl.format("{} is your own", defang_column("host")))
        .when("is_internal").then(pl.format("{} is an internal host", defang_column("host")))
        .when("is_document").then(pl.lit("the service made up this link, which says nothing of what is shared"))
        .when("is_stored_media").then(pl.lit("it is a picture or other media in a storage bucket, and no page"))
        .when(pl.col("is_known") & ~pl.col("is_popular")).then(pl.format("{} has a well-known owner", site))
        .when("is_known").then(pl.format("{} is a well-known site", site))
        .when("is_established").then(pl.format("{} is an established site, and nothing else stands out", site))
        .otherwise(pl.lit("its text is not enough like phishing to alert"))
    )  # fmt: skip
