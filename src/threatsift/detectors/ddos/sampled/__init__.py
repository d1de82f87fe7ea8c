"""Floods in sampled traffic, where the answer to a packet is almost never seen.

1. `samples` turns packets and flows into rows.
2. `excess` finds the samples that their receiver's other traffic does not account for.
3. `windows` scales them to packets per second, and judges them by the rules for packets.
"""
