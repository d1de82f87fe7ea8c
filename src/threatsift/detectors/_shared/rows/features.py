"""From a view's measures to a row model's features. Training and scoring both come through here."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.traffic.packets.schema import SYN

Vocabularies = Mapping[str, Sequence[str]]

# Some meters count the padding of a bare TCP segment as six bytes of payload.
_PADDING_BYTES = 6
_MAX_WORDS = 200


def _drop_padding(name: str) -> pl.Expr:
    return pl.col(name) * (pl.col(name) > _PADDING_BYTES)


def _count_payload(side: str) -> pl.Expr:
    total = pl.col(f"{side}_payload_bytes")
    return total * (total > _PADDING_BYTES * pl.col(f"{side}_packets"))


_FWD, _BWD, _SECONDS = pl.col("fwd_packets"), pl.col("bwd_packets"), pl.col("duration_us") / 1e6
PAYLOAD = _count_payload("fwd") + _count_payload("bwd")
BEGAN_WITH_SYN = pl.col("fwd_tcp_flags") // SYN % 2

# Features that mean the same from every meter, each with its name in a reason.
FLOW_FEATURES: dict[str, tuple[pl.Expr, str]] = {
    "duration_ms": (_SECONDS * 1000, "duration in ms"),
    "fwd_packets": (_FWD, "packets sent"),
    "bwd_packets": (_BWD, "packets received"),
    "fwd_payload_bytes": (_count_payload("fwd"), "bytes sent"),
    "bwd_payload_bytes": (_count_payload("bwd"), "bytes received"),
    "fwd_payload_min_bytes": (_drop_padding("fwd_payload_min_bytes"), "smallest payload sent"),
    "fwd_payload_max_bytes": (_drop_padding("fwd_payload_max_bytes"), "largest payload sent"),
    "bwd_payload_min_bytes": (_drop_padding("bwd_payload_min_bytes"), "smallest payload received"),
    "bwd_payload_max_bytes": (_drop_padding("bwd_payload_max_bytes"), "largest payload received"),
    "fwd_payload_mean_bytes": (_count_payload("fwd") / _FWD.clip(1), "mean payload sent"),
    "bwd_payload_mean_bytes": (_count_payload("bwd") / _BWD.clip(1), "mean payload received"),
    "payload_mean_bytes": (PAYLOAD / (_FWD + _BWD).clip(1), "mean payload"),
    "packets_per_s": (pl.when(_SECONDS == 0).then(0).otherwise((_FWD + _BWD) / _SECONDS), "packets/s"),
    "reply_share": (_BWD / (_FWD + _BWD).clip(1), "share of packets that are replies"),
    "gap_max_ms": (pl.col("gap_max_us") / 1000, "longest silence in ms"),
    "idle_mean_ms": (pl.col("idle_mean_us") / 1000, "mean idle time in ms"),
    "began_with_syn": (BEGAN_WITH_SYN, "opened with a SYN"),
    # This alone parts a port scan from the end of a connection that a meter wrote as a flow of its own.
    "syn_without_data": (BEGAN_WITH_SYN.fill_null(0) * (PAYLOAD == 0), "opened with a SYN and carried no data"),
}

_SENT, _RECEIVED = _count_payload("fwd"), _count_payload("bwd")
_HAS_DATA, _IS_ONE_WAY, _IS_BARE_SYN = PAYLOAD > 0, _BWD == 0, FLOW_FEATURES["syn_without_data"][0]
# Most of these are 0 outside one shape of flow, so that what trees learn of one shape cannot spread to another.
FLOOD_FEATURES: dict[str, tuple[pl.Expr, str]] = {
    "data_duration_ms": (_SECONDS * 1000 * _HAS_DATA, "duration of a flow with data, in ms"),
    "data_fwd_packets": (_FWD * _HAS_DATA, "packets sent in a flow with data"),
    "data_bwd_packets": (_BWD * _HAS_DATA, "packets received in a flow with data"),
    "data_packets_per_s": (FLOW_FEATURES["packets_per_s"][0] * _HAS_DATA, "packets/s in a flow with data"),
    "data_reply_share": (FLOW_FEATURES["reply_share"][0] * _HAS_DATA, "share of replies in a flow with data"),
    "one_way_bytes": (_SENT * _IS_ONE_WAY, "bytes sent without an answer"),
    "one_way_mean_bytes": (_SENT / _FWD.clip(1) * _IS_ONE_WAY, "mean payload sent without an answer"),
    # The added second keeps two packets that arrive together from looking endlessly fast.
    "one_way_bytes_per_s": (_SENT / (_SECONDS + 1) * _IS_ONE_WAY, "bytes/s sent without an answer"),
    "unanswered_syn_packets": (_FWD * _IS_BARE_SYN * _IS_ONE_WAY, "empty packets sent to a port that never answered"),
    "answered_syn_packets": (_FWD * _IS_BARE_SYN * ~_IS_ONE_WAY, "packets sent in a connection without data"),
    "syn_duration_ms": (_SECONDS * 1000 * _IS_BARE_SYN, "duration of a connection without data, in ms"),
    "stalled_duration_ms": (
        _SECONDS * 1000 * ((_SENT > 0) & (_RECEIVED == 0) & ~_IS_ONE_WAY),
        "duration of a request that got only acknowledgements, in ms",
    ),
    "amplification": (_RECEIVED / (_SENT + 1), "bytes received for each byte sent"),
}
_FEATURES = FLOW_FEATURES | FLOOD_FEATURES
# Many exports drop the flag columns. A model goes on without these features, and says so.
OPTIONAL_FEATURES = frozenset({"syn_without_data", "unanswered_syn_packets", "answered_syn_packets", "syn_duration_ms"})
# The transformer paper's choice. In its data, "ACK Flag Count" is in fact the first packet's SYN bit.
ELEVEN = (
    "bwd_payload_max_bytes", "fwd_payload_min_bytes", "bwd_payload_bytes", "fwd_payload_bytes", "packets_per_s",
    "fwd_packets", "began_with_syn", "idle_mean_ms", "payload_mean_bytes", "bwd_payload_min_bytes", "duration_ms",
)  # fmt: skip

_UNSW_WORDS = {
    "dur": "duration in s", "rate": "packets/s", "spkts": "packets sent", "dpkts": "packets received",
    "sbytes": "bytes sent", "dbytes": "bytes received", "smean": "mean packet sent", "dmean": "mean packet received",
    "sload": "bit/s sent", "dload": "bit/s received", "sloss": "packets sent again", "dloss": "packets received again",
    "sinpkt": "ms between packets sent", "dinpkt": "ms between packets received", "sjit": "sender's jitter in ms",
    "djit": "receiver's jitter in ms", "tcprtt": "handshake time in s", "synack": "SYN to SYN-ACK in s",
    "ackdat": "SYN-ACK to ACK in s", "proto": "protocol", "state": "connection state", "trans_depth": "HTTP requests",
}  # fmt: skip


def compute_features(measures: pl.DataFrame, view: str, features: Sequence[str]) -> pl.DataFrame:
    """Compute these features from a view's measures. Only the view `flow` has any that are not its columns."""
    if view != "flow":
        return pl.DataFrame([measures[name] for name in features])
    needed = measures.select(list_needed_measures(view, features)).cast(pl.Float64)
    return needed.select(_FEATURES[name][0].alias(name) for name in features)


