"""Floods that complete their connections or get answers: HTTP request floods, slow requests and random subdomains.

1. `events` and `connections` reduce every kind of input to `counts` by source, target and ten seconds.
2. `candidates` picks the busy targets, and `rules` finds the floods among their counts.
3. `describing` puts a flood into words, and `blocking` adds the rule that drops its sources.
"""
