"""Judging a live input: its clock, its saved state and its metrics."""
