"""Floods in sampled traffic, where the answer to a packet is almost never seen.

1. `excess` finds the samples that their receiver's other traffic does not account for.
2. `windows` scales them to packets per second, and judges them by the rules for packets.
"""
