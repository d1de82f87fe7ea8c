"""Inputs that do not end: a pipe, an interface, and a log that grows."""
