"""The published method for security fixes, which the default model does not use."""
