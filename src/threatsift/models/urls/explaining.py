"""Why a URL got its score, in an analyst's words. Names are defanged, as in all reasons."""

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.models.urls import lookalikes
from threatsift.models.urls.features import FEATURES
from threatsift.models.urls.rules import HIDES_HOST
from threatsift.names.brands import IMITATED

_MOST_REASONS, _LEAST_PUSH = 4, 0.4
_NOTHING_STANDS_OUT = "no single part stands out, but together they are like phishing"
_HOME = {brand: sites.split()[0] for brand, sites in IMITATED.items()}


def _shown(name: str | pl.Expr) -> pl.Expr:
    text = pl.col(name) if isinstance(name, str) else name
    return text.str.slice(0, 80).str.replace_all(".", "[.]", literal=True)


def _brand(view: str, place: str) -> pl.Expr:
    closeness, brand = pl.col(f"brand in {view}"), pl.col(f"brand of {view}")
    site, home = _shown("site"), _shown(brand.replace_strict(_HOME))
    disguised, misspelt, named = (
        pl.format(f"its {place} {how}", brand, site, home)
        for how in (
            "imitates {} with characters that look alike: the site is {}, not {}",
            "is one letter away from {}: the site is {}, not {}",
            "names {}, but {} is not known to belong to that brand ({})",
        )
    )
    return (
        pl.when(closeness == lookalikes.DISGUISED).then(disguised)
        .when(closeness == lookalikes.MISSPELT).then(misspelt)
        .when(closeness > lookalikes.ABSENT).then(named)
    )  # fmt: skip


def _facts() -> list[pl.Expr]:
    """What an analyst can check, whether or not the model leant on it."""
    return [
        pl.when(HIDES_HOST).then(pl.format("{} before the @ hides the real host, {}", _shown("user"), _shown("host"))),
        pl.coalesce(
            _brand("own", "domain"), _brand("subdomain", "subdomain"), pl.when("alert").then(_brand("path", "path"))
        ),
        pl.format("its host is punycode for {}", _shown("displayed")),
        pl.when("is_address").then(pl.lit("its host is an address, not a name")),
        pl.when("has_port").then(pl.lit("it names an unusual port")),
    ]


def _hosting() -> pl.Expr:
    return (
        pl.when("is_dynamic").then(pl.format("it is under {}, a dynamic DNS or tunnel service", _shown("suffix")))
        .when("is_open").then(pl.format("it is hosted on {}, where anyone can publish", _shown("name")))
        .when("is_shared").then(pl.format("it is hosted on {}, where anyone can publish", _shown("suffix")))
    )  # fmt: skip


def _wording(pushes: Array) -> dict[str, pl.Expr]:
    """What the model made of each part. The host's push goes to the parts of it whose n-grams are suspect."""
    sentences = {
        "subdomain": pl.format("its subdomain, {}, is like those in phishing", _shown("subdomain")),
        "own": pl.when(pl.col("surprise") > 4)
        .then(pl.format('the name "{}" looks random', _shown("own")))
        .otherwise(pl.format('the name "{}" is spelled like those in phishing', _shown("own"))),
        "suffix": pl.when(~pl.col("is_shared")).then(pl.format("phishing is common under .{}", "suffix")),
        "path": pl.format("its path, /{}, is like those in phishing", _shown("path")),
    }
    return {
        view: pl.when(pl.Series(pushes[:, at] >= _LEAST_PUSH) & (pl.col(view) != "")).then(sentence)
        for at, (view, sentence) in enumerate(sentences.items())
    }


def _reassurance() -> pl.Expr:
    return (
        pl.when("is_internal").then(pl.format("{} is an internal host", _shown("host")))
        .when("is_shortener").then(pl.format("{} shortens links, and may lead anywhere", _shown("name")))
        .when("is_document").then(pl.lit("the service made up this link, which says nothing of what is shared"))
        .when("is_tracker").then(pl.format("{} counts clicks in mail, and may lead anywhere", _shown("site")))
        .when("counts_clicks").then(pl.format("it counts clicks for {}, and may lead anywhere", _shown("site")))
        .when(pl.col("is_known") & ~pl.col("is_popular")).then(pl.format("{} has a well-known owner", _shown("site")))
        .when("is_known").then(pl.format("{} is a well-known site", _shown("site")))
        .otherwise(pl.lit("its text is not enough like phishing to alert"))
    )  # fmt: skip


def reasons(parts: pl.DataFrame, rows: Array, pushes: Array, alerts: Array) -> pl.Series:
    views = ("subdomain", "own", "suffix", "path")
    groups = np.array([name.partition(":")[0] for name in FEATURES])
    by_view = np.stack([pushes[:, groups == view].sum(1) for view in views], 1)
    shares = rows[:, [*map(FEATURES.index, views[:-1])]].clip(1e-6)
    by_view[:, :-1] += pushes[:, groups == "host"].sum(1, keepdims=True) * shares / shares.sum(1, keepdims=True)
    by_view[:, views.index("suffix")] *= rows[:, FEATURES.index("suffix")] >= _LEAST_PUSH
    coded = parts["host"].str.contains("xn--", literal=True).arg_true()
    shown = pl.repeat(None, len(parts), dtype=pl.String, eager=True)
    if len(coded):
        shown.scatter(coded, [lookalikes.displayed(host) for host in parts["host"].gather(coded)])
    parts = parts.with_columns(displayed=shown, alert=alerts)
    sentences = [
        pl.format("it leads through {} to {}", _shown("via"), _shown("host")),
        pl.when(~pl.col("alert")).then(_reassurance()),
        *(pl.when(pl.col("alert") | ~pl.col("is_known")).then(fact) for fact in _facts()),
        _hosting(),
        *(pl.when("alert").then(sentence) for sentence in _wording(by_view).values()),
    ]
    said = parts.select(sentence.alias(str(at)) for at, sentence in enumerate(sentences))
    otherwise = pl.when(pl.all_horizontal(pl.all().is_null())).then(pl.lit(_NOTHING_STANDS_OUT))
    return said.select(pl.concat_list(pl.all(), otherwise).list.drop_nulls().list.head(_MOST_REASONS)).to_series()
