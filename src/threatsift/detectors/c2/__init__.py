"""`c2`: hosts that talk to malware controllers.

1. `evidence/` keeps the connections, and totals of the lookups, requests and handshakes.
2. `measures/` groups the connections into channels, each a host with a peer and a port, and measures them.
3. `signs` grades what the measures suggest, `scoring` weighs the signs, and `new_peers` adds what memory knows.
4. `detector` reports the best channel for each peer, which `explaining` and `describing` put into words.

`weights` is the model, `families` names a resemblance to known malware, and `first_signs` serves older model folders.
`paper/` holds the swarm paper's method, which judges an address by its traffic statistics.
"""
