"""`c2`: hosts that talk to malware controllers.

1. `observations` keeps a bounded, mergeable account of connections, lookups, requests and handshakes.
2. `channels` groups the connections by host and name, or by address where no name is known.
3. `evidence` measures each channel, and `signs` grades what the measures suggest.
4. `detector` weighs the signs, and `explaining` and `describing` put the best per peer into words.

`address_windows` is the swarm paper's method, which judges an address by its traffic statistics.
"""
