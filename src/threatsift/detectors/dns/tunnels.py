"""Data in the names and answers under one domain. A `strength` of 1 is just enough for an alert."""

import polars as pl

from threatsift.detectors.dns.lookups import AAAA, BROWSER_PROBE, HOLDS_DATA, HTTPS, PAIR, SAMPLE, TXT, A
from threatsift.detectors.dns.spelling import Spelling
from threatsift.models.folder import Model
from threatsift.names.domains import describe_hosts

col = pl.col
_FEWEST_NAMES, _FEWEST_POLLS = 8, 30
# The characters of data, and the names, that each way of carrying it needs.
_NEEDED = {"records": (300, 12), "long names": (500, _FEWEST_NAMES), "short names": (1500, 50), "answers": (1500, 12)}
_LONG, _LONGER_THAN_A_DIGEST, _WORD_COST, _FLEET, _COPY_US = 45, 80, 3.4, 5, 2_000_000
_TEXT, _DATA = col("text"), col("data")
_ADDRESS = r"(^|\D)\d{1,3}([.-]\d{1,3}){3}(\D|$)|^([0-9a-f]\.){32}"
# MD5, SHA-1 and SHA-256 in hex or base32, perhaps in two labels.
_DIGEST = r"^([0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}|[a-z0-9]{26}|[a-z2-7]{32}|[a-z2-7]{52})$"
_DOMAIN = r"\.(com|net|org)(\.|$)"
_UUID = r"^[0-9a-f]{8}-[0-9a-f-]{27}$"
_HEX_TEXT = r"^([2-7][0-9a-f]|0[9ad])+$"
_PRIVATE = r"^(10|192\.168|172\.(1[6-9]|2\d|3[01]))\."


def find_tunnels(sites: pl.DataFrame, samples: pl.DataFrame, model: Model) -> pl.DataFrame:
    """Return a row for each host and domain that may be a tunnel, by the `way` that speaks for it most."""
    is_poll = (col("address") == "0.0.0.0") & (col("lookups") >= _FEWEST_POLLS) & _TEXT.str.contains(r"^[0-9a-f]{8}\b")
    samples = samples.with_columns(is_poll=is_poll.fill_null(False), kept=pl.len().over(*PAIR, "is_answer"))
    samples = samples.filter((col("kept") >= _FEWEST_NAMES) | col("is_poll"))
    if samples.is_empty():
        return samples
    samples = _drop_copies(samples.join(sites, PAIR, "semi")).with_columns(
        # The highest of the lowest hashes shows how densely all of them lie.
        distinct=pl.when(col("kept") < SAMPLE)
        .then("kept")
        .otherwise(((SAMPLE - 1) * 2.0**64 / _TEXT.hash().max().over(*PAIR, "is_answer")).clip(SAMPLE)),
        hosts=col("src_low").n_unique().over("site"),
    )
    # What many hosts do alike is a product's habit, unless it is more than any question needs.
    is_long = _TEXT.str.len_bytes().max().over(PAIR) >= _LONGER_THAN_A_DIGEST
    samples = samples.filter((col("hosts") < _FLEET) | is_long)
    if samples.is_empty():
        return samples
    names = _add_data(_drop_searched(samples.filter(~col("is_answer")), sites), Spelling.of(model))
    ways = [
        _weigh_names(names, sites),
        _weigh_answers(samples.filter("is_answer")),
        _weigh_polls(samples.filter("is_poll")),
    ]
    best = pl.concat(ways, how="diagonal_relaxed").sort("strength", "way").group_by(PAIR).last()
    examples = samples.sort("first_us", "text").group_by(PAIR)
    shown = examples.agg(
        col("hosts").first(),
        types=col("query_type").unique().sort(),
        uids=col("uid").drop_nulls().unique(maintain_order=True).head(5),
        examples=_TEXT.filter(~col("is_answer")).head(3),
    )
    found = best.filter(col("strength") > 0).join(shown, PAIR).join(sites, PAIR)
    exchanges = pl.max_horizontal("lookups", col("failed") + col("resolved"))
    return found.with_columns(col("distinct").clip(upper_bound=exchanges))


def _drop_copies(samples: pl.DataFrame) -> pl.DataFrame:
    """Leave out a resolver's copies, which it may forward from another address than the one at which it is asked."""
    delay = col("first_us") - col("first_us").min().over("site", "text")
    marked = samples.with_columns(is_copy=delay.is_between(1, _COPY_US))
    return marked.filter(col("is_copy").filter(~col("is_answer")).mean().over(PAIR).fill_null(0) < 0.5)


def _drop_searched(names: pl.DataFrame, sites: pl.DataFrame) -> pl.DataFrame:
    """Leave out failed names that are another domain's with a search suffix after them."""
    failed = names.filter(col("failed") > 0).select(_TEXT.unique())
    inner = failed.with_columns(
        name=pl.concat_list(_TEXT.str.extract(rf"([^.]+\.[a-z]+)(\.[^.]+){{{n}}}$") for n in range(4))
    )
    if (inner := inner.explode("name").drop_nulls()).is_empty():
        return names
    known = describe_hosts(inner["name"]).filter(
        col("is_popular") | (col("name") == col("suffix")) | col("name").is_in(sites["site"].implode())
    )
    searched = inner.join(known, "name", "semi")["text"].implode()
    return names.filter((col("failed") == 0) | ~_TEXT.is_in(searched))


