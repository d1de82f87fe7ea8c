"""Recipes and bundled models are found by their folders."""

import runpy
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from threatsift.errors import InputError, UsageError
from threatsift.learning import recipes
from threatsift.learning.bundling.building import find_bundles, rebuild
from threatsift.learning.recipes.bundles import Bundle
from threatsift.models.folder import WEIGHTS, list_bundled_names, load_model


def test_every_learned_bundled_model_is_built_in_its_detectors_folder():
    assert set(find_bundles()) == {
        name for name in list_bundled_names() if load_model(name).kind not in ("rule", "rules")
    }
    for name, bundle in find_bundles().items():
        detector = load_model(name).detector
        assert bundle.build.__module__ == f"{recipes.__name__}.{detector}.bundled"
        assert callable(recipes.load_recipe(detector).train) and callable(recipes.load_recipe(detector).score)


@pytest.mark.parametrize("name", ["dddos", "_rows", "interface", "c2.recipe", ""])
def test_only_a_detectors_folder_is_a_recipe(name):
    with pytest.raises(UsageError, match=r"there is no detector .* choose from c2, ddos"):
        recipes.load_recipe(name)


def test_a_detector_without_a_recipe_is_told_apart(monkeypatch):
    monkeypatch.setattr(recipes, "list_recipes", lambda: ["page"])
    with pytest.raises(UsageError, match=r"c2 does not learn.*these do: page"):
        recipes.load_recipe("c2")


def test_an_unknown_name_stops_before_anything_is_built(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("sys.argv", ["bundling", str(tmp_path), "page", "pgae"])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_module("threatsift.learning.bundling")
    assert "there is no model 'pgae' to build; choose from c2, ddos-table" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["patch"])
def test_a_bundled_model_learns_only_from_the_files_that_it_credits(name, monkeypatch, tmp_path):
    def stop(training):
        raise InputError(sorted(Path(path).name for path in training.data))

    monkeypatch.setattr(recipes.load_recipe(name), "train", stop)
    with pytest.raises(InputError) as stopped:
        find_bundles()[name].build(tmp_path, print)
    assert stopped.value.args[0] == sorted(source["files"] for source in load_model(name).training_data)


def copy_of_page(data, say):
    model = load_model("page")
    return replace(model, folder=data / "built"), {WEIGHTS: (model.folder / WEIGHTS).read_bytes()}


def test_a_rebuilt_model_carries_its_result_on_outside_sources(tmp_path):
    # More than one batch, with a malicious page that has no content in the last.
    texts = [f"<title>Bread {number}</title><p>{'Knead the dough and let it rise. ' * 20}" for number in range(299)]
    pl.DataFrame({"html": [*texts, "<p>"], "label": [0] * 299 + [1]}).write_parquet(tmp_path / "other.parquet")
    rebuild(Bundle(copy_of_page, {"another collector": ["other.parquet"]}), tmp_path, print)
    *own, outside = load_model(str(tmp_path / "built")).results
    assert own == load_model("page").results
    assert outside["protocol"] == "another collector, which played no part in its design"
    assert outside["metrics"]["recall"] == 0
    assert outside["notes"] == ["100.0% of the malicious rows have no content, and count as missed."]


def test_a_missing_outside_source_saves_no_model(tmp_path):
    with pytest.raises(InputError):
        rebuild(Bundle(copy_of_page, {"another collector": ["absent.parquet"]}), tmp_path, print)
    assert not (tmp_path / "built").exists()
