"""`patch`: commits that fix a vulnerability, judged by their message and their diff.

1. `model.tokens` cuts a commit into hashed words, by where each stands: message, added code, removed code...
2. `model.features` adds counts of concepts and sizes, and `model.surroundings` the history around the commit.
3. `model.ranker` scores it against its repository's own commits, `model.flaws` names its class, and `reasons` says why.
4. `detector` makes the findings, and `twins` groups cherry-picks.

`in_context` is the default detector, and `paper` has the published way to read a commit. `advisories` and `backports`
hold the reasoning of `--advisories` and `--against` that needs no git.
"""
