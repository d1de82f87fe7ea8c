"""Lists without a header: an indicator a line, with or without a remark, and hosts files."""

import polars as pl

from threatsift.inputs.indicators.values import IPV4, add_shapes, refang_entries

col = pl.col
# A hosts file sends each name to one of these, and begins with the machine's own names.
_SINK = r"^(?:0\.0\.0\.0|127\.0\.0\.1|::1?|0)[ \t]+([^ \t#])"
_OWN_NAME = (
    r"^[0-9a-f.:]+(?:%\w+)?[ \t]+(?:localhost|local|broadcasthost|ip6-[a-z]+|0\.0\.0\.0)(?:\.localdomain)?(?:[ \t]|$)"
)
# DShield writes a network as its first address, its last, and its prefix length.
_RANGE = rf"^({IPV4})(?: ?[-–] ?({IPV4})|\t({IPV4})\t[0-9]{{1,2}}\t)"
_WITH_MASK = rf"^({IPV4})[ \t]+(255\.(?:[0-9]+\.){{2}}[0-9]+)\b"
_COMMENT = r"[ \t]+(?:#|;|//).*"
_WORD = r'"[^"]*"|[A-Za-z]+://[^ \t"]+|[^ \t,;|"]+'


def read_plain_candidates(lines: pl.DataFrame) -> pl.DataFrame:
    """Return the values in these lines that may be indicators, with their remarks as labels."""
    lines = lines.with_columns(text=refang_entries(lines["text"]), label=pl.lit(None, pl.String))
    has_words = lines["text"].str.contains(r"[ \t,;]|[^|]\|")
    parts = add_shapes(lines.filter(~has_words)), _read_words(lines.filter(has_words))
    return pl.concat(parts).with_columns(left_out=pl.lit(None, pl.String))


def _read_words(lines: pl.DataFrame) -> pl.DataFrame:
    """Take all of a line's words if all are indicators, and else its first indicator, unless it is a sentence."""
    text = col("text")
    plain = text.str.replace(_COMMENT, "").str.replace(_SINK, "${1}")
    lines = lines.filter(~text.str.contains(_OWN_NAME)).with_columns(
        plain.str.replace(_RANGE, "${1}-${2}${3} ").str.replace(_WITH_MASK, "${1}/${2}"),
        label=text.str.extract(_COMMENT, 0).str.strip_chars(" \t#;/"),
    )
    has_words = lines["text"].str.contains(r"[ \t,;|]")
    single, lines = add_shapes(lines.filter(~has_words)), lines.filter(has_words)
    words = lines.with_columns(text.str.extract_all(_WORD), whole=text).with_columns(count=text.list.len())
    words = add_shapes(words.explode("text")).with_columns(is_first=col("line").is_first_distinct())
    fitting = words.filter(col("shape").is_not_null())
    is_whole = ~col("line").is_in(words.filter(col("shape").is_null())["line"].implode())
    is_row = col("is_first") | (col("count") <= 2) | col("whole").str.contains(r'\t|[,;|][^ ]|", "')
    remark = col("whole").str.strip_prefix(text).str.strip_chars(' \t,;|"')
    taken = fitting.filter(is_whole | (col("line").is_first_distinct() & is_row))
    taken = taken.with_columns(col("label").fill_null(pl.when(~is_whole & col("is_first")).then(remark)))
    unread = words.filter("is_first").join(taken, "line", "anti").with_columns(text="whole", shape=None)
    return pl.concat([single, *(part.select(single.columns).cast(single.schema) for part in (taken, unread))])