def list_needed_measures(view: str, features: Sequence[str]) -> set[str]:
    """Return the measures from which these features are computed."""
    if view != "flow":
        return set(features)
    return {measure for name in features for measure in _FEATURES[name][0].meta.root_names()}


def list_required_measures(view: str, features: Sequence[str]) -> set[str]:
    """Return the measures without which a model cannot run."""
    return list_needed_measures(view, [name for name in features if view != "flow" or name not in OPTIONAL_FEATURES])


def describe_feature(view: str, feature: str) -> str:
    """Return what a reason calls this feature."""
    if view == "flow":
        return _FEATURES[feature][1]
    return _UNSW_WORDS.get(feature, feature) if view == "unsw" else feature


def build_vocabularies(features: pl.DataFrame) -> dict[str, list[str]]:
    """List the words of each text column, commonest first."""
    counts = {
        column.name: column.drop_nulls().rename("word").value_counts()
        for column in features
        if column.dtype == pl.String
    }
    return {
        name: words.sort("count", "word", descending=[True, False])["word"].head(_MAX_WORDS).to_list()
        for name, words in counts.items()
    }


def encode_rows(features: pl.DataFrame, vocabularies: Vocabularies) -> Array:
    """Turn features into the numbers that a model takes. A word becomes its rank, and an unknown word ranks last."""
    columns = []
    for column in features:
        if column.name in vocabularies:
            words = vocabularies[column.name]
            ranks = {word: words.index(word) for word in words}  # an older model may list a word twice
            column = column.cast(pl.String).replace_strict(ranks, default=len(words), return_dtype=pl.Float32)
        columns.append(column.cast(pl.Float32))
    return np.ascontiguousarray(pl.DataFrame(columns).to_numpy())
