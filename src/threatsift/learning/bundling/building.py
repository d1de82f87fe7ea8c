"""Finding the bundled models in the recipe folders, and building one."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from threatsift.learning import recipes
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.recipes.bundles import Bundle
from threatsift.models.folder import Model, save_model


def find_bundles() -> dict[str, Bundle]:
    """Return the bundled models of all the recipes, by name."""
    modules = (import_module(f"{recipes.__name__}.{name}.bundled") for name in recipes.list_recipes())
    return {name: bundle for module in modules for name, bundle in module.MODELS.items()}


def rebuild(bundle: Bundle, data: Path, say: Say) -> Model:
    """Build the model, measure it on its outside sources as `evaluate` would, and only then replace its folder."""
    model, files = bundle.build(data, say)
    score, results = recipes.load_recipe(model.detector).score, list(model.results)
    with TemporaryDirectory() as scratch:
        draft = replace(model, folder=Path(scratch) / model.name)
        save_model(draft, files)
        for source, paths in bundle.outside.items():
            scored = score(draft, [str(data / path) for path in paths], Labelling(), say)
            results.append(scored.to_result(f"{source}, which played no part in its design"))
    model = replace(model, results=results)
    save_model(model, files)
    return model
