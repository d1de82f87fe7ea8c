"""The formats in which findings are written, with a module for each."""
