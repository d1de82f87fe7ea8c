"""Model folders that commit de78746 wrote open whole, and give the scores that they were trained to give."""

import json

import pytest

import threatsift
from tests.support import ROOT
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.learning.recipes import load_recipe
from threatsift.models.folder import load_model

RELEASED = ROOT / "tests/fixtures/released-de78746"
SCORES = json.loads((RELEASED / "model-inputs/scores.json").read_text())


@pytest.mark.parametrize("folder", sorted((RELEASED / "models").iterdir()), ids=lambda folder: folder.name)
def test_every_field_is_kept(folder):
    stored = json.loads((folder / "model.json").read_text())
    if stored["detector"] == "intrusion":
        assert stored["parameters"]["vocabularies"] == {"conn_state": ["SF", "N/A", "RSTO", "S1", "REJ", "S0"]}
        stored["parameters"]["vocabularies"] = {"conn_state": ["sf", "-", "rsto", "s1", "rej", "s0"]}
    opened = load_model(str(folder)).to_record()
    assert {name: opened[name] for name in stored} == stored


@pytest.mark.slow
@pytest.mark.parametrize("name", SCORES)
def test_a_trained_folder_gives_its_scores(name):
    model = load_model(str(RELEASED / "models" / name))
    table = str(RELEASED / "model-inputs" / f"{model.detector}.csv")
    scores = load_recipe(model.detector).score(model, [table], Labelling(), print).scores
    wanted = SCORES[name]
    if model.detector == "dns":  # its names come in no fixed order
        scores, wanted = sorted(scores), sorted(wanted)
    if model.detector == "intrusion":
        # Its training told an empty cell from "N/A". A scan reads both as "none".
        wanted = {row: score for row, score in enumerate(wanted) if row not in find_empty_states(table)}
        scores = {row: scores[row] for row in wanted}
    assert scores == pytest.approx(wanted, abs=2e-4)


def find_empty_states(table):
    with open(table) as lines:  # noqa: PTH123
        return {row for row, line in enumerate(lines, -1) if ",," in line}


@pytest.mark.parametrize(
    ("name", "example", "subject"),
    [("c2-bundled", "beacon.conn.json", "10.1.2.3"), ("ddos-window-bundled", "flood.pcap.gz", "192.0.2.10")],
)
def test_a_traffic_folder_still_finds_the_example(name, example, subject):
    found = threatsift.scan(ROOT / "examples" / example, models=[RELEASED / "models" / name])
    assert [finding.subject for finding in found] == [subject]


def test_the_probe_folder_still_finds_the_example():
    found = threatsift.scan(ROOT / "examples/office", models=[RELEASED / "models/probe-bundled"])
    assert "scan" in {finding.verdict for finding in found}
