"""The `ddos` models that learn are row models."""

from threatsift.learning.recipes._rows.recipe import score, train

__all__ = ["score", "train"]
