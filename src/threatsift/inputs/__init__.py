"""Recognising inputs by their content and streaming them as batches.

`sources` turns what the user named into a list of files, `recognise` opens one as a `Reader`.
Readers count what they skip in their `counts`, and raise `InputError` where they cannot go on.
"""
