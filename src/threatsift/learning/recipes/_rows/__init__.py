"""What the detectors that judge table rows share: their recipe, and the design of their bundled models."""
