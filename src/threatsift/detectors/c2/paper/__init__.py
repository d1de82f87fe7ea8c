"""The published method for control traffic, which the default model does not use."""
