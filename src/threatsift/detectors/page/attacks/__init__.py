"""What scripts and forms do that honest pages do not. These are fixed rules: few training pages keep their scripts.

Each module has the rules for one kind of attack. A rule takes a `Seen` page and yields `Evidence`.
"""
