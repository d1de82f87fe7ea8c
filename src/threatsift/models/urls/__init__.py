"""Judging URLs by their text alone. Nothing here uses the network."""

from threatsift.models.urls.scoring import UrlScores, url_scores

__all__ = ["UrlScores", "url_scores"]
