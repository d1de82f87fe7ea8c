"""`c2`: hosts that talk to malware controllers, judged on headers alone.

1. `connections` turns flows into connections from a client to a server's port: a channel.
2. `channel_table` keeps a bounded, mergeable account of every channel.
3. `rhythm` and `evidence` measure each channel, and `signs` grades what the measures suggest.
4. `detector` weighs the signs, and `explaining` and `families` put the best per peer into words.

`address_windows` is the swarm paper's method, which judges an address by its traffic statistics.
"""
