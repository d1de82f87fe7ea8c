"""Reasoning about advisories that needs no git. `engine/history/advisories` feeds it.

1. `references` reads which commits, pull requests and issues a record points to.
2. `versions` maps its versions to a project's tags.
3. `words` cuts the advisory and each commit into terms, and `ranking` orders the commits by them.
"""
