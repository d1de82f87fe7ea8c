"""What older model folders need, so that the code that scores knows only today's layout.

A migration changes what was read, never the files, and leaves a folder that is up to date as it is.
"""
