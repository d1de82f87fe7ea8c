"""Commits, from repositories, patch files and tables."""
