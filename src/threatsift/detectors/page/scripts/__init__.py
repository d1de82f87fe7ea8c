"""What a page's scripts would do, read from their text. Nothing is run.

1. `literals` finds a script's strings and undoes one encoding.
2. `layers` repeats that, and gathers the code, the markup and the files that the strings hold.
3. `behaviours` names what they add up to, such as a command put on the clipboard.
"""
