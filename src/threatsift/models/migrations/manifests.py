"""Migrations of `model.json`."""

from typing import Any

# Scans read these cells as "-". The list is a copy, since a migration must not change when the readers do.
_NULL_WORDS = ("", "(empty)", "na", "n/a", "#n/a", "nan", "null", "none")


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Spell a row model's words as scans do. Training used to keep their capitals and their words for "none".

    A word's place in its list is what the model learned, so two spellings that become one both stay.
    """
    parameters = manifest.get("parameters", {})
    if manifest.get("takes") != "rows" or "vocabularies" not in parameters:
        return manifest
    vocabularies = {
        column: ["-" if word.lower() in _NULL_WORDS else word.lower() for word in words]
        for column, words in parameters["vocabularies"].items()
    }
    return manifest | {"parameters": parameters | {"vocabularies": vocabularies}}
