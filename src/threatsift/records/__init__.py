"""What the parts hand to each other: settings, batches, findings and saved state."""
