"""`patch`: commits that fix a vulnerability, judged by their message and their diff.

1. `tokens` cuts a commit into hashed words, by where each stands: message, added code, removed code...
2. `features` adds counts of `concepts` and sizes, and `surroundings` the history around the commit.
3. `ranker` scores it against its repository's own commits, `flaws` names its class, and `reasons` says why.
4. `detector` makes the findings, and `twins` groups cherry-picks.

`in_context` is the default detector. `sequences` is the recurrent paper's way to read a commit.
"""
