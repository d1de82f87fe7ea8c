"""The detectors. `interface` says how they are driven, `registry` which ones run on what."""
