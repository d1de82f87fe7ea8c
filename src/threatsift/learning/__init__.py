"""The workbench: labelled data, audits, splits, estimators, tuning and measurement.

It needs the `train` extra, and scanning never imports it.
"""
