"""Argus flows, as `ra` prints them."""
