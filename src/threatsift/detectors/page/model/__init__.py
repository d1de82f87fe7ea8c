"""The default model of pages.

1. `tokens` hashes a page's words and markup, and `topics` groups some of the words.
2. `features` gathers all that is measured, for training and scoring alike.
3. `ensemble` scores it, and `explaining` quotes what moved the score.
"""
