"""What every builder of a bundled model returns."""

from collections.abc import Iterable
from typing import Any

from threatsift.models.folder import BUNDLED, Model

Built = tuple[Model, dict[str, bytes]]


def bundled(name: str, sources: Iterable[tuple[str, ...]], **fields: Any) -> Model:
    """Each source is a name, its credit, its terms, and optionally the files that were learned from."""
    credits = [dict(zip(("name", "credit", "terms", "files"), source, strict=False)) for source in sources]
    return Model(BUNDLED / name, name, name.partition("-")[0], training_data=credits, **fields)
