"""`exfil`: data that leaves the network, by an upload, a connection held for hours, or pings.

1. `tables` keeps the outward connections that are large or long, the pings, and a sketch of who uses each server.
2. `destinations` names those connections, adds them up by host and peer, and says how rare and how new each peer is.
3. `rules` applies the model's `limits`, and `describing` puts the results into words.
"""
