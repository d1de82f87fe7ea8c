"""`train`, `evaluate` and `models`, as a user runs them."""

import json
import shutil

import polars as pl
import pytest

import threatsift
from tests.support import ROOT, records, run
from tests.synthetic.tables import clean_table, labelled_flows
from threatsift.learning.recipes import load_recipe
from threatsift.learning.recipes.interface import Training

STORED_MODEL = ROOT / "tests/fixtures/released-9efbffc/models/intrusion-columns"
STORED_ROWS = ROOT / "tests/fixtures/released-9efbffc/inputs/columns.csv"


@pytest.mark.slow
def test_a_model_from_own_flows_scans_tables_and_captures(tmp_path):
    capture, flows = labelled_flows(tmp_path)
    flows.write_csv(tmp_path / "labelled.csv")
    assert run("train", "intrusion", tmp_path / "labelled.csv", "-o", tmp_path / "mine").returncode == 0
    assert "data:image/png" in (tmp_path / "mine" / "report.html").read_text()

    fresh = labelled_flows(tmp_path, seed=2)[1]
    fresh.write_parquet(tmp_path / "fresh.parquet")
    found = records(
        run("scan", tmp_path / "fresh.parquet", "--model", tmp_path / "mine", "--format", "jsonl"), "finding"
    )
    floods = {f"row {position + 1}" for position in (fresh["label"] == "flood").arg_true()}
    assert {finding["subject"] for finding in found} == floods
    assert all(finding["reasons"] for finding in found)
    assert len(list(threatsift.scan(capture, models=[tmp_path / "mine"], include_all=True))) == fresh.height

    measured = json.loads(run("evaluate", tmp_path / "mine", tmp_path / "fresh.parquet", "--format", "json").stdout)
    assert (measured["metrics"]["recall"], measured["metrics"]["false_alarms"]) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"split": "grouped", "split_column": "site"},
        {"split": "temporal", "split_column": "seen"},
        {"kind": "tree", "folds": 3, "trials": 2, "smote": True, "select": "5"},
    ],
)
def test_training_removes_leaks_under_every_split(tmp_path, options):
    position = pl.int_range(pl.len())
    table = clean_table(900).with_columns(site=position % 9, seen=1_700_000_000 + position, leak=pl.col("label") * 3)
    table.write_csv(tmp_path / "table.csv")
    model = (
        load_recipe("intrusion")
        .train(Training("intrusion", [str(tmp_path / "table.csv")], tmp_path / "m", print, **options))
        .model
    )
    assert not {"leak", "seen"} & set(model.features)
    assert 0.6 < model.results[0]["metrics"]["roc_auc"] < 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda table: table.filter(label=0), "only one class"), (lambda table: table.drop("label"), "no label column")],
)
def test_unusable_labels_are_named(tmp_path, change, cause):
    change(clean_table(200)).write_csv(tmp_path / "table.csv")
    result = run("train", "intrusion", tmp_path / "table.csv", "-o", tmp_path / "model")
    assert result.returncode == 2 and cause in result.stderr
    assert not (tmp_path / "model").exists()


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    clean_table(200).write_csv(tmp_path / "table.csv")
    assert run("train", "intrusion", tmp_path / "table.csv", "-o", tmp_path).returncode == 2
    assert (tmp_path / "table.csv").exists()


def test_a_model_stored_in_format_1_still_scores_the_same():
    found = threatsift.scan(STORED_ROWS, models=[STORED_MODEL], include_all=True)
    assert [finding.score for finding in found] == pl.read_csv(STORED_ROWS)["expected"].to_list()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.json", lambda data: data[:40]),
        ("model.json", lambda data: data.replace(b"xgboost", b"pickle")),
        ("model.json", lambda data: data.replace(b'"format_version": 1', b'"format_version": 99')),
        ("weights.npz", lambda data: data[: len(data) // 2]),
        ("weights.npz", lambda data: data[:900] + bytes(50) + data[950:]),
    ],
)
def test_a_damaged_model_is_a_clear_error(tmp_path, name, damage):
    folder = shutil.copytree(STORED_MODEL, tmp_path / "model")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(threatsift.ModelError, match=r"damaged|upgrade"):
        list(threatsift.scan(STORED_ROWS, models=[folder]))


@pytest.mark.slow
def test_every_bundled_model_has_a_card():
    listing = run("models").stdout
    for folder in (ROOT / "src/threatsift/models/bundled").iterdir():
        manifest = json.loads((folder / "model.json").read_text())
        assert folder.name in listing and manifest["description"]
        if manifest["kind"] in ("rule", "rules"):
            continue
        assert manifest["results"] and manifest["training_data"]
        assert all(source["credit"] and source["terms"] for source in manifest["training_data"])
    assert "Moustafa" in run("models", "intrusion-unsw").stdout
