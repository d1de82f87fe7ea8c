"""Decontamination for any labelled table: what gives the label away, judged from the values."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from threatsift._util.arrays import Array
from threatsift.inputs.tables.times import TimeReader
from threatsift.learning.data import splits
from threatsift.learning.data.labels import explain_label_column
from threatsift.records.needs import make_column_key

PRESETS = {
    "sriyanto": (
        "ct_state_ttl", "ct_srv_src", "ct_srv_dst", "is_ftp_login", "is_sm_ips_ports", "ct_src_dport_ltm",
        "ct_dst_sport_ltm",
    )
}  # fmt: skip

_SAMPLE_ROWS = 20_000
_PREDICTS = 0.6
_GIVES_AWAY = 0.98
# A weaker column still gives the label away if it errs this many times less than the others.
_SUSPICIOUS, _STANDS_OUT = 0.94, 3
_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(id|uid|uuid|index|port|ip|addr|address|mac)$|^(s|d|ds|src|dst)port$|^unnamed", re.I
)
_AGGREGATE_NAME = re.compile(r"^ct_|_ltm$|rolling|_per_(src|dst|host|source|destination)|^dst_host_", re.I)
_ADDRESS = r"^(\d{1,3}(\.\d{1,3}){3}|[0-9a-fA-F]*(:[0-9a-fA-F]*){2,7}$)"


@dataclass(frozen=True)
class Leak:
    """One way in which a table gives its labels away. `column` is None if it lies in the rows."""

    kind: str
    column: str | None
    evidence: str
    removes_column: bool = True


@dataclass(frozen=True)
class Audit:
    """The leaks of a table, and the columns that are fit to learn from."""

    findings: list[Leak]
    # Identifiers and times are never among these, whether or not they predict the label.
    kept: list[str]


def audit(
    frame: pl.DataFrame, labels: Array, sources: Array, keep: Collection[str] = (), preset: str | None = None
) -> Audit:
    """Find a table's leaks. `frame` has floats and text, in file order, and `sources` names each row's table."""
    some = splits.sample(len(labels), _SAMPLE_ROWS)
    constant = [column.name for column in frame if column.n_unique() == 1]
    findings = [Leak("constant", name, f"is always {frame[name][0]!r}") for name in constant]
    varying = frame.drop(constant)
    further_labels = {
        column.name: why for column in varying if (why := explain_label_column(column, pl.Series(labels == 1)))
    }
    findings += [Leak("label", name, why) for name, why in further_labels.items()]
    varying = varying.drop(further_labels)
    roles = {column.name: role for column in varying if (role := _find_bookkeeping_role(column))}
    sample = varying[some]
    strengths = {
        column.name: _measure_strength(_make_orderable(column, roles.get(column.name)), labels[some])
        for column in sample
    }
    for name, role in roles.items():
        if strengths[name] >= _compute_telling_auc(labels[some]):
            findings.append(Leak(role, name, f"alone it predicts the label with AUC {strengths[name]:.3f}"))
    findings += _check_row_order(labels, sources)
    findings += _find_aggregates(varying, roles, labels)
    findings += _find_giveaways({name: strength for name, strength in strengths.items() if name not in roles})
    listed = set(PRESETS[preset] if preset else ())
    findings += [Leak("preset", name, f"is on the list {preset!r}") for name in frame.columns if name.lower() in listed]
    removed = {*roles, *(leak.column for leak in findings if leak.removes_column)}
    findings += _find_redundant(varying.drop(removed - {None}, strict=False))  # type: ignore[arg-type]
    removed |= {leak.column for leak in findings if leak.removes_column}
    wanted = set(map(make_column_key, keep))
    kept = [name for name in frame.columns if name not in removed or make_column_key(name) in wanted]
    if kept:
        findings += _find_repeats(frame.select(kept), labels, sources)
    return Audit(findings, kept)


def _find_bookkeeping_role(column: pl.Series) -> str | None:
    """Return "timestamp" or "identifier" for a column that describes the recording and not the traffic."""
    values = column.drop_nulls()
    if values.dtype == pl.String:
        first = values.head(1000)
        if first.str.contains(r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}($|[ T])|^\d\d:\d\d:\d\d(\.\d+)?$").sum() > 0.9 * len(
            first
        ):
            return "timestamp"
        is_identifier = first.str.contains(_ADDRESS).sum() > 0.9 * len(first) or values.n_unique() > max(
            50, len(values) / 2
        )
    else:
        numbers = values.to_numpy()
        low, high = np.quantile(numbers[np.isfinite(numbers)], [0.01, 0.99]) if np.isfinite(numbers).any() else (0, 0)
        if any(6e8 * unit < low <= high < 2.2e9 * unit and high - low < 4e8 * unit for unit in (1, 1e3, 1e6, 1e9)):
            return "timestamp"
        unique = len(values) > 50 and values.n_unique() > 0.9 * len(values) and bool((values % 1 == 0).all())
        rising = len(numbers) > 50 and np.mean(numbers[1:] > numbers[:-1]) > 0.98
        is_identifier = bool(rising or (unique and high - low < 3 * len(values)))
    return "identifier" if is_identifier or _IDENTIFIER_NAME.search(column.name) else None


def _make_orderable(column: pl.Series, role: str | None) -> pl.Series:
    """Turn times into numbers, and names that never repeat into ranks, so that ranges of them can predict."""
    if column.dtype == pl.String and role == "timestamp":
        return TimeReader(usual_order="dmy").read(column).cast(pl.Float64)
    if column.dtype == pl.String and column.n_unique() > len(column) / 2:
        return column.rank("dense").cast(pl.Float64)
    return column


def _measure_strength(column: pl.Series, labels: Array, leaves: int = 16) -> float:
    """Return the AUC of a small tree on this column alone, on rows that it was not fitted to."""
    if column.dtype == pl.String:
        values = column.fill_null("").rank("dense").to_numpy().astype(np.intp)
    else:
        values = rankdata(column.fill_null(-np.inf).to_numpy(), "dense")
    if np.bincount(labels, minlength=2).min() < 2:
        return 0.5
    areas = []
    for _, train, test in splits.split_stratified(labels, 2):
        if column.dtype == pl.String:
            size = values.max() + 1
            shares = (np.bincount(values[train], labels[train], size) + labels.mean()) / (
                np.bincount(values[train], minlength=size) + 1
            )
            scores = shares[values[test]]
        else:
            tree = DecisionTreeClassifier(max_leaf_nodes=leaves, min_samples_leaf=3, random_state=0)
            scores = tree.fit(values[train, None], labels[train]).predict_proba(values[test, None])[:, 1]
        areas.append(roc_auc_score(labels[test], scores))
    return float(np.mean(areas))


def _compute_telling_auc(labels: Array) -> float:
    """Return the AUC that is beyond chance, which takes more where one class is small."""
    return max(_PREDICTS, 0.5 + 1.2 / float(np.sqrt(max(1, min(labels.sum(), len(labels) - labels.sum())))))


def _check_row_order(labels: Array, sources: Array) -> Iterator[Leak]:
    for source in dict.fromkeys(sources.tolist()):
        own = labels[sources == source]
        some = splits.sample(len(own), _SAMPLE_ROWS)
        if (strength := _measure_strength(pl.Series(some, dtype=pl.Float64), own[some], 64)) >= _compute_telling_auc(
            own[some]
        ):
            yield Leak("row-order", None, f"in {source}, a row's position predicts the label with AUC {strength:.3f}")


def _find_giveaways(strengths: dict[str, float]) -> list[Leak]:
    ranked = sorted(strengths, key=lambda name: -strengths[name])
    errors = [1 - strengths[name] for name in ranked]
    count = sum(error <= 1 - _GIVES_AWAY for error in errors)
    for first in range(count + 1, min(count + 3, len(ranked) - 1)):
        if errors[first - 1] <= 1 - _SUSPICIOUS and errors[first] >= _STANDS_OUT * errors[first - 1]:
            count = first
    # Where many columns tell the classes apart, the classes really differ.
    removes = count <= max(1, len(ranked) / 3) and count < len(ranked)
    remark = "" if removes else "; kept, because so many columns do"
    return [
        Leak("giveaway", name, f"alone it predicts the label with AUC {strengths[name]:.3f}{remark}", removes)
        for name in ranked[:count]
    ]


def _find_aggregates(frame: pl.DataFrame, roles: dict[str, str], labels: Array) -> Iterator[Leak]:
    """Find the columns that were computed over other rows: a group's size, or its share of attacks."""
    keys = [
        column
        for column in frame
        if (column.dtype == pl.String or column.name in roles) and 5 <= column.n_unique() <= len(column) / 2
    ]
    numbers = [column for column in frame if column.dtype == pl.Float64 and column.name not in roles]
    found = {
        column.name: "its name marks a statistic over other connections"
        for column in numbers
        if _AGGREGATE_NAME.search(column.name)
    }
    some = splits.sample(len(labels), _SAMPLE_ROWS)
    ranks = {column.name: column.gather(some).fill_null(0).rank() for column in numbers if column.n_unique() > 2}
    for key in keys[:20]:
        groups = pl.DataFrame({"key": key, "label": labels})
        statistics = groups.select(size=pl.len().over("key"), share=pl.col("label").mean().over("key"))[some]
        for name, rank in ranks.items():
            for statistic, words in (("size", "number of rows"), ("share", "share of attacks among the rows")):
                if pl.select(pl.corr(rank, statistics[statistic].rank()).fill_nan(0)).item() > 0.999:
                    found[name] = f"it follows the {words} with the same {key.name!r}"
    yield from (Leak("aggregate", name, evidence) for name, evidence in found.items())


