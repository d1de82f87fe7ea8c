"""Judging recorded inputs: which of them share a timeline, and where the work is done."""
