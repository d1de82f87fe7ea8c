"""What a page's scripts hold, read from their text. Nothing is run.

1. `literals` finds a script's strings and undoes one encoding.
2. `layers` repeats that, and gathers the code, the markup and the files that the strings hold.
3. `scrambling` tells a script that hides its work under a cipher of its own.
"""
