"""Judging URLs by their text alone. Nothing here uses the network.

1. `features` measures each URL, and `grams` scores the spelling of its parts.
2. `scoring` joins those by trees, applies the `rules`, and follows a URL that leads on to another.
3. `explaining` puts a score into words.

`screening` is a quick first look at a single host.
"""
