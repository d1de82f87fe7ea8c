"""The published method for pages, which the default model does not use."""
