"""The workbench: labelled data, audits, splits, estimators, tuning and measurement.

All but `calibration` needs the `train` extra, and scanning never imports it.
"""
