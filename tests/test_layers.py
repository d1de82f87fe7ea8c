"""Imports go one way."""

import ast

from tests.support import ROOT

# A part may import only from those before it.
LAYERS = (
    "errors", "_util", "traffic", "records", "models", "inputs", "detectors", "triage", "engine", "output",
    "__init__", "learning", "studies", "cli", "__main__",
)  # fmt: skip
TRAINING_ONLY = {"torch", "sklearn", "xgboost", "scipy", "optuna", "matplotlib", "gensim", "niapy", "imblearn"}
PACKAGE = ROOT / "src/threatsift"


def imports_by_layer():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                yield from ((path, layer, name.split(".")) for name in names)


def test_no_part_imports_a_later_one():
    for path, layer, (package, *inner) in imports_by_layer():
        if package == "threatsift":
            assert LAYERS.index([*inner, "__init__"][0]) <= LAYERS.index(layer), path


def test_scanning_needs_no_training_library():
    assert {layer for _, layer, name in imports_by_layer() if name[0] in TRAINING_ONLY} == {"learning", "studies"}
