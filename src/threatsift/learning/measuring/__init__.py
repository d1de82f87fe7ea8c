"""Audits, metrics and their figures."""
