"""What is known about commits beyond their diffs: their history, their backports and their advisories."""