def _find_redundant(frame: pl.DataFrame) -> Iterator[Leak]:
    """Find the columns that order all rows exactly as an earlier one does, or exactly in reverse."""
    seen: dict[int, str] = {}
    for column in frame:
        ranks = [column.rank("dense", descending=reverse).fill_null(0).to_numpy() for reverse in (False, True)]
        twin = seen.get(hash(ranks[0].tobytes())) or seen.get(hash(ranks[1].tobytes()))
        if twin:
            yield Leak("redundant", column.name, f"holds the same information as {twin!r}")
        else:
            seen[hash(ranks[0].tobytes())] = column.name


def _find_repeats(frame: pl.DataFrame, labels: Array, sources: Array) -> Iterator[Leak]:
    names: Sequence[str] = list(dict.fromkeys(sources.tolist()))
    rows = pl.DataFrame({"row": frame.hash_rows(), "label": labels, "source": sources.tolist()})
    repeated = rows.height - rows["row"].n_unique()
    if repeated:
        yield Leak(
            "duplicates",
            None,
            f"{repeated:,} rows ({repeated / rows.height:.1%}) repeat an earlier one in every column that is kept",
        )
    torn = rows.filter(pl.col("label").n_unique().over("row") > 1).height
    if torn:
        yield Leak(
            "conflicting-labels", None, f"{torn:,} rows ({torn / rows.height:.1%}) have a twin with the other label"
        )
    tables = {name: rows.filter(source=name)["row"] for name in names}
    for first, second in combinations(names, 2):
        shared = int(tables[second].is_in(tables[first].implode()).sum())
        if shared:
            yield Leak(
                "overlap", None, f"{shared:,} rows of {second} ({shared / len(tables[second]):.1%}) are also in {first}"
            )
