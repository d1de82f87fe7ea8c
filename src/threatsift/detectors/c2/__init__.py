"""`c2`: hosts that talk to malware controllers.

1. `tables` keeps the connections, and totals of the lookups, requests and handshakes.
2. `channels` groups the connections by host and name, or by address where no name is known.
3. `features` measures each channel, `crowd` compares it with other hosts', and `signs` grades what that suggests.
4. `detector` weighs the signs, and `explaining` and `describing` put the best for each peer into words.

`paper/` holds the swarm paper's method, which judges an address by its traffic statistics.
"""
