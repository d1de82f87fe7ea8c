"""`patch`: commits that fix a vulnerability, judged by their message and their diff.

1. `tokens` cuts a commit into hashed words, by where each stands: message, added code, removed code...
2. `features` turns them into a linear score per view, counts of `concepts`, and sizes, for trees to weigh.
3. `explaining` quotes the words and lines that moved the score.
4. `detector` groups cherry-picks. `sequences` is the recurrent paper's way to read a commit.
"""
