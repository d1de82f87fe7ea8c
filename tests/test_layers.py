"""Imports go one way."""

import ast
import subprocess
import sys
from functools import cache
from typing import get_args

import pytest

from tests.support import ROOT
from threatsift.detectors.registry import load_specs
from threatsift.records.observables import ObservableKind

# A part may import only from those before it.
LAYERS = (
    "errors", "_util", "tables", "names", "traffic", "records", "models", "inputs", "memory", "detectors", "triage",
    "output", "engine", "server", "learning", "studies", "cli", "configured", "__init__", "__main__",
)  # fmt: skip
TRAINING_ONLY = {"torch", "sklearn", "xgboost", "scipy", "optuna", "matplotlib", "gensim", "niapy", "imblearn"}
PACKAGE = ROOT / "src/threatsift"


@cache
def imports_by_layer():
    return list(find_imports())


def find_imports():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = [prefix + alias.name for alias in node.names]
                yield from ((path, layer, name.split(".")) for name in names)


@pytest.mark.slow
def test_no_part_imports_a_later_one():
    for path, layer, (package, *inner) in imports_by_layer():
        if package == "threatsift":
            assert LAYERS.index(inner[0] if inner and inner[0] in LAYERS else "__init__") <= LAYERS.index(layer), path


def test_detectors_import_neither_inputs_nor_each_other():
    for path, layer, (package, *inner) in imports_by_layer():
        if layer == "detectors" and package == "threatsift":
            own = path.relative_to(PACKAGE).parts[1]
            assert inner[0] != "inputs", path
            assert inner[0] != "detectors" or inner[1] == own or inner[1] not in load_specs(), path


def test_the_engine_and_the_output_name_no_detector():
    """Neither by a string nor by an import, so that a new detector needs no change there."""
    layers = ("engine", "triage", "output", "cli")
    # These also name a protocol, a kind of input or an option.
    names = load_specs().keys() - {"dns", "mail", "intel", *get_args(ObservableKind)}
    assert {"c2", "ddos", "probe"} <= names
    for path in (path for layer in layers for path in (PACKAGE / layer).rglob("*.py")):
        texts = {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
        # One has a table of the detectors whose alerts repeat each other, and the other names the format `patch`.
        assert texts.isdisjoint(names) or path.name in ("duplicates.py", "empty_files.py"), path
    for path, layer, name in imports_by_layer():
        # `engine/history` runs git for `patch`, which as a detector may read no input itself.
        if layer in layers and name[:2] == ["threatsift", "detectors"] and "history" not in path.parts:
            assert name[2] not in load_specs(), path


def test_scanning_needs_no_training_library():
    assert {layer for _, layer, name in imports_by_layer() if name[0] in TRAINING_ONLY} == {"learning", "studies"}


def test_the_command_starts_without_the_heavy_libraries():
    code = "import sys, threatsift.cli; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "threatsift.cli.commands.scan" in modules
    assert {"numba", "numpy", "polars"}.isdisjoint(modules)