def _add_data(names: pl.DataFrame, spelling: Spelling) -> pl.DataFrame:
    """Add the `data` of each name, which is its labels that the others lack, and whether that `is_encoded`."""
    # A byte that is not text is written as \xNN, and counts as one character.
    labels = names.select(*PAIR, "text", "kept", label=_TEXT.str.replace_all(r"\\x.(.)", "$1").str.split("."))
    own = labels.explode("label").filter(pl.len().over(*PAIR, "label") <= col("kept") / 4)
    names = names.join(own.group_by(*PAIR, "text").agg(data=col("label").str.join("")), [*PAIR, "text"])
    costs = pl.Series(spelling.measure_costs(names["data"].str.replace_all(r"[^a-z0-9-]", "0").str.head(63)))
    is_probe = _DATA.str.contains(f"^{BROWSER_PROBE}$") & (col("failed") > 0)
    size = _DATA.str.len_bytes()
    is_host_name = _TEXT.str.contains(_ADDRESS) | (_DATA.str.count_matches("-") > size / 8)
    looks_encoded = (pl.lit(costs) >= _WORD_COST) | _DATA.str.contains(r"^[0-9a-f]{8,}$")
    # A counter or an empty packet may look like a word, but nobody keeps text records under so many names.
    looks_encoded |= HOLDS_DATA & (col("failed") == 0) & (col("kept") >= SAMPLE / 2) & ~_TEXT.str.contains(_DOMAIN)
    is_encoded = (looks_encoded & ~is_host_name & ~is_probe & (size >= 5)) | (size >= _LONGER_THAN_A_DIGEST)
    return names.with_columns(size=size, is_encoded=is_encoded)


def _weigh_names(names: pl.DataFrame, sites: pl.DataFrame) -> pl.DataFrame:
    address, encoded = col("address"), names.filter("is_encoded")
    is_server = address.str.contains(r"^\d+\.\d+\.").fill_null(False) & ~address.str.contains(r"^(127|0)\.")
    measured = encoded.group_by(PAIR).agg(
        distinct=(col("distinct").first() * pl.len() / col("kept").first()).round(),
        encoded_share=pl.len() / col("kept").first(),
        size=col("size").mean(),
        is_fleet=col("hosts").first() >= _FLEET,
        repeats=col("lookups").median(),
        by_records=(~col("query_type").is_in([A, AAAA, HTTPS])).mean() >= 0.5,
        by_browser=(col("query_type") == HTTPS).mean() >= 0.5,
        are_digests=(_DATA.str.contains(_DIGEST) & ~_DATA.str.contains(_HEX_TEXT)).mean() >= 0.9,
        are_ids=_DATA.str.contains(_UUID).mean() >= 0.9,
        # A service that is asked about a digest answers with a code, a text or a failure.
        may_ask=(col("query_type").is_in([A, AAAA, TXT]) & ~is_server).mean() >= 0.5,
        gets_verdicts=(address.str.starts_with("127.") & (address != "127.0.0.1")).mean().fill_null(0) >= 0.5,
        names_machines=address.filter(address.str.contains(_PRIVATE)).n_unique() > pl.len() / 4,
    )
    size = col("size")
    by_type = pl.when("by_records").then(pl.lit("records"))
    way = by_type.when((size >= _LONG) & ~col("are_digests")).then(pl.lit("long names"))
    is_question = pl.any_horizontal(
        col("are_digests") & col("may_ask"), "are_ids", "gets_verdicts", "is_fleet", "by_browser", "names_machines"
    )
    is_host_names = col("is_local_name") | (col("repeats") > 6) | (col("encoded_share") < 0.5)
    is_excused = (is_question & (size < _LONGER_THAN_A_DIGEST)) | ((col("way") == "short names") & is_host_names)
    measured = measured.join(sites.select(*PAIR, "is_local_name"), PAIR)
    measured = measured.with_columns(way=way.otherwise(pl.lit("short names")))
    return measured.select(*PAIR, "way", "distinct", "size", strength=_measure_strength() * ~is_excused)


def _weigh_answers(answers: pl.DataFrame) -> pl.DataFrame:
    measured = answers.group_by(PAIR).agg(col("distinct", "hosts").first(), size=_TEXT.str.len_bytes().mean())
    measured = measured.with_columns(way=pl.lit("answers")).filter(
        col("hosts") < _FLEET, col("size") >= _LONGER_THAN_A_DIGEST
    )
    return measured.select(*PAIR, "way", "distinct", "size", strength=_measure_strength())


def _weigh_polls(polls: pl.DataFrame) -> pl.DataFrame:
    """Weigh an idle beacon, which asks for its own id again and again and is told 0.0.0.0 for "nothing to do"."""
    strength = (col("lookups").sum() / _FEWEST_POLLS).clip(upper_bound=3)
    return polls.group_by(PAIR).agg(way=pl.lit("polls"), distinct=pl.len(), size=pl.lit(0), strength=strength)


def _measure_strength() -> pl.Expr:
    characters, names = (col("way").replace_strict({way: each[at] for way, each in _NEEDED.items()}) for at in (0, 1))
    return pl.min_horizontal(col("distinct") * col("size") / characters, col("distinct") / names)
