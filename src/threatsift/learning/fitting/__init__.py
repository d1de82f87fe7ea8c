"""Fitting, tuning, calibrating and exporting models."""
