"""Driving the detectors: planning, one driver for each timeline, workers, and the live clock."""
