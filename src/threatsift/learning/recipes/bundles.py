"""What a recipe folder's `bundled.py` is made of. It lists its models as `MODELS`, a `Bundle` for each name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.recipes import load_recipe
from threatsift.learning.recipes.interface import Training
from threatsift.models.folder import BUNDLED, Model

Built = tuple[Model, dict[str, bytes]]


@dataclass(frozen=True)
class Bundle:
    """How a bundled model is built from the data folder, and what it is then measured on."""

    build: Callable[[Path, Say], Built]
    # Labelled sources that played no part in its design: by each one's name, its paths in the data folder.
    outside: Mapping[str, Sequence[str]] = field(default_factory=dict)


def describe_bundled(name: str, sources: Iterable[tuple[str, ...]], **fields: Any) -> Model:
    """Describe a bundled model. A source is a name, its credit, its terms, and optionally its files."""
    credits = [dict(zip(("name", "credit", "terms", "files"), source, strict=False)) for source in sources]
    return Model(BUNDLED / name, name, name.partition("-")[0], training_data=credits, **fields)


def train_bundled(name: str, data: Path, say: Say, sources: list[Any], description: str, **options: Any) -> Built:
    """Train a bundled model as `train` would, on the credited files only."""
    detector = name.partition("-")[0]
    files = sorted(str(data / file) for *_, file in sources)
    trained = load_recipe(detector).train(Training(detector, files, Path(name), say, **options))
    fields = asdict(trained.model) | {"description": description}
    for given in ("folder", "name", "detector", "training_data"):
        del fields[given]
    return describe_bundled(name, sources, **fields), trained.files
