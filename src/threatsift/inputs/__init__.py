"""Recognising inputs by their content and streaming them as batches.

`sources` turns what the user named into a list of files, `recognise` opens one as an `Input`.
Readers count what they skip in a `tally` and raise `InputError` where they cannot go on.
"""
