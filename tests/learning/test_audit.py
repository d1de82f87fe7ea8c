"""The audit finds what leaks, and only that."""

import json

import numpy as np
import polars as pl
import pytest

from tests.support import run
from tests.synthetic.tables import clean_table
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.learning.measuring.audit_report import audit_tables


def audited(*paths, preset=None):
    record = audit_tables([str(path) for path in paths], Labelling("label"), (), preset, lambda text: None)[1]
    return {(finding["kind"], finding["column"]) for finding in record["findings"]}, record


def saved(table, path):
    table.write_csv(path)
    return path


def test_a_clean_table_is_left_alone(tmp_path):
    findings, record = audited(saved(clean_table(), tmp_path / "clean.csv"))
    assert not findings and not record["removed"]


NOISE = pl.Series(np.random.default_rng(1).random(3000))
LABEL = pl.col("label")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "planted"),
    [
        ("giveaway", LABEL * 5 + NOISE),
        ("giveaway", pl.when(LABEL == 1).then(pl.lit("blocked")).otherwise(pl.lit("passed"))),
        ("giveaway", pl.when(LABEL == 1).then(NOISE)),
        ("identifier", (LABEL + NOISE).rank("ordinal")),
        ("identifier", pl.format("10.0.{}.{}", LABEL, (NOISE * 30).cast(int))),
        ("timestamp", 1_700_000_000 + LABEL * 86_400 + NOISE * 3600),
        ("constant", pl.lit(7)),
        ("redundant", pl.col("measure_1") * 8 + 1),
    ],
)
def test_planted_leaks_are_found(tmp_path, kind, planted):
    findings, record = audited(saved(clean_table().with_columns(extra=planted), tmp_path / "leaky.csv"))
    assert (kind, "extra") in findings
    assert record["removed"] == ["extra"]


def test_a_statistic_over_other_rows_is_found_by_its_values(tmp_path):
    table = clean_table().with_columns(zone=pl.format("z{}", (NOISE * 40).cast(int)))
    findings, _ = audited(saved(table.with_columns(extra=LABEL.mean().over("zone")), tmp_path / "leaky.csv"))
    assert ("aggregate", "extra") in findings


def test_order_repeats_conflicts_and_overlap_are_found(tmp_path):
    table = clean_table()
    other = pl.concat([table.head(50), table.tail(50).with_columns(label=1 - LABEL)])
    findings, _ = audited(saved(table.sort("label"), tmp_path / "a.csv"), saved(other, tmp_path / "b.csv"))
    assert {"row-order", "duplicates", "conflicting-labels", "overlap"} <= {kind for kind, _ in findings}


@pytest.mark.slow
def test_the_leaks_of_unsw_are_found(data):
    result = run("audit", data / "flows/unsw_nb15/testing-set.parquet", "--label", "label", "--format", "json")
    record = json.loads(result.stdout)
    assert {("identifier", "id"), ("duplicates", None)} <= {
        (each["kind"], each["column"]) for each in record["findings"]
    }
    assert record["scores"]["before"]["accuracy"] > record["scores"]["after"]["accuracy"] + 0.05
    findings, _ = audited(data / "flows/unsw_nb15/raw_sample_10k.parquet", preset="sriyanto")
    assert {("giveaway", "sttl"), ("preset", "is_ftp_login")} <= findings


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("detailedlabel", pl.when((LABEL == 1) & (NOISE > 0.5)).then(pl.lit("C&C")).otherwise(pl.lit("-"))),
        ("Attack Type", LABEL * (NOISE * 3).cast(int)),
        ("type", pl.when(LABEL == 1).then(pl.lit("scanning")).otherwise(pl.lit("normal"))),
    ],
)
def test_a_further_label_is_removed_even_where_many_columns_tell_the_classes_apart(tmp_path, name, values):
    table = clean_table().with_columns(pl.col("^measure_.*$") + LABEL * 1000, values.alias(name), flow_label=NOISE)
    findings, record = audited(saved(table, tmp_path / "two.csv"))
    assert {column for kind, column in findings if kind == "label"} == {name} and name in record["removed"]
