"""A further label column is never learned from."""

import pytest

from tests.support import run
from tests.synthetic.tables import clean_table


@pytest.mark.slow
def test_a_further_label_is_no_feature_even_without_the_audit(tmp_path):
    table = clean_table(200)
    table.with_columns(detailedlabel=table["label"] * 2).write_csv(tmp_path / "table.csv")
    options = ("--no-audit", "--kind", "logistic", "-o", tmp_path / "model")
    assert run("train", "intrusion", tmp_path / "table.csv", *options).returncode == 0
    assert "detailedlabel" not in (tmp_path / "model/model.json").read_text()
    assert "measure_1" in (tmp_path / "model/model.json").read_text()
