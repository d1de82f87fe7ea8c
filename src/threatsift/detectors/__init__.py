"""The detectors: a folder each, which `registry` finds by its `spec.py`. `interface` says how they are driven."""
